package drain

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	askEvery       = time.Second      // how often an agent that cannot be seen is looked at again
	askTimeout     = 10 * time.Second // a busy command that takes longer counts as saying busy
	answerValidFor = 3 * time.Second  // for how long its "idle" may be acted on

	noAnswer = "its busy command did not answer in time"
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
		busy := t.drain.ask(ctx, e)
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
	e, known := t.drain.roster.Get(name)
	i := slices.IndexFunc(t.Adopting, func(s spec.Spec) bool { return s.Name == name && len(s.Settings.Busy) > 0 })
	if i < 0 || known && e.Foreign == nil {
		return e, nil
	}
	e, err := t.drain.roster.Look(ctx, name)
	return roster.Entry{Agent: &roster.Agent{Spec: t.Adopting[i]}, Seen: roster.Seen{Named: cmp.Or(e.Named, e.Foreign)}}, err
}

func answersCommand(e roster.Entry) bool {
	return e.Agent != nil && len(e.Spec.Settings.Busy) > 0 && e.Running()
}

// justCrashed reports whether an agent in a crash loop has died during this wait, and has only now been started again.
// Such an agent counts as down. The engine restarts it too quickly for a change to get in between, and its busy command
// may read a file that the crash left, which would block the upgrade that fixes it.
func (t *Turn) justCrashed(e roster.Entry) bool {
	return e.Needs(api.AttentionCrashLoop) && e.Named.StartedAt.After(t.began) && time.Since(e.Named.StartedAt) < answerValidFor
}

func downOrLooping(e roster.Entry) bool {
	return !e.Running() && !e.Changing || e.Needs(api.AttentionCrashLoop)
}

// ask runs the busy command and says why the agent counts as busy, or "" if it is idle. Only a command that ran and
// exited non-zero means idle. An agent runs one at a time.
func (d *Drain) ask(ctx context.Context, e roster.Entry) string {
	if e.Paused() {
		return "it is paused, so its busy command cannot be run"
	}
	exec, release, err := d.lockBusyCommand(ctx, e.Spec.Name)
	if err != nil {
		return noAnswer
	}
	defer func() { release(exec) }()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if exec != "" {
		if state, err := d.engine.ExecInspect(ctx, exec); state.Running || errors.Is(err, engine.ErrUnknown) {
			return noAnswer
		}
	}
	exit := 0
	exec, err = d.engine.ExecCreate(ctx, e.Named.ID, e.Spec.Settings.Busy, nil)
	if err == nil {
		exit, err = d.engine.ExecRun(ctx, exec, nil, io.Discard, io.Discard)
	}
	if !errors.Is(err, engine.ErrUnknown) {
		exec = ""
	}
	switch {
	case errors.Is(err, engine.ErrNoCommand):
		return "its busy command does not exist in the image"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return noAnswer
	case err != nil:
		return "its busy command cannot be run"
	case exit == 0:
		return "its busy command says so"
	}
	return ""
}

// lockBusyCommand waits until nobody else runs the agent's busy command. It returns the exec that the last caller left
// running, if any. release takes the exec that this caller leaves running, or "".
func (d *Drain) lockBusyCommand(ctx context.Context, name string) (unanswered string, release func(unanswered string), err error) {
	d.mu.Lock()
	for other := d.asking[name]; other != nil; other = d.asking[name] {
		d.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return "", nil, context.Cause(ctx)
		}
		d.mu.Lock()
	}
	defer d.mu.Unlock()
	done := make(chan struct{})
	d.asking[name], unanswered = done, d.unanswered[name]
	delete(d.unanswered, name)
	return unanswered, func(exec string) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if exec != "" {
			d.unanswered[name] = exec
		}
		delete(d.asking, name)
		close(done)
	}, nil
}
