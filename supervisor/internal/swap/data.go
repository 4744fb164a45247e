package swap

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// open opens the record of the crew's change. The file comes first: a mark in the store without one only says that the
// record has been closed.
func (c crew) open(outsiders bool) error {
	r := roster.Record{Operation: c[0].Op.ID, Opened: time.Now().UTC(), Phase: roster.Old, Outsiders: outsiders}
	var loads string
	for _, x := range c {
		loads, r.Partial = cmp.Or(loads, x.Draft.Loads()), r.Partial || x.Draft.LacksLargeMount()
	}
	for _, x := range c {
		e, p := x.entry, x.plan
		m := roster.Member{
			Agent: x.Agent, Gated: p.Has(plan.Start), MayExit: p.MayExit, MinUptime: p.MinUptime, Advances: p.Advances, Loads: loads,
			Asked: p.Target.Spec.Settings.Checkpoint != nil || e.Good != nil && e.Good.Spec.Settings.Checkpoint != nil,
			Wave:  x.member.Wave, Keeps: !p.Has(plan.Create), NoData: !x.Draft.HasData(), Database: x.member.Database,
		}
		m.MustEnd = slices.ContainsFunc(c, func(other *executor) bool { return other.waitsFor(x.Agent) })
		if m.MayExit = m.MayExit || m.MustEnd; p.Has(plan.Park) || m.Keeps {
			m.Old = e.Container
		}
		r.Members = append(r.Members, m)
	}
	if err := c[0].openAs(r); err != nil {
		return errors.Join(ErrNoRecord, err)
	}
	return nil
}

// waitsFor reports whether the agent starts only once that job has completed.
func (x *executor) waitsFor(job string) bool {
	return slices.ContainsFunc(x.entry.Spec.DependsOn, func(d spec.Dependency) bool { return d.Agent == job && d.Condition == spec.ServiceCompleted })
}

func (x *executor) openAs(r roster.Record) (err error) {
	r.ID = strings.ToLower(rand.Text())
	if err = x.Data.OpenRecord(r); err != nil {
		return err
	}
	return x.mark(r.Members, &roster.OpenRecord{ID: r.ID})
}

