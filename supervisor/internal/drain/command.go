package drain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	askEvery       = time.Second      // how often an agent that cannot be seen is looked at again
	askTimeout     = 10 * time.Second // a busy command that takes longer is ended, and counts as saying busy
	answerValidFor = 3 * time.Second  // for how long its "idle" may be acted on
)

// busyByCommand runs the busy commands of the agent and its dependents, and says who is busy, if anyone is.
func (t *Turn) busyByCommand(ctx context.Context) string {
	t.asked, t.askAgainIn = false, askEvery
	for _, name := range t.agents() {
		e, err := t.subject(ctx, name)
		if err != nil {
			return name + ", which cannot be asked whether it is busy"
		}
		if !answersCommand(e) {
			continue
		}
		t.asked = true
		if t.justCrashed(e) {
			continue
		}
		busy, _ := t.drain.Ask(ctx, e)
		t.drain.mu.Lock()
		before := t.drain.answers[name]
		if busy == "" {
			delete(t.drain.answers, name)
		} else if before.busy != busy {
			t.drain.answers[name] = answer{busy: busy, since: time.Now()}
		}
		t.drain.mu.Unlock()
		if busy != "" {
			t.askAgainIn = e.Spec.BusyEvery()
			return name + ", as " + busy
		}
	}
	return ""
}

// subject returns an agent, or a container that is about to be taken over. Its Agent is nil if there is neither.
func (t *Turn) subject(ctx context.Context, name string) (roster.Entry, error) {
	e, known := t.drain.Roster.Get(name)
	i := slices.IndexFunc(t.Adopting, func(s spec.Spec) bool { return s.Name == name && len(s.Settings.Busy) > 0 })
	if i < 0 || known && e.Foreign == nil {
		return e, nil
	}
	e, err := t.drain.Roster.Look(ctx, name)
	return roster.Entry{Agent: &roster.Agent{Spec: t.Adopting[i]}, Seen: roster.Seen{Named: cmp.Or(e.Named, e.Foreign)}}, err
}

func answersCommand(e roster.Entry) bool {
	return e.Agent != nil && len(e.Spec.Settings.Busy) > 0 && e.Running()
}

// justCrashed reports whether an agent in a crash loop has died during this wait, and has only now been started again.
// Such an agent counts as down. The engine restarts it too quickly for a change to get in between, and its busy command
// may read a file that the crash left, which would block the upgrade that fixes it.
func (t *Turn) justCrashed(e roster.Entry) bool {
	return e.Looping && e.Named.StartedAt.After(t.began) && time.Since(e.Named.StartedAt) < answerValidFor
}

func downOrLooping(e roster.Entry) bool {
	return !e.Running() && !e.Changing || e.Looping
}

// Ask runs an agent's busy command, and says why the agent counts as busy. It says nothing if the agent has no such
// command, or if that ran and chose to exit non-zero. broken means that the command could not do its job. A time-out
// does not count as that, since the agent may be what hangs.
func (d *Drain) Ask(ctx context.Context, e roster.Entry) (busy string, broken bool) {
	if !answersCommand(e) {
		return "", false
	}
	if e.Paused() {
		return "it is paused, so its busy command cannot be run", false
	}
	err := d.Commands.Run(ctx, command.Command{Container: e.Named.ID, Args: e.Spec.Settings.Busy, Timeout: askTimeout, Queue: "busy"})
	switch {
	case err == nil:
		return "its busy command says so", false
	case command.SaidNo(err):
		return "", false
	}
	return "its busy command " + command.Describe(err), !errors.Is(err, command.ErrTimeout)
}
