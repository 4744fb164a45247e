package change

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

var errNotReady = errors.New("the dependency's ready_timeout has passed")

func (p *Path) graph(c *Change) plan.Graph { return plan.GraphOf(p.roster.All(), c.Incoming) }

// lookAtUnmanaged finds the containers of the dependencies that drover does not manage.
func (p *Path) lookAtUnmanaged(c *Change) error {
	e, decision := p.preview(c)
	if !decision.Has(plan.Start) {
		return nil
	}
	c.unmanaged = map[string]roster.Entry{}
	for _, dep := range slices.Concat(e.Spec.DependsOn, c.Target.Spec.DependsOn) {
		if _, known := p.roster.Get(dep.Agent); known {
			continue
		}
		seen, err := p.roster.Look(c.Context(), dep.Agent)
		if err != nil {
			return err
		}
		c.unmanaged[dep.Agent] = seen
	}
	return nil
}

func (p *Path) lookup(c *Change) plan.Lookup {
	return func(name string) (roster.Entry, bool) {
		if e, known := p.roster.Get(name); known {
			return e, true
		}
		e, seen := c.unmanaged[name]
		return e, seen
	}
}

func (p *Path) needs(c *Change) (roster.Entry, []plan.Need) {
	e, decision := p.preview(c)
	return e, plan.Needs(e, c.Request, decision, p.lookup(c))
}

// awaitDependencies waits for each dependency that is on its way, for at most that one's ready_timeout.
func (p *Path) awaitDependencies(c *Change) (api.Change, error) {
	if err := p.lookAtUnmanaged(c); err != nil {
		return api.Change{}, err
	}
	e, needs := p.needs(c)
	for _, need := range needs {
		need = p.awaitNeed(c, need)
		switch {
		case c.Context().Err() != nil:
			return api.Change{}, context.Cause(c.Context())
		case need.State == plan.Met:
		case need.Binding:
			return c.holdBack(e, need)
		default:
			c.notes = append(c.notes, fmt.Sprintf("its dependency %s %s", need.Agent, need.Why))
		}
	}
	return api.Change{}, nil
}

// awaitNeed returns the need as it stands once there is nothing more to wait for.
func (p *Path) awaitNeed(c *Change, need plan.Need) plan.Need {
	name := need.Agent
	other, known := p.roster.Get(name)
	if !known {
		return need
	}
	limit := roster.ReadyTimeout(other.Spec, other.Named)
	ctx, cancel := context.WithTimeoutCause(c.Context(), limit, errNotReady)
	defer cancel()
	err := p.roster.Await(ctx, func() (bool, error) {
		_, needs := p.needs(c)
		need = plan.Need{}
		if i := slices.IndexFunc(needs, func(n plan.Need) bool { return n.Agent == name }); i >= 0 {
			need = needs[i]
		}
		if need.State == plan.OnItsWay {
			c.beginWait(api.PhaseWaiting, "waiting for its dependency "+name+", which "+need.Why)
		}
		return need.State != plan.OnItsWay, nil
	})
	if err != nil {
		need.Why += fmt.Sprintf(" after its ready_timeout of %s", limit)
		return need
	}
	other, known = p.roster.Get(name)
	if need.State != plan.Unchecked || !known || other.Named == nil {
		return need
	}
	c.beginWait(api.PhaseWaiting, "waiting for "+name+" to be healthy")
	if err := p.swap.AwaitHealthy(c.Context(), other); err != nil {
		need.Why = err.Error()
		return need
	}
	return plan.Need{}
}

// checkDependencies looks again under the lease, since a dependency may have been stopped during the drain.
func (p *Path) checkDependencies(c *Change, e roster.Entry, decision plan.Plan) (api.Change, error) {
	for _, need := range plan.Needs(e, c.Request, decision, p.lookup(c)) {
		switch {
		case !need.Binding || need.State == plan.Unchecked:
		case need.State == plan.OnItsWay:
			return api.Change{}, errAgain
		default:
			return c.holdBack(e, need)
		}
	}
	return api.Change{}, nil
}

func (c *Change) holdBack(e roster.Entry, need plan.Need) (api.Change, error) {
	if c.MayKeepRevision(e) && !c.keepRevision {
		c.keepRevision = true
		c.Op.Note("%s keeps its revision, because its dependency %s %s", c.Agent, need.Agent, need.Why)
		return api.Change{}, errAgain
	}
	return plan.HeldBack(e, need)
}

// markRestartsDue is called before each start. It marks the running agents that restart with this one, so that they are
// restarted even if the operation fails or drover crashes.
func (p *Path) markRestartsDue(c *Change) error {
	for _, name := range p.graph(c).DirectlyRestartedWith(c.Agent) {
		dependent, known := p.roster.Get(name)
		if !known || !dependent.Up() || dependent.RestartDue == dependent.Life() {
			continue
		}
		err := c.Op.Commit(func(tx *store.Tx) error {
			return p.roster.Edit(tx, name, func(a *roster.Agent) error {
				a.RestartDue = dependent.Life()
				return nil
			})
		})
		if err != nil && api.CodeOf(err) != api.NotFound {
			return err
		}
	}
	return nil
}
