package swap

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// maxRounds ends a recovery that someone else keeps undoing. An undisturbed one needs eight.
const maxRounds = 20

// sightEvery is how often a gate notes in its record that drover still sees the new container.
const sightEvery = 10 * time.Second

// Recover looks at the agent and finishes or undoes whatever swap it finds, then returns what it last saw.
// started reports whether that took a start.
func (s *Swapper) Recover(job Job) (e roster.Entry, started bool, err error) {
	for range maxRounds {
		if e, err = s.look(job.Agent); err != nil || e.Agent == nil {
			return e, started, err
		}
		var moves []plan.Move
		if moves, err = s.nextMoves(job, e); err == nil && moves == nil {
			return e, started, nil
		}
		for i := 0; i < len(moves) && err == nil; i++ {
			member := job
			member.Agent, started = moves[i].Entry.Spec.Name, started || moves[i].Has(plan.Start)
			err = s.Run(member, moves[i].Entry, moves[i].Plan)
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

func (s *Swapper) nextMoves(job Job, e roster.Entry) ([]plan.Move, error) {
	x, halted := s.newExecutor(job, e, plan.Plan{}), s.Halt.Stops(e.Spec)
	if job.AcceptsData && e.HeldBack() {
		return nil, cmp.Or(x.acceptData(), errLookAgain)
	}
	if x.onlyManifestTells() {
		return nil, cmp.Or(x.find(), errLookAgain)
	}
	if e.Record == nil {
		if p := plan.Recover(e, halted); len(p.Steps) > 0 {
			return []plan.Move{{Entry: e, Plan: p}}, nil
		}
		return nil, nil
	}
	var members []roster.Entry
	for _, m := range e.Record.Members {
		member, err := e, error(nil)
		if m.Agent != job.Agent {
			member, err = s.look(m.Agent)
		}
		if err != nil || member.Agent == nil {
			return nil, cmp.Or(err, x.heldBack(roster.NoSuchAgent(m.Agent)))
		}
		members = append(members, member)
		if unwatched, err := s.workedUnwatched(e.Record, member); unwatched || err != nil {
			return nil, cmp.Or(err, x.enter(roster.Unwatched), errLookAgain)
		}
	}
	return plan.RecoverRecord(e.Record, members, halted), nil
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
				_, _ = x.Data.EnterPhase(r, roster.Unwatched) // if this fails, so does whatever would rewind
			} else if x.Roster.Status().OK && x.Shutdown.Err() == nil {
				x.Data.SawRecord(r, time.Now())
			}
			if ended {
				return
			}
		}
	})
	return func() { cancel(); watching.Wait() }
}
