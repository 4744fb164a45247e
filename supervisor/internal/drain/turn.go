package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

var errDrainTimeout = errors.New("the drain timed out")

// Options say what a turn waits for beside its own agent, and for how long.
type Options struct {
	Dependents []string  // their work delays a stop too
	Deadline   time.Time // by default, the agent's drain_timeout from now
	// Adopting holds the specs of containers that are about to be taken over. They are not agents yet, but their busy
	// commands can already be run.
	Adopting   []spec.Spec
	EvenIfDown bool // wait for the dependents although the agent itself does not run
	// NoLongerNeeded, if set, ends the wait once the stop is no longer wanted.
	NoLongerNeeded func() bool
}

// Turn is one operation's right to wait for an agent to be idle. Operations get it one at a time, in order. It belongs
// to that operation's goroutine. End and the Accept methods accept nil.
type Turn struct {
	Options
	drain      *Drain
	op         *ops.Op
	name       string
	began      time.Time
	timeout    time.Duration
	claim      *locks.Claim
	taken      bool
	refused    []string  // the agents that it refuses new work
	idleAt     time.Time // when the wait last ended
	idleLife   roster.Life
	askAgainIn time.Duration // the interval of the busy command that last said busy
	asked      bool          // the last wait relied on a busy command's answer
}

// NewTurn prepares a turn. If the operation joined the agent's queue at its admission, the turn has that place.
func (d *Drain) NewTurn(op *ops.Op, e roster.Entry, options Options) *Turn {
	t := &Turn{
		Options: options, drain: d, op: op, name: e.Spec.Name, began: time.Now(),
		timeout: e.Spec.DrainTimeout(), claim: op.Claim(locks.TurnKey(e.Spec.Name)),
	}
	if t.Deadline.IsZero() {
		t.Deadline = time.Now().Add(t.timeout)
	}
	return t
}

// Drain takes the turn, refuses new work, and waits for the work in hand. After drain_timeout it fails with api.Busy.
func (t *Turn) Drain(ctx context.Context, waiting func(why string)) error {
	why := "earlier operations on it"
	say := func(what string) {
		why = what
		waiting("waiting for " + what)
	}
	queueing, cancel := context.WithCancelCause(ctx)
	timeout, grace := make(chan struct{}), time.Now().Add(askEvery)
	var timer sync.WaitGroup
	defer timer.Wait()
	defer cancel(nil)
	timer.Go(func() {
		if t.awaitDeadline(queueing) != nil {
			return
		}
		close(timeout)
		// However little time is left, a free turn is taken and the agent is asked once.
		if tasks.Sleep(queueing, time.Until(grace)) == nil {
			cancel(errDrainTimeout)
		}
	})
	// A message ahead in the queue waits for the agent too, and would for ever if its tasks always overlap.
	t.drain.mu.Lock()
	t.drain.awaitingTurn[t.name]++
	t.drain.mu.Unlock()
	err := t.Take(queueing, say)
	if err == nil {
		t.RefuseWork()
	}
	t.drain.mu.Lock()
	decrement(t.drain.awaitingTurn, t.name)
	t.drain.mu.Unlock()
	if err == nil {
		err = t.awaitIdle(ctx, timeout, say)
	}
	if errors.Is(err, errDrainTimeout) {
		if err := t.drain.Roster.NeedEngine(); err != nil { // nobody saw it busy
			return err
		}
		return api.Errorf(api.Busy, "%s was left running: after its drain_timeout of %s, drover was still waiting for %s; try again later, or use --force",
			t.name, t.timeout, why)
	}
	return err
}

