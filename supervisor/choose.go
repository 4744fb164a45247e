package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// list returns the run's unprocessed members. It chooses them once, under the lease, and a resumed run keeps that choice.
func (r *run) list(ctx context.Context) ([]*member, error) {
	if r.op.Record().Result.Total == 0 {
		names, err := r.choose(ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("list the agents: %w", err)
		}
		r.op.Update(func(record *ops.Record) {
			record.Result.Total = len(names)
			for _, name := range names {
				record.Result.Remaining = append(record.Result.Remaining, api.Row{Agent: name})
			}
		})
		if !r.req.DryRun {
			if err := r.op.Commit(func(tx *store.Tx) error { return r.op.Save(tx, func(*ops.Record) {}) }); err != nil {
				return nil, err
			}
		}
	}
	return r.enrol(r.op.Record().Result.Remaining), nil
}

func (r *run) enrol(rows []api.Row) []*member {
	specs := map[string]*spec.Spec{}
	for i, s := range r.req.Specs {
		specs[s.Name] = &r.req.Specs[i]
	}
	members, byName := make([]*member, len(rows)), map[string]*member{}
	for i, row := range rows {
		m := &member{run: r, row: row, change: change{
			op: r.op, name: row.Agent, spec: specs[row.Agent], takeover: r.req.Takeover, force: r.req.Force, images: r.images,
			Request: plan.Request{Verb: r.req.Verb, Fleet: true, Retry: r.req.Retry, AwaitReady: r.req.Verb != plan.DoResume},
		}}
		if m.watch = m; m.Verb == plan.DoApply && m.spec == nil {
			m.Verb = plan.DoDelete
		}
		if !r.req.DryRun {
			m.show(api.PhaseWaiting, "")
		}
		members[i], byName[m.name] = m, m
	}
	for _, m := range members {
		for _, dep := range m.dependencies() {
			// Specs that were stored one at a time can form a cycle, and a run must still end.
			if other := byName[dep.Agent]; other != nil && other.Verb != plan.DoDelete && !other.follows(m, map[*member]bool{}) {
				m.after = append(m.after, other)
			}
		}
	}
	return members
}

func (m *member) follows(other *member, seen map[*member]bool) bool {
	if m == other || seen[m] {
		return m == other
	}
	seen[m] = true
	return slices.ContainsFunc(m.after, func(dep *member) bool { return dep.follows(other, seen) })
}

func (r *run) choose(ctx context.Context) ([]string, error) {
	if err := r.roster.Refresh(ctx); err != nil {
		return nil, err
	}
	if r.req.Verb == plan.DoApply {
		return r.chooseApplied(ctx)
	}
	var names []string
	var asked []roster.Entry
	for _, e := range r.roster.All() {
		if r.req.Project != "" && e.Spec.Project != r.req.Project || r.req.Agents != nil && !slices.Contains(r.req.Agents, e.Spec.Name) ||
			r.req.Verb == plan.DoResume && (e.Desired != api.StateRunning || !e.Spec.Halts()) {
			continue
		}
		asked = append(asked, e)
		if r.req.Verb != plan.DoUpgrade || r.drifted(ctx, e) {
			names = append(names, e.Spec.Name)
		}
	}
	// An upgrade also takes those that must follow a dependency's restart.
	for i := 0; i < len(names) && len(names) < len(asked); i++ {
		for _, e := range asked {
			if !slices.Contains(names, e.Spec.Name) && restartsWith(e.Spec, names[i]) {
				names = append(names, e.Spec.Name)
			}
		}
	}
	return names, nil
}

// drifted counts an agent whose image cannot be had as drifted, so that the run reports it.
func (r *run) drifted(ctx context.Context, e roster.Entry) bool {
	target, err := r.images.current(ctx, e)
	return err != nil || plan.Drift(e, target.Key) != ""
}

func restartsWith(s spec.Spec, other string) bool {
	return slices.Contains(s.Shares(), other) ||
		slices.ContainsFunc(s.DependsOn, func(d spec.Dependency) bool { return d.Agent == other && d.Restart })
}

// chooseApplied returns the file's agents, then those to be pruned.
func (r *run) chooseApplied(ctx context.Context) ([]string, error) {
	var self engine.Container
	if id := r.roster.Self(); id != "" {
		var err error
		if self, err = r.engine.Inspect(ctx, id); err != nil {
			return nil, err
		}
	}
	var names, orphans []string
	inFile := map[string]bool{}
	for _, s := range r.req.Specs {
		inFile[s.Name] = true
		if s.Name == self.Name || self.Labels[composeProject] == s.Project && self.Labels[composeService] == s.Service {
			r.op.Note("the service %s is drover's own container, and is left out", s.Service)
			continue
		}
		names = append(names, s.Name)
	}
	for _, e := range r.roster.All() {
		switch {
		case e.Spec.Project != r.req.Project || inFile[e.Spec.Name] || slices.Contains(r.req.Inactive, e.Spec.Service):
		case r.req.Prune || slices.Contains(r.req.Services, e.Spec.Service): // fewer replicas need no --prune
			names = append(names, e.Spec.Name)
		default:
			orphans = append(orphans, e.Spec.Name)
		}
	}
	if orphans != nil {
		r.op.Note("not in the file, and left as they are (--prune removes them): %s", strings.Join(orphans, ", "))
	}
	return names, nil
}
