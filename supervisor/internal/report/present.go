package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/api"
)

// toldByEvents are the attentions whose causes have audit entries of their own.
var toldByEvents = []string{api.AttentionRolledBack, api.AttentionCrashLoop}

// addPresent tells of an agent that is in trouble now, however long ago that began.
func (d *draft) addPresent(agent api.Agent) {
	unwell := slices.Contains([]api.State{api.StateFailed, api.StateCrashLoop, api.StateUnhealthy}, agent.State)
	if !unwell && agent.Attention == nil {
		return
	}
	part := d.of(agent.Name)
	part.Trouble = true
	explained := slices.ContainsFunc(part.Events, func(e api.Event) bool { return e.Bad && e.Kind != api.EventAttention })
	if !explained && agent.Attention == nil {
		d.add(agent.Name, api.Event{Kind: api.EventAttention, Bad: true, Text: "is not well; see `drover show " + agent.Name + "`"})
	}
	for _, need := range agent.Attention.All() {
		if explained && slices.Contains(toldByEvents, need.Code) && !need.Since.Before(d.Since) {
			continue
		}
		part.Events = slices.DeleteFunc(part.Events, func(e api.Event) bool { return strings.HasPrefix(e.Text, neededAttention(need.Code)) })
		d.add(agent.Name, api.Event{
			Kind: api.EventAttention, At: &need.Since, Bad: true, Operation: need.Operation,
			Text: "needs attention (" + words(need.Code) + "): " + opening(need.Message),
		})
	}
	slices.SortStableFunc(part.Events, func(a, b api.Event) int { return cmp.Or(a.At, &d.Until).Compare(*cmp.Or(b.At, &d.Until)) })
}

func neededAttention(code string) string { return "needed attention (" + words(code) + ")" }

func (d *draft) addTokens(ctx context.Context, agents []api.Agent) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var unknown []string
	for _, agent := range agents {
		if agent.Usage == nil {
			continue
		}
		spent, known := d.spent(ctx, agent)
		if !known {
			unknown = append(unknown, agent.Name)
		} else if spent.Requests > 0 {
			amount := fmt.Sprint(spent.Tokens)
			if spent.Tokens >= 10_000 {
				amount = units.CustomSize("%.1f%s", float64(spent.Tokens), 1000, []string{"", "k", "M", "G", "T"})
			}
			if spent.Estimated {
				amount = "about " + amount
			}
			text := fmt.Sprintf("used %s tokens in %s", amount, count(int(spent.Requests), "model call", "model calls"))
			d.add(agent.Name, api.Event{Kind: api.EventTokens, Text: text, Count: spent.Tokens})
		}
	}
	if unknown != nil {
		d.doesNotKnow("the tokens of %s are not known, because the gateway does not answer", some(unknown))
	}
}

// spent counts whole hours of the clock, unless the report is of the last day, which the gateway has counted already.
func (d *draft) spent(ctx context.Context, agent api.Agent) (sum api.Spent, known bool) {
	if !agent.Usage.Current || (d.Until.Sub(d.Since)-24*time.Hour).Abs() < time.Minute {
		return agent.Usage.Day, agent.Usage.Current
	}
	e, exists := d.Roster.Get(agent.Name)
	if !exists {
		return sum, true
	}
	history, err := d.Gateways.History(ctx, e)
	if last := history.Usage.LastCall; last == nil || last.Before(d.Since) {
		return sum, err == nil
	}
	for _, h := range history.Hours {
		if h.Hour.Add(time.Hour).After(d.Since) {
			sum.Requests, sum.Tokens, sum.Estimated = sum.Requests+h.Requests, sum.Tokens+h.Tokens, sum.Estimated || h.Estimated
		}
	}
	return sum, true
}

func (d *draft) addReleases(ctx context.Context, agents []api.Agent, cached bool) {
	var rows []api.Releases
	if !cached {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		rows, _ = d.Releases.List(ctx, api.ReleaseQuery{}) // each agent without an answer is named below
	} else {
		rows, _ = d.Releases.Remembered() // likewise
	}
	byAgent := map[string]api.Releases{}
	for _, row := range rows {
		byAgent[row.Agent] = row
	}
	var unknown []string
	for _, agent := range agents {
		row, answered := byAgent[agent.Name]
		if tags := waiting(row); tags != nil {
			text := "a newer release is waiting: "
			if len(tags) > 1 {
				text = "newer releases are waiting: "
			}
			event := api.Event{Kind: api.EventRelease, Text: text + strings.Join(tags, ", "), From: row.Version, Source: row.Source}
			event.To = cmp.Or(row.Next, cmp.Or(row.Major, row.Minor, row.Patch, row.Moved).Tag)
			d.add(agent.Name, event)
		} else if agent.Drift != nil && *agent.Drift == api.ImageDrift && !agent.Rejected && !agent.Pinned {
			text := "a newer image is on this host, waiting for `drover upgrade`"
			if agent.State == api.StateStopped || agent.State == api.StateCompleted { // an upgrade skips it
				text = "a newer image is on this host, waiting for its next start"
			}
			d.add(agent.Name, api.Event{Kind: api.EventRelease, Text: text, From: agent.Version, Source: row.Source})
		} else if !agent.Gateway && (!answered || row.Error != "" || row.Uncompared != "") {
			unknown = append(unknown, agent.Name)
		}
	}
	if unknown != nil {
		d.doesNotKnow("it is not known whether there is a newer release for %s; `drover outdated` asks", some(unknown))
	}
}

// waiting names the releases that the agent has neither taken nor rejected.
func waiting(row api.Releases) (tags []string) {
	for _, r := range []*api.Release{row.Moved, row.Patch, row.Minor, row.Major} {
		if r == nil || r.Rejected {
			continue
		}
		name := r.Tag
		if r == row.Moved {
			name = "a new image of " + name
		}
		if r.WaitUntil != nil {
			name += " (too new for its min_age)"
		}
		tags = append(tags, name)
	}
	return tags
}
