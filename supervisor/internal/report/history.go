package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/internal/api"
)

// mostEvents is how many are told of one agent's past. Failures are the last to be left out.
const mostEvents = 6

// actions are those of the audit entries that a report is made from. Messages and locks, which are most of a busy
// fleet's log, are not read at all.
var actions = []string{
	string(api.KindStart), string(api.KindStop), string(api.KindRestart), string(api.KindRollback), string(api.KindPut),
	string(api.KindDelete), string(api.KindHeal), string(api.KindProbation), string(api.KindRollover), string(api.KindRotate),
	string(api.KindCheckpoint), string(api.KindRestore), string(api.KindApply), string(api.KindFleetRestart),
	string(api.KindHalt), string(api.KindResume),
	api.ActionFleetAgent, api.ActionDependency, api.ActionProbation, api.ActionCrash, api.ActionFollow, api.ActionComplete,
	api.ActionAttention, api.ActionEngine, api.ActionStore, api.ActionBackup, api.ActionRestore, api.ActionNotify,
}

// entries returns the report's audit entries, oldest first.
func (d *draft) entries() (all []api.Entry, _ error) {
	for _, action := range actions {
		for q := (api.AuditQuery{Action: action, Since: d.Since, Limit: api.MaxPage}); ; {
			page, err := d.Audit.List(q)
			if err != nil {
				return nil, err
			}
			if all = append(all, page.Items...); page.Next == "" {
				break
			}
			q.After = all[len(all)-1].Seq
		}
	}
	slices.SortFunc(all, func(a, b api.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	oldest, err := d.Audit.List(api.AuditQuery{Limit: 1})
	if kept := oldest.Items; len(kept) > 0 && kept[0].Seq > 1 && kept[0].Time.After(d.Since) {
		d.doesNotKnow("the audit log goes back only %s; --keep-audit sets how much of it is kept", age(d.Until.Sub(kept[0].Time)))
	}
	return all, err
}

func (d *draft) addHistory(ctx context.Context, entries []api.Entry) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	byAgent, ofHalts := map[string][]api.Entry{}, map[string]bool{}
	for _, e := range slices.Backward(entries) { // a run's own entry comes after those of its agents
		switch {
		case e.Action == string(api.KindHalt), e.Action == string(api.KindResume):
			ofHalts[e.Operation] = true
		case e.Agent == "", e.Outcome == api.Refused, e.Details.DryRun:
		case e.Action == api.ActionFleetAgent && ofHalts[e.Operation] && e.Details.Code == "": // told once, for the host
		default:
			byAgent[e.Agent] = append(byAgent[e.Agent], e)
		}
	}
	for _, agent := range slices.Sorted(maps.Keys(byAgent)) {
		slices.Reverse(byAgent[agent])
		for _, event := range d.past(ctx, byAgent[agent]) {
			d.add(agent, event)
		}
	}
}

// past returns the events in one agent's entries.
func (d *draft) past(ctx context.Context, entries []api.Entry) (events []api.Event) {
	var crashes int64
	var lastCrash api.Entry
	var onProbation string // the operation whose release has last failed that
	for _, e := range entries {
		if e.Action == api.ActionCrash {
			crashes, lastCrash = crashes+1+int64(e.Details.Dropped), e
			continue
		}
		event, told := d.eventOf(e)
		if e.Action == api.ActionProbation && told { // the upgrade was no success after all
			onProbation = e.Operation
			events = slices.DeleteFunc(events, func(upgrade api.Event) bool { return upgrade.Operation == e.Operation && !upgrade.Bad })
		}
		if told && (crashes == 0 || event.Bad || e.Action != string(api.KindHeal) || e.Details.Reason != api.Down) {
			if event.Bad && event.Kind == api.EventChange {
				event.Printed = d.printed(ctx, e)
			}
			if last := len(events) - 1; e.Action == string(api.KindProbation) && event.Bad && event.Outcome == api.Recreated && last >= 0 && events[last].Operation == onProbation {
				event.Printed, events = cmp.Or(event.Printed, events[last].Printed), events[:last] // the rollback tells of both
			}
			events = fold(events, event)
		}
	}
	if events = counted(events); crashes > 0 {
		event := crashEvent(lastCrash, crashes)
		// A failed probation has told what the release printed as it crashed.
		if line := d.printed(ctx, lastCrash); !slices.ContainsFunc(events, func(other api.Event) bool { return other.Printed == line }) {
			event.Printed = line
		}
		events = append(events, event)
		slices.SortStableFunc(events, func(a, b api.Event) int { return a.At.Compare(*b.At) })
	}
	surplus := len(events) - mostEvents
	if surplus <= 1 {
		return events
	}
	for range surplus { // the latest stays, since it tells how things were left
		i := max(0, slices.IndexFunc(events[:len(events)-1], func(e api.Event) bool { return !e.Bad }))
		events = slices.Delete(events, i, i+1)
	}
	return append(events, api.Event{Kind: api.EventChange, Count: int64(surplus), Text: fmt.Sprintf("%d more events are in `drover audit --agent %s`", surplus, entries[0].Agent)})
}

// fold appends an event, in place of an earlier one that says the same.
func fold(events []api.Event, event api.Event) []api.Event {
	if i := slices.IndexFunc(events, func(earlier api.Event) bool { return earlier.Text == event.Text }); i >= 0 {
		event.Count += events[i].Count
		events = slices.Delete(events, i, i+1)
	}
	return append(events, event)
}

// counted has each event that was folded say so.
func counted(events []api.Event) []api.Event {
	for i, event := range events {
		if event.Count > 1 {
			events[i].Text += fmt.Sprintf(" (%d times)", event.Count)
		}
	}
	return events
}

func crashEvent(last api.Entry, times int64) api.Event {
	how := "crashed"
	switch code := last.Details.ExitCode; {
	case last.Details.OOM:
		how = "ran out of memory"
	case last.Outcome == api.Killed:
		how = "was killed"
	case code != nil && last.Outcome == api.Exited:
		how = fmt.Sprintf("exited %d", *code)
	case code != nil:
		how = fmt.Sprintf("crashed with exit code %d", *code)
	}
	if last.Details.Message != "" {
		how += " " + last.Details.Message
	}
	if times > 1 {
		how = fmt.Sprintf("went down %d times; the last time it %s", times, how)
	}
	if last.Details.Code == api.StaysDown {
		how += ", and its restart policy left it down"
	}
	return api.Event{Kind: api.EventCrash, At: &last.Time, Text: how, Bad: true, Count: times}
}
