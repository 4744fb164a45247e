package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	askEvery   = time.Second      // how often a busy command is run
	askTimeout = 10 * time.Second // after which it counts as having said busy
	answerLife = 3 * time.Second  // for how long its "idle" may be acted on
)

var errDrainTimeout = errors.New("the drain timed out")

// turn is one operation's place in an agent's queue, and then its wait for the agent to be idle.
// It belongs to that operation's goroutine. The methods that end things accept nil.
type turn struct {
	*Drain
	op         *ops.Op
	name       string
	dependents []string // waited for too, if the turn is for a stop
	timeout    time.Duration
	deadline   time.Time
	needless   func() bool // if set, ends the wait once the stop is no longer wanted
	claim      *locks.Claim
	taken      bool
	closes     []string  // the agents that it refuses new work
	idleAt     time.Time // when the wait last ended
	idleLife   roster.Life
	asked      bool // that rested on a busy command
}

func (d *Drain) newTurn(op *ops.Op, e roster.Entry, stops bool) *turn {
	t := &turn{Drain: d, op: op, name: e.Spec.Name, timeout: e.Spec.DrainTimeout(), claim: op.Claim(locks.TurnKey(e.Spec.Name))}
	t.deadline = time.Now().Add(t.timeout)
	if stops {
		t.dependents = dependents(d.core.roster.All(), t.name)
	}
	return t
}

// dependents returns the agents that depend on one, directly or through others.
func dependents(all []roster.Entry, name string) []string {
	found := []string{name}
	for i := 0; i < len(found); i++ {
		for _, e := range all {
			needs := slices.ContainsFunc(e.Spec.DependsOn, func(d spec.Dependency) bool { return d.Agent == found[i] })
			if needs && !slices.Contains(found, e.Spec.Name) {
				found = append(found, e.Spec.Name)
			}
		}
	}
	return found[1:]
}

// drain takes the turn, refuses new work, and waits for the work in hand. After drain_timeout it fails with api.Busy.
func (t *turn) drain(ctx context.Context, waiting func(api.Phase, string)) error {
	why := "earlier operations on it"
	say := func(what string) {
		why = what
		waiting(api.PhaseDraining, "waiting for "+what)
	}
	// However little time is left, a free turn is taken and the agent is asked once.
	queueing, cancel := context.WithTimeoutCause(ctx, max(time.Until(t.deadline), askEvery), errDrainTimeout)
	defer cancel()
	// A message ahead in the queue waits for the agent too, and would for ever if its tasks always overlap.
	t.mu.Lock()
	t.barred[t.name]++
	t.mu.Unlock()
	err := t.take(queueing, say)
	if err == nil {
		t.close()
	}
	t.mu.Lock()
	decrement(t.barred, t.name)
	t.mu.Unlock()
	if err == nil {
		err = t.awaitIdle(ctx, time.After(time.Until(t.deadline)), say)
	}
	if errors.Is(err, errDrainTimeout) {
		return api.Errorf(api.Busy, "%s was left running: after its drain_timeout of %s, drover was still waiting for %s; try again later, or use --force",
			t.name, t.timeout, why)
	}
	return err
}

func (t *turn) take(ctx context.Context, say func(string)) error {
	if t.taken {
		return nil
	}
	key := locks.TurnKey(t.name)
	queue := t.core.locks.Queue
	// Messages wait for a running agent, so they must not hold up the change that would give them one.
	if e, known := t.core.roster.Get(t.name); known && ailing(e) && !t.core.locks.Claimed(locks.RolloverKey(t.name)) {
		queue = t.core.locks.QueueFirst
	}
	t.mu.Lock()
	behind := t.claim == nil && t.core.locks.Claimed(key)
	if t.claim == nil {
		t.claim = queue(key, t.op.ID)
	}
	t.mu.Unlock()
	if behind {
		defer t.show()()
		say("earlier operations on " + t.name)
	}
	degraded, err := t.claim.Take(ctx, 0)
	if degraded {
		t.op.Degrade()
	}
	t.taken = err == nil
	return err
}

// show lists the turn among what waits for its agent, until hide is called.
func (t *turn) show() (hide func()) {
	t.mu.Lock()
	defer t.core.roster.Notify()
	defer t.mu.Unlock()
	t.waiting[t] = true
	return func() {
		t.mu.Lock()
		defer t.core.roster.Notify()
		defer t.mu.Unlock()
		delete(t.waiting, t)
		for _, name := range t.agents() {
			delete(t.answers, name)
		}
	}
}

