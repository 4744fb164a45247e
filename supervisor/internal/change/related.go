package change

import (
	"errors"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

// RunWithRelated is RunAlone, plus what depends_on asks for: first the jobs that the agent's new revision waits for,
// and afterwards the agents that restart with it.
func (p *Path) RunWithRelated(c *Change) error {
	// The dependents enter the queue now, so that the healer leaves them to this operation. A forced change leaves them
	// to the healer, because it should neither cut their work nor wait for it.
	var dependents []*Change
	if !c.Force {
		for _, name := range p.graph(c).RestartedWith(c.Agent) {
			dependent := p.related(c, name, plan.DoRestartDependent)
			defer dependent.Leave()
			dependents = append(dependents, dependent)
		}
	}
	err := c.setResult(p.run(c, func() error { return p.runJobs(c, map[string]bool{c.Agent: true}) }))
	if errors.Is(err, ops.ErrShutdown) {
		return err
	}
	if len(dependents) > 0 {
		c.Leave()
	}
	for _, dependent := range dependents {
		if e, known := p.roster.Get(dependent.Agent); known && plan.RestartsForDependency(e) && p.Preview(dependent).Stops && c.Context().Err() == nil {
			result, failure := p.Run(dependent)
			p.recordRelated(dependent, "dependent", result, failure)
		}
	}
	return err
}

func (p *Path) related(c *Change, name string, verb plan.Verb) *Change {
	return &Change{
		Place:   p.queue.EnterPart(c.Context(), c.Op, name, queue.FleetRestart),
		Request: plan.Request{Verb: verb, Fleet: true, Retry: c.Retry || c.Spec != nil, AwaitReady: true},
	}
}

// runJobs runs the jobs that are behind. One that fails is still behind, and so holds the change back.
func (p *Path) runJobs(c *Change, seen map[string]bool) error {
	if err := p.ResolveTarget(c); err != nil {
		return err
	}
	_, needs := p.needs(c)
	for _, need := range needs {
		if need.State != plan.JobBehind || seen[need.Agent] {
			continue
		}
		seen[need.Agent] = true
		if err := p.runJob(c, need.Agent, seen); errors.Is(err, ops.ErrShutdown) {
			return err
		}
	}
	return nil
}

func (p *Path) runJob(c *Change, name string, seen map[string]bool) error {
	job := p.related(c, name, plan.DoUpgrade)
	defer job.Leave()
	result, err := p.run(job, func() error { return p.runJobs(job, seen) })
	p.recordRelated(job, "job", result, err)
	if err != nil {
		c.Undone = append(c.Undone, name)
	}
	return err
}

// recordRelated audits what an operation did to an agent other than its own, and notes that in its result.
func (p *Path) recordRelated(c *Change, role string, result api.Change, err error) {
	switch {
	case errors.Is(err, ops.ErrShutdown), err == nil && result.Outcome == api.Unchanged:
		return
	case err != nil:
		c.Op.Note("its %s %s: %v", role, c.Agent, ops.WithoutEngineText(ops.ErrorOf(err)))
	default:
		c.Op.Note("its %s %s was %s", role, c.Agent, result.Outcome)
	}
	entry := ops.ChangeEntry(c.Op.Record().Operation, c.Agent, WithFinalOutcome(result, err), ops.ErrorOf(err))
	entry.Action = api.ActionDependency
	p.audit.Record(entry)
}

// EndGivingWay decides about an agent that was stopped because others needed its port or data, once their changes are
// over. If one of them now has that, it stays stopped. Otherwise it should run again, and back is true.
func (p *Path) EndGivingWay(name string) (back bool) {
	e, known := p.roster.Get(name)
	if !known || e.GaveWay == nil {
		return false
	}
	replaced, decided := plan.Replaced(e, p.roster.Get)
	if !decided {
		return false
	}
	p.roster.Update(name, func(_ *store.Tx, a *roster.Agent) error {
		back = a.GaveWay != nil && !replaced
		if back {
			a.Desire(api.StateRunning)
		}
		a.GaveWay = nil
		return nil
	})
	return back
}
