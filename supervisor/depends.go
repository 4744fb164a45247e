package supervisor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

func (m *member) dependencies() []spec.Dependency {
	if m.spec != nil {
		return m.spec.DependsOn
	}
	if e, known := m.run.roster.Get(m.name); known && m.Verb != plan.DoDelete {
		return e.Spec.DependsOn
	}
	return nil
}

// followsRestart reports whether a dependency with `restart: true` was restarted in this run.
func (m *member) followsRestart() bool {
	for _, dep := range m.dependencies() {
		if dep.Restart && slices.ContainsFunc(m.op.Record().Result.Agents, func(row api.Row) bool {
			return row.Agent == dep.Agent && (row.Outcome == api.Recreated || row.Outcome == api.Restarted)
		}) {
			return true
		}
	}
	return false
}

// awaitDependencies waits for the conditions of depends_on, if the member is about to be started.
// A resume starts its agent whatever comes of the wait, and so does an optional dependency.
func (m *member) awaitDependencies(ctx context.Context) error {
	m.Bounce = m.followsRestart()
	if _, known := m.run.roster.Get(m.name); known && !m.run.preview(&m.change).Has(plan.Start) {
		return nil
	}
	for _, dep := range m.dependencies() {
		err := m.awaitDependency(ctx, dep)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil && dep.Required && m.Verb == plan.DoApply {
			return api.Errorf(api.NotRunning, "%s was left as it is, because its dependency %s %v; see `drover show %[2]s`", m.name, dep.Agent, err)
		}
	}
	return nil
}

func (m *member) awaitDependency(ctx context.Context, dep spec.Dependency) error {
	e, known := m.run.roster.Get(dep.Agent)
	if !known {
		if slices.ContainsFunc(m.after, func(other *member) bool { return other.name == dep.Agent }) {
			return fmt.Errorf("could not be created")
		}
		return nil // not an agent: drover's own container, for one
	}
	switch {
	case dep.Condition == spec.ServiceCompleted:
		return m.awaitCompletion(ctx, e)
	case dep.Condition == spec.ServiceStarted && (e.Up() || plan.Finished(e)):
		return nil
	case !e.Running():
		return fmt.Errorf("is not running")
	case dep.Condition == spec.ServiceHealthy && e.Named.Check == nil:
		return fmt.Errorf("has no health check, so it cannot be service_healthy")
	case e.Named.Health != engine.Healthy && e.Ready != e.Life():
		m.Waiting(api.PhaseWaiting, "waiting for "+dep.Agent+" to be healthy")
	}
	return m.run.swap.AwaitHealthy(ctx, e)
}

func (m *member) awaitCompletion(ctx context.Context, e roster.Entry) error {
	name, limit := e.Spec.Name, swap.ReadyTimeout(e.Spec, e.Named)
	ctx, cancel := context.WithDeadlineCause(ctx, time.Now().Add(limit), fmt.Errorf("did not complete within its ready_timeout of %s", limit))
	defer cancel()
	return m.run.await(ctx, func() (bool, error) {
		e, known := m.run.roster.Get(name)
		switch {
		case known && e.Done(), known && e.Named != nil && plan.ExitedAsJob(e.Named, e.Spec) && !e.IsOwed():
			return true, nil
		case !known || !e.Up() && !e.Changing:
			return false, fmt.Errorf("did not complete successfully")
		}
		m.Waiting(api.PhaseWaiting, "waiting for "+name+" to complete")
		return false, nil
	})
}
