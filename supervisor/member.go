package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
)

// member is one agent's part in a run, and the watcher of its change.
type member struct {
	change
	run   *run
	after []*member // its dependencies in this run
	row   api.Row

	// Under run.mu.
	image   string // the one that it moves to, if it is to be replaced
	stops   bool
	slot    bool
	touched bool
	done    bool
}

// aim gets the member's image and sees whether it would be the first to try it. For a new spec it also
// finds out, before any agent has changed, whether the engine can run it.
func (m *member) aim(ctx context.Context) error {
	if err := m.run.aim(ctx, &m.change); err != nil {
		return err
	}
	_, known := m.run.roster.Get(m.name)
	expected := m.run.preview(&m.change)
	if m.stops = expected.Stops; expected.Has(plan.Gate) || !known {
		m.image = m.Target.Image
	}
	if m.spec != nil && (!known || expected.Has(plan.Create)) {
		return m.run.engine.Prepare(ctx, *m.spec)
	}
	return nil
}

func (m *member) unblocked() bool {
	m.run.mu.Lock()
	defer m.run.mu.Unlock()
	return !slices.ContainsFunc(m.after, func(dep *member) bool { return !dep.done })
}

func (m *member) looksBusy() bool {
	if !m.stops || m.force {
		return false
	}
	with, _ := m.run.drain.working(m.name)
	return with != nil || m.run.locks.Claimed(locks.TurnKey(m.name))
}

// enter takes a slot and, for an image that is not yet proven, the canary's role. It does not wait.
func (m *member) enter() bool {
	r := m.run
	r.mu.Lock()
	defer r.mu.Unlock()
	untried := m.image != "" && !r.proven[m.image]
	if m.slot {
		return true
	}
	if r.free == 0 || untried && r.canaries[m.image] != nil && r.canaries[m.image] != m {
		return false
	}
	if untried {
		r.canaries[m.image] = m
	}
	r.free--
	m.slot = true
	return true
}

// leave gives the slot back and, with role, lets the next agent be the canary.
func (m *member) leave(role bool) {
	r := m.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.slot {
		m.slot = false
		r.free++
		r.moved.Notify()
	}
	if role && r.canaries[m.image] == m {
		delete(r.canaries, m.image)
		r.moved.Notify()
	}
}

func (m *member) travel(ctx context.Context) (api.Change, error) {
	if err := m.awaitDependencies(ctx); err != nil {
		return api.Change{}, err
	}
	if m.asApplied() {
		return api.Change{Outcome: api.Unchanged}, nil
	}
	return m.run.walk(ctx, &m.change)
}

// asApplied reports whether an apply has nothing to store or do for the member. The run has only just listed
// the containers, and doing nothing needs no lease, so most of a project costs no write and no second look.
func (m *member) asApplied() bool {
	r, key := m.run, locks.StartKey(m.name)
	e, known := r.roster.Get(m.name)
	return m.spec != nil && known && !m.op.Resumed && !r.locks.Claimed(key) && !r.locks.Held(key) && e.Fallback == nil &&
		len(plan.Recover(e, false).Steps) == 0 && plan.Decide(e, m.Request).Outcome == api.Unchanged && m.spec.Equal(e.Spec)
}

// guard ends the member however fn does. A panic ends the whole run.
func (m *member) guard(ctx context.Context, fn func() (api.Change, error)) {
	var result api.Change
	var failure error
	bug := ops.Guard(m.op.Log, func() error {
		result, failure = fn()
		return nil
	})
	if bug != nil {
		failure = bug
		m.run.abort(bug)
	}
	m.end(ctx, result, failure)
}

// end counts the member, unless the run stopped before it was touched.
func (m *member) end(ctx context.Context, result api.Change, err error) {
	r := m.run
	defer m.leave(true) // last, so that nobody begins before a failure has stopped the run
	interrupted := errors.Is(err, errStopping) || err != nil && !m.touched && ctx.Err() != nil && errors.Is(err, context.Cause(ctx))
	if errors.Is(err, ops.ErrShutdown) {
		r.abort(err) // even a cancelled run is left for the next boot, which counts this agent
	}
	if interrupted || errors.Is(err, ops.ErrShutdown) {
		m.show(api.PhaseWaiting, "")
		return
	}
	if err != nil && result.Outcome != api.Skipped && result.Outcome != api.RolledBack {
		result.Outcome = api.Failed
	}
	if err != nil && result.Outcome != api.Skipped && !r.req.KeepGoing {
		r.stop(api.StopAgentFailed)
	}
	m.show(api.PhaseDone, "")
	m.row.Change, m.row.Error = result, ops.ErrorOf(err)
	if err := r.count(m.row); err != nil {
		r.abort(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m.done = true
	if e, known := r.roster.Get(m.name); known && e.Good != nil && e.Up() && err == nil && (result.Outcome == api.Recreated || result.Outcome == api.Created) {
		r.proven[e.Good.Image] = true
	}
	r.moved.Notify()
}

// show updates the member's row among those that remain.
func (m *member) show(phase api.Phase, progress string) {
	same := len(m.row.Timeline) > 0 && m.row.Timeline[len(m.row.Timeline)-1].Phase == phase
	if same && m.row.Progress == progress {
		return
	}
	if m.row.Progress = progress; !same {
		m.row.Timeline = append(slices.Clip(m.row.Timeline), api.Span{Phase: phase, Since: time.Now().UTC()})
	}
	m.op.Update(func(r *ops.Record) {
		if i := slices.IndexFunc(r.Result.Remaining, func(row api.Row) bool { return row.Agent == m.name }); i >= 0 {
			r.Result.Remaining[i] = m.row
		}
	})
}

func (m *member) Waiting(phase api.Phase, why string) {
	m.leave(true)
	m.show(phase, why)
}

func (m *member) Proceed(ctx context.Context) error {
	for {
		moved := m.run.moved.Next()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if m.enter() {
			break
		}
		m.show(api.PhaseWaiting, m.name+" is idle, and waits for the agents ahead of it")
		select {
		case <-moved:
		case <-ctx.Done():
		}
	}
	m.run.distrust(&m.change) // the canary may just have failed
	return m.run.refresh()
}

func (m *member) Touch(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	m.touched = true
	return nil
}

func (m *member) Down()   { m.show(api.PhaseDown, "stopping "+m.name) }
func (m *member) Gating() { m.show(api.PhaseGate, fmt.Sprintf("waiting for %s to be ready", m.name)) }

func (m *member) Starting() error {
	m.show(api.PhaseDown, "starting "+m.name)
	return nil
}

// Ready frees the slot: an agent that is up costs no downtime while min_uptime passes.
func (m *member) Ready() {
	m.leave(false)
	m.show(api.PhaseGate, fmt.Sprintf("checking that %s stays up", m.name))
}
