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
	askEvery   = time.Second      // how often a busy command is run
	askTimeout = 10 * time.Second // after which it counts as having said busy
	answerLife = 3 * time.Second  // for how long its "idle" may be acted on
)

// busyByCommand runs the busy commands of the agent and its dependents, and says who is busy, if anyone is.
func (t *Turn) busyByCommand(ctx context.Context) string {
	t.asked = false
	for _, name := range t.agents() {
		e, err := t.subject(ctx, name)
		if err != nil {
			return name + ", which cannot be asked whether it is busy"
		}
		if !answersCommand(e) {
			continue
		}
		t.asked = true
		busy := t.ask(ctx, e)
		t.drain.mu.Lock()
		before := t.drain.answers[name]
		if busy == "" {
			delete(t.drain.answers, name)
		} else if before.busy != busy {
			t.drain.answers[name] = answer{busy: busy, since: time.Now()}
		}
		t.drain.mu.Unlock()
		if busy != "" {
			return name + ", as " + busy
		}
	}
	return ""
}

// subject returns an agent, or a container that is about to become one. Its Agent is nil if there is neither.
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
	return e.Agent != nil && len(e.Spec.Settings.Busy) > 0 && e.Running() && !downOrLooping(e)
}

func downOrLooping(e roster.Entry) bool {
	return !e.Running() && !e.Changing || e.Needs(api.AttentionCrashLoop)
}

// ask errs towards busy: only a command that ran and exited non-zero says idle.
func (t *Turn) ask(ctx context.Context, e roster.Entry) string {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	exit := 0
	id, err := t.drain.engine.ExecCreate(ctx, e.Named.ID, e.Spec.Settings.Busy, nil)
	if err == nil {
		exit, err = t.drain.engine.ExecRun(ctx, id, nil, io.Discard, io.Discard)
	}
	switch {
	case errors.Is(err, engine.ErrNoCommand):
		return "its busy command does not exist in the image"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "its busy command did not answer in time"
	case err != nil:
		return "its busy command cannot be run"
	case exit == 0:
		return "its busy command says so"
	}
	return ""
}
