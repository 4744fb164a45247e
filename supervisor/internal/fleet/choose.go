package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// list makes the run's unprocessed items. It chooses them once, under the lease, and a resumed run keeps that choice.
func (r *run) list() error {
	if r.op.Record().Result.Total == 0 {
		names, err := r.choose(r.op.Context())
		if r.op.Context().Err() != nil {
			return context.Cause(r.op.Context())
		}
		if err != nil {
			return fmt.Errorf("list the agents: %w", err)
		}
		r.op.Update(func(record *ops.Record) {
			record.Result.Total = len(names)
			for _, name := range names {
				record.Result.Remaining = append(record.Result.Remaining, api.Row{Agent: name})
			}
		})
		if !r.req.DryRun {
			if err := r.op.Commit(func(tx *store.Tx) error { return r.op.Save(tx, func(*ops.Record) {}) }); err != nil {
				return err
			}
		}
	}
	r.makeItems(r.op.Record().Result.Remaining)
	return nil
}

// choose returns the agents that were asked for, then the jobs and dependents that depends_on adds.
func (r *run) choose(ctx context.Context) ([]string, error) {
	if err := r.Roster.Refresh(ctx); err != nil {
		return nil, err
	}
	if r.applies {
		return r.chooseApplied(ctx)
	}
	if err := r.pickReleases(ctx); err != nil {
		return nil, err
	}
	var names, reported []string // the schedule only reports the second kind, so they add no others
	all := r.Roster.All()
	for _, e := range all {
		if _, blocked := r.req.Blocked[e.Spec.Name]; blocked {
			reported = append(reported, e.Spec.Name)
		} else if r.asked(e) && (!r.onlyDrifted || r.drifted(ctx, e)) {
			names = append(names, e.Spec.Name)
		}
	}
	if r.resumes {
		return names, nil
	}
	add := func(name string, belongs func(roster.Entry) bool) {
		if e, known := r.Roster.Get(name); known && !slices.Contains(names, name) && belongs(e) {
			names = append(names, name)
		}
	}
	for i := 0; i < len(names); i++ {
		if e, known := r.Roster.Get(names[i]); known && plan.Jobs(e.Spec) != nil && e.Desired == api.StateRunning && r.drifted(ctx, e) {
			for _, job := range plan.Jobs(e.Spec) {
				add(job, func(job roster.Entry) bool { return r.mayRunJob(job) && r.drifted(ctx, job) })
			}
		}
	}
	graph := plan.GraphOf(all, nil)
	for _, name := range slices.Clone(names) {
		for _, dependent := range graph.RestartedWith(name) {
			add(dependent, roster.Entry.Up)
		}
	}
	for _, name := range reported {
		add(name, func(roster.Entry) bool { return true })
	}
	return names, nil
}

// asked reports whether the request itself covers an agent.
func (r *run) asked(e roster.Entry) bool {
	if r.resumes {
		return e.Desired == api.StateRunning && e.Spec.Halts()
	}
	return (r.req.Project == "" || e.Spec.Project == r.req.Project) && (r.req.Agents == nil || slices.Contains(r.req.Agents, e.Spec.Name))
}

// mayRunJob reports whether the run may take a job along that it was not asked for.
func (r *run) mayRunJob(job roster.Entry) bool {
	return !r.req.Scheduled || job.Spec.Settings.AutoUpgrade
}

// drifted counts an agent whose image cannot be had as drifted, so that the run reports it.
func (r *run) drifted(ctx context.Context, e roster.Entry) bool {
	target, err := r.images.Current(ctx, e)
	return err != nil || plan.Drift(e, target.Key) != "" || e.Done() && plan.Behind(e, target.Key)
}

// chooseApplied returns the file's agents, then those to be pruned.
func (r *run) chooseApplied(ctx context.Context) ([]string, error) {
	var self engine.Container
	if id := r.Roster.Self(); id != "" {
		var err error
		if self, err = r.Engine.Inspect(ctx, id); err != nil {
			return nil, err
		}
	}
	var names, orphans []string
	inFile := map[string]bool{}
	for _, s := range r.req.Specs {
		inFile[s.Name] = true
		if s.Name == self.Name || self.Labels[roster.LabelProject] == s.Project && self.Labels[roster.LabelService] == s.Service {
			r.op.Note("the service %s is drover's own container, and is left out", s.Service)
			continue
		}
		names = append(names, s.Name)
	}
	for _, e := range r.Roster.All() {
		switch {
		case e.Spec.Project != r.req.Project || inFile[e.Spec.Name] || slices.Contains(r.req.Inactive, e.Spec.Service):
		case e.Spec.IsGateway(): // drover removes it after its last agent
		case r.req.Prune || slices.Contains(r.req.Services, e.Spec.Service): // fewer replicas need no --prune
			names = append(names, e.Spec.Name)
		default:
			orphans = append(orphans, e.Spec.Name)
			r.warnOfOrphan(e)
		}
	}
	if orphans != nil {
		r.op.Note("not in the file, and left as they are (--prune removes them): %s", strings.Join(orphans, ", "))
	}
	return names, nil
}

func (r *run) warnOfOrphan(orphan roster.Entry) {
	for _, s := range r.req.Specs {
		e, _ := r.Roster.Get(s.Name)
		if what := plan.NewlyContested(e, s, orphan.Spec); what != "" && orphan.Up() {
			r.op.Note("%s still holds %s, which %s needs too; with --prune it is stopped first", orphan.Spec.Name, what, s.Name)
		}
	}
}
