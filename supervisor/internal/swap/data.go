package swap

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// open opens the record of the plan's change. The file comes first: a mark in the store without one only says that the
// record has been closed.
func (x *executor) open() (err error) {
	e, p := x.entry, x.plan
	m := roster.Member{
		Agent: x.Agent, Gated: p.Has(plan.Gate), MayExit: p.MayExit, MinUptime: p.MinUptime, Advances: p.Advances,
		Asked: p.Target.Spec.Settings.Checkpoint != nil || e.Good != nil && e.Good.Spec.Settings.Checkpoint != nil,
	}
	if p.Has(plan.Load) {
		m.Loads = x.Draft.Loads()
	}
	if p.Has(plan.Park) {
		m.Old = e.Named.ID
	}
	if err := x.openAs(roster.Record{Operation: x.Op.ID, Opened: time.Now().UTC(), Phase: roster.Old, Members: []roster.Member{m}}); err != nil {
		return errors.Join(ErrNoRecord, err)
	}
	return nil
}

func (x *executor) openAs(r roster.Record) (err error) {
	r.ID = strings.ToLower(rand.Text())
	if _, err = x.Data.WriteRecord(r); err != nil {
		return err
	}
	return x.mark(r.Members, &roster.OpenRecord{ID: r.ID})
}

func (x *executor) mark(members []roster.Member, open *roster.OpenRecord) (err error) {
	for _, m := range members {
		err = errors.Join(err, x.Set(x.Op, m.Agent, func(a *roster.Agent) { a.Open, a.Unproven = open, nil }))
	}
	return err
}

// record returns the agent's open record, or nil.
func (x *executor) record() *roster.Record { return x.Roster.Data(x.Agent).Record }

// withRecord fails if the checkpoint folder has gone missing, and the record with it.
func (x *executor) withRecord(use func(*roster.Record) error) error {
	if r := x.record(); r != nil {
		return use(r)
	}
	return x.heldBack(x.Data.CheckFolder())
}

func (x *executor) heldBack(why error) error {
	return api.Errorf(api.RestoreFailed, "%s is held back, because a change of it is unfinished, and its data may be half restored: %v. "+
		"`drover start %[1]s --accept-data` starts it on the data as it is", x.Agent, why)
}

func (x *executor) enter(phase roster.Phase) error {
	return x.withRecord(func(r *roster.Record) error {
		_, err := x.Data.EnterPhase(r, phase)
		return err
	})
}

func (x *executor) close() error {
	return x.withRecord(func(r *roster.Record) error {
		if err := x.Data.CloseRecord(r); err != nil {
			return err
		}
		return x.mark(r.Members, nil)
	})
}

// save is the second pass of the checkpoint, once the old container has stopped.
func (x *executor) save(c *engine.Container) (err error) {
	if x.saved, err = x.Draft.Save(); err != nil || !x.plan.Has(plan.Open) {
		return err
	}
	return x.withRecord(func(open *roster.Record) error {
		r := *open
		r.Members = slices.Clone(r.Members)
		for i, m := range r.Members {
			if m.Agent == x.Agent {
				r.Members[i].New, r.Members[i].Checkpoint = c.ID, x.saved
			}
		}
		_, err := x.Data.WriteRecord(r)
		return err
	})
}

// checkpoint returns the ID of the one that was saved for the new container, or "".
func (x *executor) checkpoint() string {
	if r := x.record(); r != nil {
		return r.Member(x.Agent).Checkpoint
	}
	return x.saved
}

func (x *executor) load() error {
	if err := x.enter(roster.Restoring); err != nil {
		return err
	}
	restored, err := x.Draft.Load(x.saved)
	if err != nil {
		return err
	}
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) { noteRestored(a, x.Op.ID, restored) })
}

func noteRestored(a *roster.Agent, operation string, restored api.Restored) {
	a.Restored = &roster.Restored{Operation: operation, Restored: restored}
	drain.OweUndrain(a) // the checkpoint may hold a drain
}

