package supervisor

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/plan"
)

// schedule upgrades the agents that have `auto_upgrade`, at set times.
type schedule struct {
	fleet *Fleet
	times cron.Schedule // nil for never
	due   atomic.Pointer[time.Time]
}

func newSchedule(fleet *Fleet, expression string) (*schedule, error) {
	s := &schedule{fleet: fleet}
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

func (s *schedule) next() *time.Time { return s.due.Load() }

func (s *schedule) run(ctx context.Context) {
	// A timer stands still while a laptop sleeps, so the wall clock is asked every minute.
	for s.times != nil && sleep(ctx, min(time.Until(*s.next()), time.Minute)) == nil {
		if !time.Now().Before(*s.next()) {
			s.upgrade(ctx)
			s.due.Store(new(s.times.Next(time.Now()).UTC()))
		}
	}
}

// upgrade pulls before it asks for a run, so that a night with nothing to do leaves no trace.
func (s *schedule) upgrade(ctx context.Context) {
	p := s.fleet.path
	req := api.FleetRequest{OnlyDrifted: true}
	images := newImageSet(p.core, nil, true)
	for _, e := range p.roster.All() {
		if !e.Spec.Settings.AutoUpgrade || e.Spec.Settings.Pinned || e.Desired != api.StateRunning {
			continue
		}
		target, err := images.current(ctx, e)
		decision := plan.Decide(e, plan.Request{Verb: plan.DoUpgrade, Fleet: true, Target: target, Distrusted: p.roster.Distrusted(target.Image)})
		if err != nil || len(decision.Steps) > 0 {
			req.Agents = append(req.Agents, e.Spec.Name)
			req.Pull = req.Pull || err != nil // the run tries again, and reports the failure
		}
	}
	if req.Agents == nil || ctx.Err() != nil {
		return
	}
	if _, err := s.fleet.Restart(system, req); err != nil {
		p.log.Warn().Err(err).Msg("the scheduled upgrade was refused")
		p.audit.Record(api.Entry{
			Actor: api.System, Action: string(api.KindFleetRestart), Outcome: api.Refused,
			Details: api.Details{Code: string(api.CodeOf(err)), Upgrade: true},
		})
	}
}