// Take waits for the turn alone. It calls say with what it waits for.
func (t *Turn) Take(ctx context.Context, say func(string)) error {
	if t.taken {
		return nil
	}
	key := locks.TurnKey(t.name)
	queue := t.drain.Locks.Queue
	// Messages wait for a running agent, so they must not hold up the change that would give them one.
	if e, known := t.drain.Roster.Get(t.name); known && downOrLooping(e) && !t.drain.Locks.Claimed(locks.RolloverKey(t.name)) {
		queue = t.drain.Locks.QueueFirst
	}
	t.drain.mu.Lock()
	behind := t.claim == nil && t.drain.Locks.Claimed(key)
	if t.claim == nil {
		t.claim = queue(key, t.op.ID)
	}
	t.drain.mu.Unlock()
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

// Outranked reports whether an operation with priority waits for the turn.
func (t *Turn) Outranked() bool { return t.claim.Outranked() }

// LetOtherGoFirst hands the turn to that operation. It must then be taken again.
func (t *Turn) LetOtherGoFirst() {
	t.claim.GiveWay()
	t.taken = false
}

// show lists the turn among what waits for its agent, until hide is called.
func (t *Turn) show() (hide func()) {
	t.drain.mu.Lock()
	defer t.drain.Roster.Notify()
	defer t.drain.mu.Unlock()
	t.drain.waiting[t] = true
	return func() {
		t.drain.mu.Lock()
		defer t.drain.Roster.Notify()
		defer t.drain.mu.Unlock()
		delete(t.drain.waiting, t)
		for _, name := range t.agents() {
			delete(t.drain.answers, name)
		}
	}
}

func (t *Turn) agents() []string { return append([]string{t.name}, t.Dependents...) }

// RefuseWork refuses the agent and its dependents new work.
func (t *Turn) RefuseWork() {
	t.drain.mu.Lock()
	defer t.drain.Roster.Notify()
	defer t.drain.mu.Unlock()
	for _, name := range t.agentsToRefuse() {
		if !slices.Contains(t.refused, name) {
			t.refused = append(t.refused, name)
			t.drain.draining[name]++
		}
	}
}

// AcceptOwnWork accepts the agent's own holds again.
func (t *Turn) AcceptOwnWork() { t.accept(func(name string) bool { return name == t.name }) }

// AcceptWorkOf does the same for one of its dependents.
func (t *Turn) AcceptWorkOf(agent string) { t.accept(func(name string) bool { return name == agent }) }

// AcceptAllWork accepts its dependents' too.
func (t *Turn) AcceptAllWork() { t.accept(func(string) bool { return true }) }

func (t *Turn) accept(match func(string) bool) {
	if t == nil {
		return
	}
	t.drain.mu.Lock()
	defer t.drain.Roster.Notify()
	defer t.drain.mu.Unlock()
	t.refused = slices.DeleteFunc(t.refused, func(name string) bool {
		if match(name) {
			decrement(t.drain.draining, name)
		}
		return match(name)
	})
}

// End accepts all work again, and gives the turn up.
func (t *Turn) End() {
	t.AcceptAllWork()
	if t != nil && t.claim != nil {
		t.claim.Release()
	}
}

// AwaitIdle waits for as long as ctx allows, and refuses no work meanwhile.
func (t *Turn) AwaitIdle(ctx context.Context, say func(string)) error {
	return t.awaitIdle(ctx, nil, say)
}

// awaitIdle is woken by holds and messages as they end. Only a busy command has to be polled.
func (t *Turn) awaitIdle(ctx context.Context, timeout <-chan struct{}, say func(string)) error {
	changed, unsubscribe := t.drain.Roster.Subscribe(t.agents())
	defer unsubscribe()
	var said string // by a busy command, until the next is due
	var due <-chan time.Time
	for shown := false; ; {
		held := t.drain.Locks.BusyChanged()
		why := t.lookAtUnseen(ctx)
		e, known := t.drain.Roster.Get(t.name)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if t.NoLongerNeeded != nil && t.NoLongerNeeded() {
			return nil
		}
		if why != "" {
			said, due = why, time.After(askEvery)
		} else if known && (e.Up() || e.Changing || t.EvenIfDown) { // stopping what does not run disturbs no dependent
			why = cmp.Or(t.busyByRecord(), t.notDrained())
			if why == "" && due == nil {
				said = t.busyByCommand(ctx)
				if said != "" {
					due = time.After(t.askAgainIn)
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

// lookAtUnseen looks at those of the agents that have not been observed. It says what keeps drover from
// knowing their state, if anything does.
func (t *Turn) lookAtUnseen(ctx context.Context) string {
	if !t.drain.Roster.Status().OK {
		return "the Docker engine, without which " + t.name + " is not known to be idle"
	}
	for _, name := range t.agents() {
		if e, known := t.drain.Roster.Get(name); known && e.At.IsZero() {
			if _, err := t.drain.Roster.Look(ctx, name); err != nil {
				return name + ", whose container cannot be inspected"
			}
		}
	}
	return ""
}

func (t *Turn) busyByRecord() string {
	t.drain.traffic.Refresh(t.op.Context(), t.agents())
	for _, name := range t.agents() {
		if with := t.drain.Working(name); with != nil {
			return fmt.Sprintf("%s, busy with %s", name, strings.Join(with, ", "))
		}
	}
	return ""
}

// StillIdle reports whether the agent, as found under the start lease, can still be taken as idle. New holds have been
// refused since the wait, but a busy command's answer may have gone stale.
func (t *Turn) StillIdle(e roster.Entry, leased time.Time) bool {
	if t == nil || t.idleAt.IsZero() || !slices.Contains(t.refused, t.name) || cmp.Or(t.busyByRecord(), t.notDrained()) != "" {
		return false
	}
	if answersCommand(e) && t.idleLife != e.Life() && !t.justCrashed(e) {
		return false
	}
	return !t.asked || leased.Sub(t.idleAt) < answerValidFor
}