// sync comes before a release is accepted, so that a power cut cannot leave it on files that are empty.
func (x *executor) sync() error {
	if x.plan.Has(plan.Save) {
		return x.Draft.Sync(context.Background())
	}
	sources := x.sourcesOf(x.Agent, x.checkpoint())
	if sources == nil {
		return nil
	}
	return x.Data.Sync(context.Background(), x.Agent, sources)
}

// sourcesOf returns a checkpoint's mounts, or none if it cannot be read. Whatever needs its data then says so.
func (s *Swapper) sourcesOf(agent, id string) []tree.Source {
	saved, _ := s.Data.Get(agent, id)
	return saved.Sources
}

// undo makes the first try on the data that was saved for a container which is not to stay. c is nil if that is gone.
func (x *executor) undo(r *roster.Record, c *engine.Container) (err error) {
	m, failure := r.Member(x.Agent), x.entry.Failure
	if m.Checkpoint == "" { // nothing was covered
		return nil
	}
	failed := failure != nil && failure.Container == m.New
	u := checkpoints.Undo{
		Entry: x.entry, Member: m, Operation: r.Operation, Watched: failed && r.Phase != roster.Retreat, Begun: r.Phase == roster.Restoring,
		Begin: func() error { return x.enter(roster.Restoring) }, Report: func(doing string) { x.Doing(api.PhaseDown, doing) },
	}
	if c != nil {
		if u.Ran, err = x.refresh(context.Background(), c.ID); err != nil { // a dead drover's start may have landed since the look
			return err
		}
	}
	var secondTry bool
	if u.Only, secondTry, err = x.firstTry(r, m); err != nil {
		return err
	}
	restored, err := x.Data.Undo(u)
	if err != nil {
		return err
	}
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) {
		if len(u.Only) > 0 {
			noteRestored(a, r.Operation, restored)
		}
		switch {
		case !failed || !secondTry || m.Loads != "":
		case restored.Failed:
			history.MayRewind(a, &roster.SecondTry{Checkpoint: m.Checkpoint})
		case len(restored.LeftAlone) > 0:
			history.MayRewind(a, &roster.SecondTry{Checkpoint: m.Checkpoint, Paths: restored.LeftAlone})
		}
	})
}

// firstTry gathers what plan.Rewinds decides by.
func (x *executor) firstTry(r *roster.Record, m roster.Member) (only []string, secondTry bool, err error) {
	setback := plan.Setback{
		Worked: r.Phase == roster.Retreat, After: time.Since(r.Opened), Probation: time.Duration(x.entry.Spec.Settings.Probation),
		Alone: len(r.Members) == 1, Asked: m.Asked || m.Loads != "" || r.Phase == roster.Restoring, // what has begun is finished
	}
	var databases []string
	if !setback.Worked && !setback.Asked {
		if databases, err = x.Data.ChangedDatabases(context.Background(), x.entry, m.Checkpoint); errors.Is(err, engine.ErrUnknown) {
			return nil, false, err
		}
	}
	mounts := []plan.Mount{{Name: "what " + m.Checkpoint + " held"}} // so that a checkpoint which cannot be read is reported
	for i, source := range x.sourcesOf(x.Agent, m.Checkpoint) {
		mounts = append(mounts[:i], plan.Mount{Name: source.Name, HostFolder: source.HostFolder, DatabaseChanged: slices.Contains(databases, source.Name)})
	}
	only, secondTry = plan.Rewinds(setback, mounts)
	return only, secondTry, nil
}

// acceptData gives up a change whose data cannot be brought back. It needs no worker and no checkpoint folder, since
// that may be just what does not work.
func (x *executor) acceptData() error {
	e := x.entry
	if e.Record != nil {
		x.Data.GaveUp(x.Op, x.Agent, e.Record.Member(x.Agent).Checkpoint)
		return x.enter(roster.Old)
	}
	x.Data.GaveUp(x.Op, x.Agent, e.Marker)
	return errors.Join(x.Data.DropMarker(x.Agent), x.Set(x.Op, x.Agent, func(a *roster.Agent) {
		if a.Unproven = nil; a.Open != nil {
			a.Open.GivenUp = true
		}
	}))
}
