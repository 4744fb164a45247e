package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/tasks"
)

// Schedule upgrades the agents that have `auto_upgrade`, at set times.
type Schedule struct {
	fleet   *Fleet
	times   cron.Schedule // nil for never
	due     atomic.Pointer[time.Time]
	pulling atomic.Pointer[api.Pull]
}

// NewSchedule parses a cron expression. An empty one means never.
func NewSchedule(fleet *Fleet, expression string) (*Schedule, error) {
	s := &Schedule{fleet: fleet}
	if expression == "" {
		return s, nil
	}
	var err error
	if s.times, err = parseCron(expression); err != nil {
		return nil, err
	}
	s.due.Store(new(s.times.Next(time.Now()).UTC()))
	return s, nil
}

// Next returns the next time, or nil.
func (s *Schedule) Next() *time.Time { return s.due.Load() }

// Pulling returns the pull that the schedule is waiting for, or nil.
func (s *Schedule) Pulling() *api.Pull { return s.pulling.Load() }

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

// upgrade looks ahead before it submits a run, so that nothing is recorded when there is nothing to do and nothing new
// to report. Nobody is there to start it again, so the run keeps going after a failure.
func (s *Schedule) upgrade(ctx context.Context) {
	f := s.fleet
	picks, err := s.pickReleases(ctx)
	if err != nil && ctx.Err() == nil {
		f.Log.Error().Err(err).Msg("the scheduled upgrade cannot read which releases it has seen")
	}
	if picks == nil {
		return
	}
	candidates := s.lookAhead(ctx, picks)
	if ctx.Err() != nil {
		return
	}
	req := Request{Verb: plan.DoUpgrade, Scheduled: true, Picks: picks, RunOptions: api.RunOptions{KeepGoing: true}, Blocked: map[string]api.Row{}}
	for _, p := range candidates {
		switch name := p.entry.Spec.Name; {
		case p.willUpgrade():
			req.Agents = append(req.Agents, name)
		case p.cause != "" && p.cause != f.factsOf(name).Reported:
			req.Agents, req.Blocked[name] = append(req.Agents, name), p.row
		}
	}
	if req.Agents != nil && !s.submit(req) {
		return
	}
	for _, p := range candidates {
		f.editFacts(p.entry.Spec.Name, func(known *facts) { known.Reported = p.cause })
	}
}

func (s *Schedule) submit(req Request) (admitted bool) {
	f := s.fleet
	_, err := f.Submit(ops.System, req, nil, nil)
	if err != nil {
		f.Log.Warn().Err(err).Msg("the scheduled upgrade was refused")
		f.Audit.Record(api.Entry{
			Actor: api.System, Action: string(api.KindFleetRestart), Outcome: api.Refused,
			Details: api.Details{Code: string(api.CodeOf(err)), Upgrade: true},
		})
	}
	return err == nil
}
