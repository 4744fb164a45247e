package drain

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/roster"
)

// An agent that does not use drover's API learns of a drain through its own `drain` command, and of the end through
// `undrain`. A drain command often leaves a file in the agent's data, which outlasts the container. So the agent's
// record says that `undrain` is due, and it is run in whichever container runs next.

const (
	commandTimeout = 2 * time.Minute // either command may itself wait for the agent
	undrainTries   = 5               // after which nothing waits for it any longer, and a person is told
	undrainRetry   = time.Minute     // from then on
	roundPause     = 20 * time.Millisecond
)

// commandState is how the drain and undrain commands have gone in one life of an agent.
type commandState struct {
	life      roster.Life
	refusal   string // why its drain command has not succeeded; empty once it has
	undrained bool
	failures  int // of undrain
}

// Start begins to run agents' drain and undrain commands as they become due, and to keep paused agents' holds.
func (d *Drain) Start() {
	d.keepPausedHolds()
	d.Tasks.Loop(roundPause, func(_ context.Context, next *tasks.Next) {
		next.On(d.Roster.Changed())
		for _, e := range d.Roster.All() {
			name := e.Spec.Name
			d.mu.Lock()
			if !d.commanding[name] && (d.draining[name] > 0 && e.Spec.Settings.Drain != nil || e.UndrainDue != nil && e.Running()) {
				d.commanding[name] = true
				d.Tasks.Go(func(ctx context.Context) { d.runDueCommands(ctx, name) })
			}
			d.mu.Unlock()
		}
	})
}

// runDueCommands runs one of the agent's two commands at a time, for as long as either is due.
func (d *Drain) runDueCommands(ctx context.Context, name string) {
	defer func() {
		d.mu.Lock()
		delete(d.commanding, name)
		delete(d.commandStates, name)
		d.mu.Unlock()
		d.Roster.Notify() // a drain may just have begun
	}()
	var nextDrain, nextUndrain time.Time
	for ctx.Err() == nil {
		changed := d.Roster.Changed()
		e, known := d.Roster.Get(name)
		if !known {
			return
		}
		draining, state := d.Draining(name), d.commandStateOf(e)
		wake := time.Now().Add(time.Hour)
		switch {
		case !draining && (e.UndrainDue == nil || !e.Running() && !e.Changing):
			return
		case !e.Running() || e.Paused() || !d.Roster.Status().OK, draining && e.Spec.Settings.Drain == nil:
		case draining && state.refusal != notYetDrained && time.Now().Before(nextDrain):
			wake = nextDrain
		case draining:
			nextDrain, nextUndrain = time.Now().Add(e.Spec.BusyEvery()), time.Time{}
			d.runDrain(ctx, e)
			continue
		case state.undrained && !e.Changing && e.Parked == nil:
			// Only now can no rollback bring back older data that still holds the drain.
			d.Roster.Update(name, func(tx *store.Tx, a *roster.Agent) error {
				a.UndrainDue = nil
				return d.Roster.Clear(tx, a, api.System, api.AttentionStillDrained)
			})
			return
		case state.undrained:
		case state.failures > 0 && time.Now().Before(nextUndrain):
			wake = nextUndrain
		default:
			nextUndrain = time.Now().Add(d.runUndrain(ctx, e, state))
			continue
		}
		select {
		case <-changed:
		case <-time.After(time.Until(wake)):
		case <-ctx.Done():
		}
	}
}

const notYetDrained = "its drain command has not yet answered"

func (d *Drain) commandStateOf(e roster.Entry) commandState {
	d.mu.Lock()
	defer d.mu.Unlock()
	if state := d.commandStates[e.Spec.Name]; state.life == e.Life() {
		return state
	}
	return commandState{life: e.Life(), refusal: notYetDrained}
}

func (d *Drain) setCommandState(name string, state commandState) {
	d.mu.Lock()
	d.commandStates[name] = state
	d.mu.Unlock()
	d.Roster.NotifyOf(name)
}

func (d *Drain) runDrain(ctx context.Context, e roster.Entry) {
	if undrain := e.Spec.Settings.Undrain; undrain != nil && e.UndrainDue == nil {
		d.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
			a.UndrainDue = undrain
			return nil
		})
	}
	d.setCommandState(e.Spec.Name, commandState{life: e.Life(), refusal: d.run(ctx, e, "drain", e.Spec.Settings.Drain)})
}

// runUndrain returns how long to wait before trying again.
func (d *Drain) runUndrain(ctx context.Context, e roster.Entry, state commandState) time.Duration {
	argv := e.UndrainDue
	if made, _ := e.SpecOf(e.Named); made.Settings.Undrain != nil {
		argv = made.Settings.Undrain
	}
	state.refusal = notYetDrained
	d.setCommandState(e.Spec.Name, state)
	failure := d.run(ctx, e, "undrain", argv)
	state.undrained = failure == ""
	if !state.undrained {
		state.failures++
	}
	d.setCommandState(e.Spec.Name, state)
	// A container that is still starting may not be able to answer yet.
	if state.undrained || state.failures < undrainTries || e.Changing || ctx.Err() != nil {
		return e.Spec.BusyEvery()
	}
	d.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
		return d.Roster.Raise(tx, a, api.System, attention.StillDrained(failure))
	})
	return max(undrainRetry, e.Spec.BusyEvery())
}

// run says why a command did not succeed, if it did not.
func (d *Drain) run(ctx context.Context, e roster.Entry, what string, argv []string) string {
	// The two share a queue, so that a drain command that overran cannot take effect after the undrain.
	if err := d.Commands.Run(ctx, command.Command{Container: e.Named.ID, Args: argv, Timeout: commandTimeout, Queue: "drain"}); err != nil {
		return "its " + what + " command " + command.Describe(err)
	}
	return ""
}

// notDrained says which of the turn's agents has yet to accept its drain, if any.
func (t *Turn) notDrained() string {
	for _, name := range t.refused {
		e, known := t.drain.Roster.Get(name)
		if !known || e.Spec.Settings.Drain == nil || !e.Running() || t.justCrashed(e) {
			continue
		}
		if refusal := t.drain.commandStateOf(e).refusal; refusal != "" {
			return name + ", as " + refusal
		}
	}
	return ""
}

// awaitsUndrain reports whether an agent may still be refusing work after a drain.
func (d *Drain) awaitsUndrain(name string) bool {
	e, known := d.Roster.Get(name)
	if !known || e.UndrainDue == nil {
		return false
	}
	state := d.commandStateOf(e)
	return !state.undrained && (state.failures < undrainTries || e.Changing)
}

// AwaitUndrained waits until the agent has been told to take work again, or ctx ends.
func (d *Drain) AwaitUndrained(ctx context.Context, name string) {
	_ = d.Roster.Await(ctx, func() (bool, error) { return !d.awaitsUndrain(name) || d.Draining(name), nil }) // the caller sees ctx end
}
