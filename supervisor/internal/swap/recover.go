package swap

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// maxRounds ends a recovery that someone else keeps undoing. An undisturbed one needs nine.
const maxRounds = 20

// sightEvery is how often a gate notes in its record that drover still sees the new container.
const sightEvery = 10 * time.Second

// Recover looks at the agent and finishes or undoes whatever swap it finds, then returns what it last saw.
// started reports whether that took a start of the agent.
func (s *Swapper) Recover(job Job) (e roster.Entry, started bool, err error) {
	for range maxRounds {
		if e, err = s.look(job.Agent); err != nil || e.Agent == nil {
			return e, started, err
		}
		var c crew
		var stages []plan.Stage
		if c, stages, err = s.nextStages(job, e); err == nil && stages == nil {
			return e, started, nil
		}
		starts := func(m plan.Move) bool { return m.Entry.Spec.Name == job.Agent && m.Has(plan.Start) }
		if started = started || slices.ContainsFunc(slices.Concat(stages...), starts); err == nil {
			err = c.unlessRefused(c.take(stages, true))
		}
		if api.CodeOf(err) == api.RestoreFailed {
			s.Roster.RaiseOnce(e, attention.RestoreFailed(job.Agent, job.Op.ID))
		}
		if !worthAnotherLook(err) {
			return e, started, err
		}
	}
	return e, started, errors.Join(api.Errorf(api.EngineRefused,
		"the containers of %s keep changing while drover recovers them; is another tool managing them?", job.Agent), err)
}

// unlessRefused gives up a trial that the engine refuses to go on with, as when a network was pruned while all were
// stopped. Nothing is rejected.
func (c crew) unlessRefused(err error) error {
	r := c[0].record()
	if api.CodeOf(err) != api.EngineRefused || r == nil || r.Phase != roster.New {
		return err
	}
	c[0].Op.Note("the new containers were given up: %v", ops.WithoutEngineText(ops.ErrorOf(err)))
	return cmp.Or(c[0].enter(roster.Rewind), errLookAgain)
}

// errLookAgain means that recovery has changed what it decides by.
var errLookAgain = errors.New("look again")

// worthAnotherLook reports whether a step's result leaves recovery with a new state to judge.
func worthAnotherLook(err error) bool {
	return err == nil || errors.Is(err, errLookAgain) || FailedGate(err) || errors.Is(err, engine.ErrNotFound) || api.CodeOf(err) == api.Halted
}

// look first ends a worker that a dead drover left, which must not save or restore while a container runs.
func (s *Swapper) look(agent string) (roster.Entry, error) {
	if err := s.Data.EndStrayWorkers(context.Background(), agent); err != nil {
		return roster.Entry{}, err
	}
	return s.Roster.Look(context.Background(), agent)
}

func (s *Swapper) nextStages(job Job, e roster.Entry) (crew, []plan.Stage, error) {
	alone := s.newCrew(job, e)
	x := alone[0]
	switch {
	case job.AcceptsData && e.HeldBack():
		return nil, nil, cmp.Or(x.acceptData(), errLookAgain)
	case x.onlyManifestTells():
		return nil, nil, cmp.Or(x.find(), errLookAgain)
	case e.Record != nil:
	default:
		if p := plan.Recover(e, s.Halt.Stops(e.Spec)); len(p.Steps) > 0 {
			return alone, []plan.Stage{{{Entry: e, Plan: p}}}, nil
		}
		return nil, nil, nil
	}
	members, looks := make([]roster.Entry, len(e.Record.Members)), errgroup.Group{}
	for i, m := range e.Record.Members {
		if members[i] = e; m.Agent != job.Agent {
			looks.Go(func() (err error) {
				members[i], err = s.look(m.Agent)
				return err
			})
		}
	}
	if err := looks.Wait(); err != nil {
		return nil, nil, err
	}
	record := *e.Record
	known, _ := s.trials.Load(record.Members[0].Agent)
	record.StartUnsure = known != record.ID
	for i, member := range slices.Backward(members) {
		if member.Agent == nil && record.Phase != roster.Old { // its data may be half restored
			return nil, nil, x.heldBack(roster.NoSuchAgent(record.Members[i].Agent))
		} else if member.Agent == nil {
			record.Members = slices.Delete(slices.Clone(record.Members), i, i+1)
			continue
		}
		if unwatched, err := s.workedUnwatched(e.Record, member); err != nil {
			return nil, nil, err
		} else if unwatched {
			return nil, nil, cmp.Or(x.enter(roster.Unwatched), errLookAgain)
		}
	}
	members = slices.DeleteFunc(members, func(member roster.Entry) bool { return member.Agent == nil })
	return s.newCrew(job, members...), plan.RecoverRecord(&record, members, s.Halt.Active()), nil
}

// powerCutCode is the exit code that the engine gives a container which it finds dead at its boot. It then does not
// know when that ended.
const powerCutCode = 255

// workedUnwatched reports whether a member's new container, on trial, has run for long beyond drover's last sight of it.
func (s *Swapper) workedUnwatched(r *roster.Record, e roster.Entry) (_ bool, err error) {
	m, since := r.Member(e.Spec.Name), r.Seen
	if r.Phase != roster.New && r.Phase != roster.Kept || e.Container == m.New || e.Now.Sub(since) <= plan.UnwatchedAfter {
		return false, nil
	}
	until := e.Now
	switch i := slices.IndexFunc(e.Own(), func(c *engine.Container) bool { return c.ID == m.New }); {
	case i >= 0 && (r.Phase == roster.Kept || e.Own()[i].StartedAt.IsZero()):
		return false, nil
	case i >= 0 && e.Own()[i].Up():
	case i >= 0 && e.Own()[i].ExitCode != powerCutCode:
		until = e.Own()[i].FinishedAt
	case m.Checkpoint != "":
		until, err = s.Data.LastWrite(context.Background(), m.Agent, s.sourcesOf(m.Agent, m.Checkpoint))
		if err != nil && !errors.Is(err, engine.ErrUnknown) { // not knowing is no reason to rewind
			return true, nil
		}
	}
	return err == nil && until.Sub(since) > plan.UnwatchedAfter, err
}

// keepSight notes in the agent's record, if it has one, that drover sees its new container, until stop is called. A gap
// in which drover was frozen counts as unwatched, as one in which it was down does.
func (x *executor) keepSight() (stop func()) {
	ctx, cancel := context.WithCancel(x.Shutdown)
	var watching sync.WaitGroup
	watching.Go(func() {
		for r := x.record(); r != nil && r.Phase == roster.New; r = x.record() {
			ended := tasks.Sleep(ctx, sightEvery) != nil
			if time.Since(r.Seen) > plan.UnwatchedAfter+sightEvery {
				x.Data.LostSight(r)
			} else if x.Roster.Status().OK && x.Shutdown.Err() == nil {
				x.Data.SawRecord(r)
			}
			if ended {
				return
			}
		}
	})
	return func() { cancel(); watching.Wait() }
}