func (t *turn) agents() []string { return append([]string{t.name}, t.dependents...) }

func (t *turn) close() {
	t.mu.Lock()
	defer t.core.roster.Notify()
	defer t.mu.Unlock()
	for _, name := range t.agents() {
		if !slices.Contains(t.closes, name) {
			t.closes = append(t.closes, name)
			t.closed[name]++
		}
	}
}

// reopen accepts the agent's own holds again.
func (t *turn) reopen() { t.open(func(name string) bool { return name == t.name }) }

// reopenAll accepts its dependents' too.
func (t *turn) reopenAll() { t.open(func(string) bool { return true }) }

func (t *turn) open(match func(string) bool) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.core.roster.Notify()
	defer t.mu.Unlock()
	t.closes = slices.DeleteFunc(t.closes, func(name string) bool {
		if match(name) {
			decrement(t.closed, name)
		}
		return match(name)
	})
}

func (t *turn) end() {
	t.reopenAll()
	if t != nil && t.claim != nil {
		t.claim.Release()
	}
}

// awaitIdle is woken by holds and messages as they end. Only a busy command has to be polled.
func (t *turn) awaitIdle(ctx context.Context, timeout <-chan time.Time, say func(string)) error {
	changed, unsubscribe := t.core.roster.Subscribe(t.agents())
	defer unsubscribe()
	var said string // by a busy command, until the next is due
	var due <-chan time.Time
	for shown := false; ; {
		held := t.core.locks.BusyChanged()
		e, known := t.core.roster.Get(t.name)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if t.needless != nil && t.needless() {
			return nil
		}
		why := ""
		if known && (e.Up() || e.Changing) { // stopping what does not run disturbs no dependent
			if why = t.busyByRecord(); why == "" && due == nil {
				if said = t.busyByCommand(ctx); said != "" {
					due = time.After(askEvery)
				}
			}
			if why == "" && due != nil {
				why = said
			}
		}
		if why == "" {
			t.idleAt, t.idleLife = time.Now(), e.Life()
			return nil
		}
		if !shown {
			shown = true
			defer t.show()()
		}
		say(why)
		select {
		case <-held:
		case <-changed:
		case <-due:
			due = nil
		case <-timeout:
			return errDrainTimeout
		case <-ctx.Done():
		}
	}
}

func (t *turn) busyByRecord() string {
	for _, name := range t.agents() {
		if with, _ := t.working(name); with != nil {
			return fmt.Sprintf("%s, busy with %s", name, strings.Join(with, ", "))
		}
	}
	return ""
}

func (t *turn) busyByCommand(ctx context.Context) string {
	t.asked = false
	for _, name := range t.agents() {
		e, _ := t.core.roster.Get(name)
		if !answersCommand(e) {
			continue
		}
		t.asked = true
		busy := t.ask(ctx, e)
		t.mu.Lock()
		before := t.answers[name]
		if busy == "" {
			delete(t.answers, name)
		} else if before.busy != busy {
			t.answers[name] = answer{busy: busy, since: time.Now()}
		}
		t.mu.Unlock()
		if busy != "" {
			return name + ", as " + busy
		}
	}
	return ""
}

func answersCommand(e roster.Entry) bool {
	return e.Agent != nil && len(e.Spec.Settings.Busy) > 0 && e.Running() && !ailing(e)
}

func ailing(e roster.Entry) bool {
	return !e.Running() && !e.Changing || e.Needs(api.AttentionCrashLoop)
}

// ask errs towards busy: only a command that ran and exited non-zero says idle.
func (t *turn) ask(ctx context.Context, e roster.Entry) string {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	exit := 0
	id, err := t.core.engine.ExecCreate(ctx, e.Named.ID, e.Spec.Settings.Busy, nil)
	if err == nil {
		exit, err = t.core.engine.ExecRun(ctx, id, nil, io.Discard, io.Discard)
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

// covers reports whether the wait still holds for what was found under the start lease. Holds are refused
// meanwhile, but nothing keeps a busy command's answer from going stale.
func (t *turn) covers(e roster.Entry, leased time.Time) bool {
	if t == nil || t.idleAt.IsZero() || !slices.Contains(t.closes, t.name) || t.busyByRecord() != "" {
		return false
	}
	if answersCommand(e) && t.idleLife != e.Life() {
		return false
	}
	return !t.asked || leased.Sub(t.idleAt) < answerLife
}
