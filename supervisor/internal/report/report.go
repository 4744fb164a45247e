// Package report tells what has happened to the fleet since some time. It stores nothing and changes nothing: it reads
// the audit log, the operations' results, and what the gateways and registries say.
package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/releases"
)

// patience is how long a report waits for each of the engine, the gateways and the registries.
const patience = 15 * time.Second

// Reporter makes reports.
type Reporter struct {
	core.Core
	Outputs  history.Outputs
	Gateways *models.Gateways
	Releases *releases.Finder
	Agents   func() []api.Agent
	Backups  func() api.BackupStatus
	Started  time.Time // when this process did
}

// draft is a report that is being made.
type draft struct {
	*Reporter
	api.Report
	caller     api.Caller
	byAgent    map[string]*api.AgentReport
	operations map[string]api.Operation // those that have been read
}

func (r *Reporter) newDraft(c api.Caller) *draft {
	return &draft{Reporter: r, caller: c, byAgent: map[string]*api.AgentReport{}, operations: map[string]api.Operation{}}
}

// Report returns what the caller may know of the time since q.Since. Only an operator gets agents' output.
func (r *Reporter) Report(ctx context.Context, c api.Caller, q api.ReportQuery) (api.Report, error) {
	d, now := r.newDraft(c), time.Now().UTC()
	d.Report = api.Report{
		Since: cmp.Or(q.Since, now.Add(-api.ReportWindow)).UTC(), Until: now, Backup: r.Backups(),
		Agents: []api.AgentReport{}, Host: []api.Event{}, Unknown: []string{},
	}
	if d.Since.After(now) {
		return api.Report{}, api.Invalidf("since", "%s has not come yet; write how far to go back, such as 24h", d.Since.Format(time.RFC3339))
	}
	agents := r.Agents()
	entries, err := d.entries()
	if err != nil {
		return api.Report{}, err
	}
	d.addHost(entries)
	d.addHistory(ctx, entries)
	for _, agent := range agents {
		d.addPresent(agent)
	}
	d.addTokens(ctx, agents)
	d.addReleases(ctx, agents, q.Cached)
	d.finish(agents)
	return d.Report, context.Cause(ctx)
}

func (d *draft) of(agent string) *api.AgentReport {
	if d.byAgent[agent] == nil {
		d.byAgent[agent] = &api.AgentReport{Agent: agent}
	}
	return d.byAgent[agent]
}

func (d *draft) add(agent string, event api.Event) {
	d.of(agent).Events = append(d.of(agent).Events, event)
}

func (d *draft) doesNotKnow(format string, args ...any) {
	d.Unknown = append(d.Unknown, fmt.Sprintf(format, args...))
}

func (d *draft) finish(agents []api.Agent) {
	for _, agent := range agents {
		if part := d.byAgent[agent.Name]; part != nil {
			part.State, part.Version = agent.State, agent.Version
		} else {
			d.Quiet++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.byAgent)) {
		d.Report.Agents = append(d.Report.Agents, inOneLine(*d.byAgent[name]))
	}
	slices.SortStableFunc(d.Report.Agents, func(a, b api.AgentReport) int { return cmp.Compare(rankOf(a), rankOf(b)) })
	d.Summary, d.BackupAge = d.summary(len(agents)), "none with data; `drover backup --data FILE` takes one"
	if last := d.Backup.LastWhole; last != nil {
		d.BackupAge = age(d.Until.Sub(*last)) + " ago"
	}
}

// rank is how much an agent's part matters.
type rank int

const (
	inTrouble rank = iota
	hadFailure
	changed
	routine // it has only spent tokens, or has a release waiting
)

func rankOf(part api.AgentReport) rank {
	switch {
	case part.Trouble:
		return inTrouble
	case slices.ContainsFunc(part.Events, func(e api.Event) bool { return e.Bad }):
		return hadFailure
	case slices.ContainsFunc(part.Events, func(e api.Event) bool { return e.At != nil }):
		return changed
	}
	return routine
}

func (d *draft) summary(agents int) string {
	var counts [routine + 1]int
	for _, part := range d.Report.Agents {
		counts[rankOf(part)]++
	}
	var said []string
	switch {
	case !d.Roster.Status().OK:
		said = append(said, "Docker cannot be reached")
	case d.Halt.Active():
		said = append(said, "the fleet is halted")
	case slices.ContainsFunc(d.Host, func(e api.Event) bool { return e.Bad }):
		said = append(said, "there was trouble on the host")
	}
	noun := true // only the first count says of what
	say := func(n int, one, many string) {
		if n == 0 {
			return
		}
		who := fmt.Sprint(n)
		if noun {
			who, noun = count(n, "agent", "agents"), false
		}
		if n > 1 {
			one = many
		}
		said = append(said, who+" "+one)
	}
	say(counts[inTrouble], "needs you", "need you")
	say(counts[hadFailure], "had a problem", "had problems")
	say(counts[changed], "changed", "changed")
	switch rest := counts[routine] + d.Quiet; {
	case said == nil && agents == 0:
		return "there are no agents"
	case said == nil:
		return "all quiet: drover saw no change and no failure in " + count(agents, "agent", "agents")
	case d.Roster.Status().OK:
		say(rest, "was quiet", "were quiet")
	}
	return strings.Join(said, ", ")
}