func (x *executor) mark(members []roster.Member, open *roster.OpenRecord) error {
	return x.Op.Commit(func(tx *store.Tx) (err error) {
		for _, m := range members {
			if _, known := x.Roster.Get(m.Agent); !known {
				continue
			}
			err = errors.Join(err, x.Roster.Edit(tx, m.Agent, func(a *roster.Agent) error {
				a.Open, a.Unproven = open, nil
				return nil
			}))
		}
		return err
	})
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
		if phase == roster.New {
			x.trials.Store(r.Members[0].Agent, r.ID)
		}
		return x.Data.EnterPhase(r, phase)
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

// save is the second pass of the checkpoint, once every old container has stopped.
func (c crew) save() error {
	var drafts []*checkpoints.Draft
	for _, x := range c {
		drafts = append(drafts, x.Draft)
	}
	id, err := checkpoints.Save(drafts...)
	for _, x := range c {
		x.saved = id
		x.Doing(api.PhaseDown, "")
	}
	if err != nil || len(c) == 1 && !c[0].plan.Has(plan.Open) {
		return err
	}
	return c[0].withRecord(func(open *roster.Record) error {
		r := *open
		if r.Members = slices.Clone(r.Members); len(c) > 1 {
			r.Displaced = tree.NewID(time.Now().Add(time.Second))
		}
		for i, x := range c {
			m := &r.Members[i]
			if m.New, m.Checkpoint = m.Old, id; !m.Keeps {
				m.New = x.on[plan.New].ID
			}
		}
		return c[0].Data.WriteRecord(r)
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
	if x.Draft.Loads() == "" { // no part of the checkpoint is this member's
		return nil
	}
	if err := x.enter(roster.Restoring); err != nil {
		return err
	}
	restored, err := x.Draft.Load(x.saved)
	x.Doing(api.PhaseDown, "")
	if err != nil {
		return err
	}
	told := restored
	told.Of = x.Agent
	for _, mate := range x.crew {
		if mate.Draft.HasData() && mate.Draft.Loads() == "" { // it has got its data since the checkpoint
			err = errors.Join(err, x.Set(x.Op, mate.Agent, func(a *roster.Agent) { noteRestored(a, x.Op.ID, told) }))
		}
	}
	return errors.Join(err, x.noteRestored(x.Op.ID, restored))
}

// noteRestored stores what a restore did, for the agent and for the members that have no data of their own to tell of.
func (x *executor) noteRestored(operation string, restored api.Restored) (err error) {
	for _, m := range cmp.Or(x.record(), &roster.Record{}).Members {
		told := restored
		if m.Agent != x.Agent {
			told.Of = x.Agent
		}
		if m.Agent == x.Agent || m.NoData {
			err = errors.Join(err, x.Set(x.Op, m.Agent, func(a *roster.Agent) { noteRestored(a, operation, told) }))
		}
	}
	return err
}

func noteRestored(a *roster.Agent, operation string, restored api.Restored) {
	a.Restored = &roster.Restored{Operation: operation, Restored: restored}
	drain.OweUndrain(a) // the checkpoint may hold a drain
	if restored.Failed || len(restored.LeftAlone) > 0 {
		history.LeftUnrewound(a, restored.Checkpoint)
	}
}

// sync comes before a release is accepted, so that a power cut cannot leave it on files that are empty.
func (x *executor) sync() error {
	if x.Draft.SavedAs(x.checkpoint()) {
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
// Without restores, it only saves what the new containers have written.
func (x *executor) undo(r *roster.Record, c *engine.Container, restores bool) (err error) {
	m, failed := r.Member(x.Agent), x.crew.failed(r)
	if m.Checkpoint == "" { // nothing was covered
		return nil
	}
	defer x.Doing(api.PhaseDown, "")
	u := checkpoints.Undo{
		Entry: x.entry, Record: r, Watched: failed != nil && r.Phase != roster.Retreat, Begun: r.Phase == roster.Restoring,
		Begin: func() error { return x.enter(roster.Restoring) }, Report: func(doing string) { x.Doing(api.PhaseDown, doing) },
	}
	if c != nil {
		if u.Ran, err = x.refresh(context.Background(), c.ID); err != nil { // a dead drover's start may have landed since the look
			return err
		}
	}
	if !restores {
		_, err := x.Data.Undo(u)
		return err
	}
	var secondTry bool
	if u.Only, secondTry, err = x.firstTry(r, m); err != nil {
		return err
	}
	restored, err := x.Data.Undo(u)
	restored.Incomplete = restored.Spared && r.Partial && !r.Outsiders && len(r.Members) > 1
	if err == nil && (len(u.Only) > 0 || r.Phase != roster.Retreat) {
		err = x.noteRestored(r.Operation, restored)
	}
	if err != nil {
		return err
	}
	if len(u.Only) > 0 && restored.Failed && failed == nil { // no failed gate will tell of it
		setback := attention.Setback{Agent: x.Agent, Operation: r.Operation, Restored: &restored, Grouped: len(r.Members) > 1}
		x.Roster.SetAttention(x.entry, setback.Shows(setback.CutOff()))
	}
	// Half a group is never rewound.
	if len(u.Only) > 0 && restored.Failed && len(r.Members) > 1 && r.Phase == roster.Rewind {
		return cmp.Or(x.enter(roster.Retreat), errLookAgain)
	}
	if !secondTry || m.Loads != "" || !restored.Failed && len(restored.LeftAlone) == 0 {
		return nil
	}
	try := &roster.SecondTry{Checkpoint: m.Checkpoint}
	if !restored.Failed && len(r.Members) == 1 {
		try.Paths = restored.LeftAlone
	}
	for _, other := range failed {
		err = errors.Join(err, x.Set(x.Op, other.Agent, func(a *roster.Agent) { history.MayRewind(a, try) }))
	}
	return err
}

// failed returns the members whose containers in that record have failed, or have gone back with one that did.
func (c crew) failed(r *roster.Record) (failed crew) {
	for _, x := range c {
		if f := x.entry.Failure; f != nil && f.Container == r.Member(x.Agent).New && f.Operation == r.Operation {
			failed = append(failed, x)
		}
	}
	return failed
}

// firstTry gathers what plan.Rewinds decides by.
func (x *executor) firstTry(r *roster.Record, m roster.Member) (only []string, secondTry bool, err error) {
	setback := plan.Setback{
		Worked: r.Phase == roster.Retreat, After: time.Since(r.Opened), Probation: time.Duration(x.entry.Spec.Settings.Probation),
		Alone: len(r.Members) == 1, Asked: m.Asked || m.Loads != "" || r.Phase == roster.Restoring, // what has begun is finished
	}
	if m.Loads == "" && r.Phase != roster.Restoring {
		setback.Outsiders, setback.Partial = r.Outsiders, r.Partial
	}
	var databases []string
	own := x.entry.Spec.Known().Data
	if setback.Alone && !setback.Worked && !setback.Asked {
		if databases, err = x.Data.ChangedDatabases(context.Background(), x.entry, m.Checkpoint); errors.Is(err, engine.ErrUnknown) {
			return nil, false, err
		}
	}
	mounts := []plan.Mount{{Name: "what " + m.Checkpoint + " held"}} // so that a checkpoint which cannot be read is reported
	for i, source := range x.sourcesOf(x.Agent, m.Checkpoint) {
		mounts = append(mounts[:i], plan.Mount{
			Name: source.Name, HostFolder: source.HostFolder, DatabaseChanged: slices.Contains(databases, source.Name),
			KnownData: slices.Contains(own, source.Target),
		})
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
