package change

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

var errNotReady = errors.New("the dependency's ready_timeout has passed")

func (c *Change) graph() plan.Graph { return plan.GraphOf(c.Roster.All(), c.Incoming) }

// lookAtUnmanaged finds the containers of the dependencies that drover does not manage.
func (c *Change) lookAtUnmanaged() error {
	e, decision := c.preview()
	if !decision.Has(plan.Start) {
		return nil
	}
	c.unmanaged = map[string]roster.Entry{}
	for _, dep := range slices.Concat(e.Spec.DependsOn, c.Target.Spec.DependsOn) {
		if _, known := c.Roster.Get(dep.Agent); known {
			continue
		}
		seen, err := c.Roster.Look(c.Context(), dep.Agent)
		if err != nil {
			return err
		}
		c.unmanaged[dep.Agent] = seen
	}
	return nil
}

func (c *Change) lookup(name string) (roster.Entry, bool) {
	if e, known := c.Roster.Get(name); known {
		e.Changing = e.Changing && (c.group == nil || c.group.Member(name).Agent == "") // a mate is changed by this very change
		return e, true
	}
	e, seen := c.unmanaged[name]
	return e, seen
}

func (c *Change) needs() (roster.Entry, []plan.Need) {
	e, decision := c.preview()
	return e, plan.Needs(e, c.Request.Request, decision, c.lookup)
}

// awaitDependencies waits for each dependency that is on its way, for at most that one's ready_timeout.
func (c *Change) awaitDependencies() error {
	if err := c.lookAtUnmanaged(); err != nil {
		return err
	}
	e, needs := c.needs()
	for _, need := range needs {
		need = c.awaitNeed(need)
		switch {
		case c.Context().Err() != nil:
			return context.Cause(c.Context())
		case need.State == plan.Met:
		case need.Binding:
			return c.holdBack(e, need)
		default:
			c.notes = append(c.notes, fmt.Sprintf("its dependency %s %s", need.Agent, need.Why))
		}
	}
	return nil
}

// awaitNeed returns the need as it stands once there is nothing more to wait for.
func (c *Change) awaitNeed(need plan.Need) plan.Need {
	name := need.Agent
	other, known := c.Roster.Get(name)
	if !known {
		return need
	}
	limit := roster.ReadyTimeout(other.Spec, other.Named)
	ctx, cancel := context.WithTimeoutCause(c.Context(), limit, errNotReady)
	defer cancel()
	err := c.Roster.Await(ctx, func() (bool, error) {
		_, needs := c.needs()
		need = plan.Need{}
		if i := slices.IndexFunc(needs, func(n plan.Need) bool { return n.Agent == name }); i >= 0 {
			need = needs[i]
		}
		if need.State == plan.OnItsWay {
			c.observer.Waiting(api.PhaseWaiting, "waiting for its dependency "+name+", which "+need.Why)
		}
		return need.State != plan.OnItsWay, nil
	})
	if err != nil {
		need.Why += fmt.Sprintf(" after its ready_timeout of %s", limit)
		return need
	}
	other, known = c.Roster.Get(name)
	if need.State != plan.Unchecked || !known || other.Named == nil {
		return need
	}
	c.observer.Waiting(api.PhaseWaiting, "waiting for "+name+" to be healthy")
	if err := c.Swap.AwaitHealthy(c.Context(), other); err != nil {
		need.Why = err.Error()
		return need
	}
	return plan.Need{}
}

// checkDependencies looks again under the lease, since a dependency may have been stopped during the drain.
func (c *Change) checkDependencies(e roster.Entry, decision plan.Plan) error {
	for _, need := range plan.Needs(e, c.Request.Request, decision, c.lookup) {
		switch {
		case !need.Binding || need.State == plan.Unchecked:
		case need.State == plan.OnItsWay:
			return errStale
		default:
			return c.holdBack(e, need)
		}
	}
	return nil
}

func (c *Change) holdBack(e roster.Entry, need plan.Need) (err error) {
	if c.MayKeepRevision(e) && !c.keepRevision {
		c.keepRevision = true
		c.Op.Note("%s keeps its revision, because its dependency %s %s", c.Agent, need.Agent, need.Why)
		return errStale
	}
	c.result, err = plan.HeldBack(e, need)
	return err
}

// markRestartsDue is called before each start. It marks the running agents that restart with this one, so that they are
// restarted even if the operation fails or drover crashes.
func (c *Change) markRestartsDue(started string) error {
	for _, name := range c.graph().DirectlyRestartedWith(started) {
		dependent, known := c.Roster.Get(name)
		if !known || !dependent.Up() || dependent.RestartDue == dependent.Life() {
			continue
		}
		if err := c.SetRestartDue(name, dependent.Life()); err != nil && api.CodeOf(err) != api.NotFound {
			return err
		}
	}
	return nil
}
