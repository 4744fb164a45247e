package fleet

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// candidate is what a scheduled upgrade would do to one agent.
type candidate struct {
	entry    roster.Entry
	request  plan.Request
	decision plan.Plan
	row      api.Row // what to report, if it is blocked
	cause    string  // what blocks it, in words that stay the same from night to night
}

func (p *candidate) willUpgrade() bool { return p.cause == "" && len(p.decision.Steps) > 0 }

// wordsWithDigits matches the words that differ between two tries of a pull: addresses, ports, times and request IDs.
var wordsWithDigits = regexp.MustCompile(`\S*\d\S*`)

// lookAhead pulls the images of the agents that the schedule takes, and finds out which of them it can upgrade.
func (s *Schedule) lookAhead(ctx context.Context, picks map[string]plan.Pick) (candidates []*candidate) {
	f := s.fleet
	all := f.Roster.All()
	graph, images := plan.GraphOf(all, nil), f.Path.NewImages(nil, change.ImageOptions{Refresh: true})
	images.UsePicks(picks)
	withoutImage := map[string]string{} // by agent: the first of its dependencies whose pull failed
	for _, e := range all {
		if !e.Spec.Settings.AutoUpgrade || e.Spec.Settings.Pinned || e.Desired != api.StateRunning {
			continue
		}
		s.pulling.Store(&api.Pull{Image: e.Spec.Image, Since: time.Now().UTC()})
		target, err := images.Current(ctx, e)
		s.pulling.Store(nil)
		p := &candidate{entry: e, request: plan.Request{
			Verb: plan.DoUpgrade, Fleet: true, Target: target, Distrusted: f.Roster.Distrusted(target.Image), Awaited: !e.Up() && graph.Awaited(e.Spec.Name),
		}}
		p.decision = plan.Decide(e, p.request)
		candidates = append(candidates, p)
		if err == nil {
			continue
		}
		p.row = api.Row{Change: api.Change{Outcome: api.Failed}, Error: ops.ErrorOf(err)}
		p.cause = e.Spec.Image + ": " + wordsWithDigits.ReplaceAllString(err.Error(), "")
		for _, dependent := range graph.Dependents(e.Spec.Name) {
			if withoutImage[dependent] == "" {
				withoutImage[dependent] = e.Spec.Name
			}
		}
	}
	for _, p := range candidates {
		switch dependency := withoutImage[p.entry.Spec.Name]; {
		case !p.willUpgrade():
		case p.entry.Paused():
			p.row, p.cause = api.Row{Change: skippedAsPaused}, string(api.SkipPaused)
		case dependency != "":
			p.holdBack(plan.Need{Agent: dependency, Why: "could not get its image"})
		}
	}
	for f.holdBackOne(candidates) { // each one that is held back may hold back its dependents
	}
	return candidates
}

// holdBackOne blocks an agent that needs something which the run would not bring about, if there is one.
func (f *Fleet) holdBackOne(candidates []*candidate) (found bool) {
	for _, p := range candidates {
		if !p.willUpgrade() {
			continue
		}
		for _, need := range plan.Needs(p.entry, p.request, p.decision, f.Roster.Get) {
			inRun := slices.ContainsFunc(candidates, func(other *candidate) bool { return other.entry.Spec.Name == need.Agent && other.willUpgrade() })
			if need.CannotBeMet() && !inRun {
				p.holdBack(need)
				return true
			}
		}
	}
	return false
}

func (p *candidate) holdBack(need plan.Need) {
	result, err := plan.HeldBack(p.entry, need)
	p.row, p.cause = api.Row{Change: result, Error: ops.ErrorOf(err)}, need.Agent+" "+need.Why
}

// errPaused ends a scheduled run's change of an agent that a person has paused.
var errPaused = errors.New("the agent is paused")

var skippedAsPaused = api.Change{
	Outcome: api.Skipped, Reason: api.SkipPaused, Notes: []string{"the schedule leaves it alone until `docker unpause`"},
}

func (it *item) sparePaused() error {
	if e, _ := it.run.Roster.Get(it.Agent); it.run.req.Scheduled && e.Paused() {
		return errPaused
	}
	return nil
}

var errOptedOut = errors.New("its auto_upgrade was turned off after this run was scheduled")

// spareOptedOut keeps a scheduled run from upgrading an agent that no longer has auto_upgrade. An agent that only
// restarts with a dependency never needed that setting.
func (it *item) spareOptedOut() error {
	if !it.run.req.Scheduled || it.Verb != plan.DoUpgrade {
		return nil
	}
	if e, known := it.run.Roster.Get(it.Agent); known && !e.Spec.Settings.AutoUpgrade {
		return errOptedOut
	}
	return nil
}

// failedDependency returns a dependency, direct or not, whose own upgrade has failed in this run.
func (it *item) failedDependency() string {
	var graph plan.Graph
	for _, row := range it.Op.Record().Result.Agents {
		if row.Outcome != api.Failed && row.Outcome != api.RolledBack {
			continue
		}
		if graph == nil {
			graph = plan.GraphOf(it.run.Roster.All(), nil)
		}
		if slices.Contains(graph.Dependents(row.Agent), it.Agent) {
			return row.Agent
		}
	}
	return ""
}
