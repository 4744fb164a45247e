package fleet

import (
	"context"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/releases"
	"github.com/drover/drover/supervisor/internal/roster"
)

// pickReleases asks the registries what a run that pulls may take, for its agents and the jobs that they wait for.
func (r *run) pickReleases(ctx context.Context) (err error) {
	if !r.req.Pull || r.req.Picks != nil {
		return nil
	}
	agents := slices.DeleteFunc(plan.Concerned(r.Roster.All(), r.req.Ask), func(e roster.Entry) bool { return e.Desired != api.StateRunning })
	var notes []string
	if r.req.Picks, notes, err = r.Releases.Picks(ctx, agents, r.op.Logins, r.req.Ask); err != nil {
		return err
	}
	for _, note := range notes {
		r.op.Note("%s", note)
	}
	if len(r.req.Picks) == 0 {
		return nil
	}
	r.images.UsePicks(r.req.Picks)
	if r.req.DryRun {
		return nil
	}
	return r.op.Commit(func(tx *store.Tx) error { return r.op.SetRequest(tx, r.req) })
}

// pickReleases returns the picks for all agents that should run, and announces those that the schedule may not take.
func (s *Schedule) pickReleases(ctx context.Context) (map[string]plan.Pick, error) {
	f := s.fleet
	agents := slices.DeleteFunc(f.Roster.All(), func(e roster.Entry) bool { return e.Desired != api.StateRunning })
	picks, _, err := f.Releases.Picks(ctx, agents, nil, plan.Ask{Scheduled: true})
	if err != nil {
		return nil, err
	}
	return picks, f.Releases.Announce(picks)
}

// ScheduleNotes say where the services of an apply will not be upgraded by themselves, although it looks so.
func (f *Fleet) ScheduleNotes(specs []spec.Spec, takeover bool) []string {
	return releases.ScheduleNotes(specs, takeover, f.scheduled)
}
