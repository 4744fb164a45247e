package fleet

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/tasks"
)

// Schedule upgrades the agents that have `auto_upgrade`, at set times.
type Schedule struct {
	fleet *Fleet
	times cron.Schedule // nil for never
	due   atomic.Pointer[time.Time]
}

// NewSchedule parses a cron expression. An empty one means never.
func NewSchedule(fleet *Fleet, expression string) (*Schedule, error) {
	s := &Schedule{fleet: fleet}
	if expression == "" {
		return s, nil
	}
	// Seconds are optional, since schedules that come from Watchtower have them.
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	if strings.Contains(expression, "TZ=") && !strings.Contains(expression, " ") { // the parser would panic
		return nil, api.Invalidf("--upgrade-schedule", "%q names a time zone and no time; quote the whole expression", expression)
	}
	var err error
	if s.times, err = parser.Parse(expression); err != nil {
		return nil, api.Invalidf("--upgrade-schedule", "%q is not a cron expression such as \"0 4 * * *\": %v", expression, err)
	}
	if s.times.Next(time.Now()).IsZero() {
		return nil, api.Invalidf("--upgrade-schedule", "%q names a time that never comes", expression)
	}
	s.due.Store(new(s.times.Next(time.Now()).UTC()))
	return s, nil
}

// Next returns the next time, or nil.
func (s *Schedule) Next() *time.Time { return s.due.Load() }

// Run keeps to the schedule until ctx ends.
func (s *Schedule) Run(ctx context.Context) {
	// A timer stands still while a laptop sleeps, so the wall clock is asked every minute.
	for s.times != nil && tasks.Sleep(ctx, min(time.Until(*s.Next()), time.Minute)) == nil {
		if !time.Now().Before(*s.Next()) {
			s.upgrade(ctx)
			s.due.Store(new(s.times.Next(time.Now()).UTC()))
		}
	}
}

// upgrade pulls before it asks for a run, so that a night with nothing to do leaves no trace.
func (s *Schedule) upgrade(ctx context.Context) {
	f := s.fleet
	req := Request{Verb: plan.DoUpgrade, Scheduled: true}
	all := f.Roster.All()
	graph, images := plan.GraphOf(all, nil), f.Path.NewImages(nil, change.ImageOptions{Refresh: true})
	for _, e := range all {
		if !e.Spec.Settings.AutoUpgrade || e.Spec.Settings.Pinned || e.Desired != api.StateRunning {
			continue
		}
		target, err := images.Current(ctx, e)
		decision := plan.Decide(e, plan.Request{
			Verb: plan.DoUpgrade, Fleet: true, Target: target, Distrusted: f.Roster.Distrusted(target.Image), Awaited: !e.Up() && graph.Awaited(e.Spec.Name),
		})
		if err != nil || len(decision.Steps) > 0 {
			req.Agents = append(req.Agents, e.Spec.Name)
			req.Pull = req.Pull || err != nil // the run tries again, and reports the failure
		}
	}
	if req.Agents == nil || ctx.Err() != nil {
		return
	}
	if _, err := f.Submit(ops.System, req, nil, nil); err != nil {
		f.Log.Warn().Err(err).Msg("the scheduled upgrade was refused")
		f.Audit.Record(api.Entry{
			Actor: api.System, Action: string(api.KindFleetRestart), Outcome: api.Refused,
			Details: api.Details{Code: string(api.CodeOf(err)), Upgrade: true},
		})
	}
}
