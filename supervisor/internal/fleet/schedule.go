package fleet

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/tasks/cron"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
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
	if s.times, err = cron.Parse("--upgrade-schedule", expression); err != nil {
		return nil, err
	}
	fleet.scheduled = true
	s.due.Store(new(s.times.Next(time.Now()).UTC()))
	return s, nil
}

// Next returns the next time, or nil.
func (s *Schedule) Next() *time.Time { return s.due.Load() }

// Pulling returns the pull that the schedule is waiting for, or nil.
func (s *Schedule) Pulling() *api.Pull { return s.pulling.Load() }

// Start begins to keep to the schedule.
func (s *Schedule) Start() {
	if s.times == nil {
		return
	}
	s.fleet.Tasks.Loop(0, func(ctx context.Context, next *tasks.Next) {
		if !time.Now().Before(*s.Next()) {
			s.keepTime(ctx)
		}
		// A timer stands still while a laptop sleeps, so the wall clock is asked every minute.
		next.In(min(time.Until(*s.Next()), time.Minute))
	})
}

func (s *Schedule) keepTime(ctx context.Context) {
	defer func() { s.due.Store(new(s.times.Next(time.Now()).UTC())) }()
	s.upgrade(ctx)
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
	req := Request{Picks: picks, Blocked: map[string]api.Row{}}
	req.Ask = plan.Ask{Verb: plan.DoUpgrade, Scheduled: true, RunOptions: api.RunOptions{KeepGoing: true}}
	images := f.Path.NewImages(nil, change.ImageOptions{Refresh: true, Unattended: true})
	agents, targets := s.pull(ctx, req, images)
	if ctx.Err() != nil {
		return
	}
	causes, outcomes := map[string]string{}, map[string]api.Outcome{}
	units, held := plan.Run(agents, req.Ask, targets), map[string]string{}
	for _, unit := range units {
		why := unit.HoldsBack(f.Roster.Get)
		for _, m := range unit.Members {
			held[m.Agent] = why
		}
	}
	for m := range plan.Members(units) {
		row, cause := f.foresee(m, targets[m.Agent].Err, plan.GraphOf(agents, nil), outcomes)
		if why := held[m.Agent]; why != "" && plan.Starts(row.Outcome) {
			row, cause = api.Row{Change: api.Change{Outcome: api.Skipped, Reason: api.Grouped}}, why
			row.Error = api.Errorf(api.Invalid, "%s was left as it is, with the rest of its group: %s", m.Agent, why)
		}
		causes[m.Agent], outcomes[m.Agent] = cause, row.Outcome
		switch {
		case m.Why != plan.Asked:
		case cause == "" && plan.Starts(row.Outcome):
			req.Agents = append(req.Agents, m.Agent)
		case cause != "" && cause != f.factsOf(m.Agent).Reported:
			req.Agents, req.Blocked[m.Agent] = append(req.Agents, m.Agent), row
		}
	}
	// A database that is kept from a major version is reported when nothing else changes, so that it holds back no other.
	quiet := len(req.Agents) == len(req.Blocked)
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		why, reported := images.HeldBack(name), f.factsOf(name).Reported
		if why == "" || causes[name] != "" || !quiet && why != reported {
			continue
		}
		if causes[name] = why; why != reported {
			req.Agents = append(req.Agents, name)
			req.Blocked[name] = api.Row{Change: api.Change{Outcome: api.Skipped, Reason: api.SkipMajor, Notes: []string{why}}}
		}
	}
	if req.Agents != nil && !s.submit(req) {
		return
	}
	for name := range targets {
		f.editFacts(name, func(known *facts) { known.Reported = causes[name] })
	}
}

// pull gets the images of the agents that the schedule takes, and returns the fleet as it then is.
func (s *Schedule) pull(ctx context.Context, req Request, images *change.Images) ([]roster.Entry, map[string]plan.Target) {
	f, targets := s.fleet, map[string]plan.Target{}
	images.UsePicks(req.Picks)
	defer s.pulling.Store(nil)
	for _, e := range plan.Concerned(f.Roster.All(), req.Ask) {
		s.pulling.Store(&api.Pull{Image: e.Spec.Image, Since: time.Now().UTC()})
		targets[e.Spec.Name] = f.target(ctx, images, e)
	}
	return f.Roster.All(), targets
}

// wordsWithDigits matches the words that differ between two tries of a pull: addresses, ports, times and request IDs.
var wordsWithDigits = regexp.MustCompile(`\S*\d\S*`)

// foresee returns a member's row in the run. cause is what blocks it, if anything does, in words that stay the same
// from night to night.
func (f *Fleet) foresee(m plan.Member, noImage error, graph plan.Graph, earlier map[string]api.Outcome) (_ api.Row, cause string) {
	e, known := f.Roster.Get(m.Agent)
	if !known {
		return api.Row{}, ""
	}
	if noImage != nil {
		return api.Row{Change: api.Change{Outcome: api.Failed}, Error: ops.ErrorOf(noImage)}, e.Spec.Image + ": " + wordsWithDigits.ReplaceAllString(noImage.Error(), "")
	}
	e, decision, need := plan.Foresee(e, m.Request, earlier, f.Roster.Get)
	if name := graph.FailedDependency(m.Agent, earlier); name != "" && len(decision.Steps) > 0 {
		need = &plan.Need{Agent: name, Why: "could not get its image"}
	}
	row := api.Row{Change: api.Change{Outcome: decision.Outcome, Reason: decision.Reason}}
	if need != nil {
		result, err := plan.HeldBack(e, *need)
		return api.Row{Change: result, Error: ops.ErrorOf(err)}, need.Agent + " " + need.Why
	}
	if decision.Reason == api.SkipPaused {
		row.Notes, cause = []string{scheduleNotes[api.SkipPaused]}, string(api.SkipPaused)
	}
	return row, cause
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
