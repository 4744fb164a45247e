package vitals

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	failAfter    = 2                // failures in a row
	retryEvery   = 15 * time.Second // while a probe is due and the agent is not idle
	afterRestart = time.Minute      // how soon a restart for failed probes is checked
)

// watchProbe runs the probe whenever it is due and the agent is idle.
func (w *Watcher) watchProbe(ctx context.Context, s subject) error {
	for {
		wait := min(s.probeEvery, retryEvery)
		if e, ok := w.mayProbe(s); ok {
			wait = max(wait, e.Spec.BusyEvery())
			if left := time.Until(nextProbe(e, s)); left > 0 {
				wait = min(left, s.probeEvery)
			} else if w.idle(ctx, e) {
				w.probe(ctx, e, s)
				wait = roundPause
			}
		}
		if err := tasks.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (w *Watcher) idle(ctx context.Context, e roster.Entry) bool {
	if w.Drain.Working(e.Spec.Name) != nil {
		return false
	}
	busy, broken := w.Drain.Ask(ctx, e)
	return busy == "" || broken // a probe disturbs no task, so a broken busy command must not end the probing
}

// ProbeAgain probes an agent that is about to be restarted for its probes, busy or not. If it passes, they are forgotten.
func (w *Watcher) ProbeAgain(ctx context.Context, name string) (passes bool, err error) {
	e, known := w.Roster.Get(name)
	if !known || !e.FailsProbes() {
		return true, nil
	}
	probe := w.probeOf(e)
	undraining, cancel := context.WithTimeout(ctx, probe.Timeout)
	defer cancel()
	w.Drain.AwaitUndrained(undraining, name)
	began := time.Now().UTC()
	switch err := w.Commands.Run(ctx, probe); {
	case errors.Is(err, engine.ErrUnknown):
		return false, err
	case err != nil:
		return false, nil
	}
	w.record(e, func(v *roster.Vitals) { v.Probes = roster.Probes{Container: e.Container, Began: began} })
	return true, nil
}

func (w *Watcher) probeOf(e roster.Entry) command.Command {
	return command.Probe(e.Named.ID, e.Spec.Settings.Probe, w.ProbeEnv(e.Spec), roster.ReadyTimeout(e.Spec, e.Named))
}

// mayProbe reports whether a failed probe would say something about the agent. One that is still starting, drains
// or is held for maintenance may well refuse it.
func (w *Watcher) mayProbe(s subject) (roster.Entry, bool) {
	e, ok := w.look(s)
	return e, ok && e.Desired == api.StateRunning && (e.Named.Health != engine.Starting || e.ReadyBy().IsZero()) &&
		!w.Drain.Draining(s.name) && e.UndrainDue == nil && !w.Locks.Held(locks.StartKey(s.name))
}

func nextProbe(e roster.Entry, s subject) time.Time {
	switch past := e.Vitals.Probes; {
	case past.Began.After(e.Named.StartedAt):
		return past.Began.Add(s.probeEvery)
	case past.Failures >= failAfter:
		return e.Named.StartedAt.Add(min(s.probeEvery, afterRestart))
	}
	return e.Named.StartedAt.Add(s.probeEvery)
}

// probe runs one probe and records how it went. That it has begun is stored first, so that one which was cut off
// is ended before the next, and probes never pile up in the agent.
func (w *Watcher) probe(ctx context.Context, e roster.Entry, s subject) {
	probe := w.probeOf(e)
	if past := e.Vitals.Probes; past.Unended && past.Began.After(e.Named.StartedAt) {
		if err := w.Commands.End(ctx, command.Process{Container: probe.Container, Mark: probe.Mark}, 0); err != nil && ctx.Err() == nil {
			w.Log.Warn().Err(err).Str("agent", s.name).Msg("an earlier probe cannot be ended")
		}
	}
	began := time.Now().UTC()
	w.record(e, func(v *roster.Vitals) {
		v.Probes.Container, v.Probes.Began, v.Probes.Unended = s.life.Container, began, true
	})
	err := w.runProbe(ctx, probe, s)
	failure, timedOut := "", errors.Is(err, command.ErrTimeout)
	switch {
	case errors.Is(err, engine.ErrUnknown), ctx.Err() != nil:
		return
	case timedOut:
		failure = "did not end within its ready_timeout"
	case err != nil:
		failure = command.Describe(err)
	}
	if failure != "" { // unless the container ended or was paused under it, which the roster may not have heard yet
		if _, err := w.Roster.Look(ctx, s.name); err != nil {
			return
		}
	}
	if e, ok := w.mayProbe(s); ok {
		if failure != "" {
			w.Log.Warn().Str("agent", s.name).Msg("its probe " + failure)
		}
		w.record(e, func(v *roster.Vitals) {
			v.Probes = afterProbe(e, v.Probes, failure)
			v.Probes.Unended = timedOut
		})
	}
}

// runProbe fails with engine.ErrUnknown if the agent could not be judged all the while.
func (w *Watcher) runProbe(ctx context.Context, probe command.Command, s subject) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() {
		defer cancel()
		_ = w.Roster.Await(ctx, func() (bool, error) { // it fails only once the probe is over
			_, ok := w.mayProbe(s)
			return !ok, nil
		})
	})
	return w.Commands.Run(ctx, probe)
}

// afterProbe adds a probe to those before it. failure is empty if it passed.
func afterProbe(e roster.Entry, past roster.Probes, failure string) roster.Probes {
	if failure == "" {
		return roster.Probes{Container: past.Container, Began: past.Began}
	}
	past.Failures++
	switch restarted := past.Restart != (roster.Life{}) && past.Restart != e.Life(); {
	case past.Failures < failAfter, past.GivenUp != "": // each new message would be notified
	case restarted:
		past.GivenUp = "its probe " + failure + ", and a restart did not mend that, so drover restarts it no more; its model's provider may be down"
	case plan.LeavesUnhealthy(e):
		past.GivenUp = "its probe " + failure + ", and its restart policy keeps drover from restarting it"
	default:
		past.Restart = e.Life()
	}
	return past
}
