package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
)

// because words the reasons for which drover restarts an agent, or leaves it as it is. Other skips are what a person has asked for.
var because = map[api.Reason]string{
	api.Down:        "it was down",
	api.Missing:     "its container was gone",
	api.Unhealthy:   "it was unhealthy",
	api.MaxBusy:     "it was busy for longer than its max_busy",
	api.MaxMemory:   "it used more than its max_memory",
	api.ProbeFailed: "its probe kept failing",
	api.LostNetwork: "it had lost its network",
	api.Rotated:     "its gateway URLs changed",
	api.Dependency:  "of a service that it depends on",
	api.Grouped:     "of its group",

	api.SkipBusy:     "it stayed busy",
	api.SkipHeld:     "it was held",
	api.SkipPaused:   "it was paused",
	api.SkipRejected: "that release had failed before",
	api.SkipMajor:    "the release is a new major version of its database",
}

// eventOf words an entry about an agent, if it is worth telling.
func (d *draft) eventOf(e api.Entry) (_ api.Event, told bool) {
	event := api.Event{
		Kind: api.EventChange, At: &e.Time, Count: 1 + int64(e.Details.Dropped), From: e.Details.From, To: e.Details.To, Operation: e.Operation,
	}
	switch outcome := api.Outcome(e.Outcome); {
	case e.Action == api.ActionAttention:
		if e.Outcome == api.Raised && !slices.Contains(toldByEvents, e.Details.Code) {
			event.Kind, event.Text, event.Bad = api.EventAttention, neededAttention(e.Details.Code), true
		}
	case e.Action == api.ActionProbation:
		if outcome == api.Failed {
			event.Text, event.Outcome, event.Bad = api.Versions(event.From, event.To)+" passed its gate, but then "+opening(e.Details.Message), outcome, true
		}
	case e.Action == api.ActionComplete:
		event.Text = "ran to its end"
	case e.Action == api.ActionFollow:
		event.Text, event.Outcome = "was "+e.Outcome+" with docker itself", outcome
	case outcome == api.Failed, outcome == api.RolledBack, e.Action == string(api.KindProbation) && d.row(e).Account != nil:
		event.Text, event.Outcome, event.Bad = d.failure(e), outcome, true
	case outcome == api.Skipped:
		if why := because[e.Details.Reason]; why != "" {
			event.Text, event.Outcome, event.Bad = "was left as it was, because "+why, outcome, true
		}
		if failure := d.row(e).Error; failure != nil && e.Details.Reason == api.Grouped {
			event.Text = opening(strings.TrimPrefix(failure.Message, e.Agent+" "))
		}
	case e.Action == string(api.KindRestore):
		if restored := d.row(e).Restored; restored != nil && !restored.DryRun {
			event.Text, event.Outcome = "its data was restored to the checkpoint "+restored.Checkpoint+by(e), outcome
			if e.Actor == api.System && e.Details.To != "" { // a second try
				event.Text = "is up again on " + e.Details.To + ", after drover rewound its data to the checkpoint " + restored.Checkpoint
			}
		}
	default:
		event.Text, event.Outcome = d.success(e), outcome
		event.Bad = e.Action == string(api.KindHeal) && e.Details.Reason != api.Down && because[e.Details.Reason] != ""
	}
	return event, event.Text != ""
}

func by(e api.Entry) string {
	if e.Actor == api.System {
		return ""
	}
	return " by " + e.Actor
}

func (d *draft) success(e api.Entry) string {
	from, to, reason := e.Details.From, e.Details.To, e.Details.Reason
	var text string
	switch outcome := api.Outcome(e.Outcome); {
	case outcome == api.Recreated && reason == api.Rollback:
		return "was rolled back" + by(e) + ": " + cmp.Or(api.Versions(from, to), "to its previous revision") + d.dataWords(e)
	case outcome == api.Recreated && from != "" && from != to:
		return api.Versions(from, to) + " was installed" + by(e)
	case outcome == api.Recreated && reason == api.ConfigDrift && len(e.Details.Changed) > 0:
		return "its " + some(e.Details.Changed) + " changed, in an update" + by(e)
	case slices.Contains([]api.Outcome{api.Created, api.Started, api.Stopped, api.Restarted, api.Recreated, api.Removed, api.RolledOver}, outcome):
		text = "was " + words(outcome) + by(e)
	default:
		return ""
	}
	if why := because[reason]; why != "" && (e.Actor == api.System || reason != api.Down && reason != api.Missing) {
		text += ", because " + why
	}
	if reason == api.Grouped {
		text += d.dataWords(e)
	}
	return text
}

// failure uses the words of the operation's result, for as long as that is kept.
func (d *draft) failure(e api.Entry) string {
	row := d.row(e)
	if a := row.Account; a != nil {
		return strings.TrimSpace(strings.TrimPrefix(a.State, e.Agent+" ") + " " + cmp.Or(api.Sentences(a.Data)...))
	}
	what := cmp.Or(api.Versions(e.Details.From, e.Details.To), d.kindWords(e))
	if e.Details.Code == string(api.Halted) {
		return what + " was cut off by the halt" + d.dataWords(e)
	}
	text := what + " failed: "
	switch {
	case row.Error != nil:
		text += opening(row.Error.Message)
	case e.Details.ExitCode != nil && e.Details.Code == string(api.GateFailed):
		text += fmt.Sprintf("it exited %d", *e.Details.ExitCode)
	default:
		text += cmp.Or(words(e.Details.Code), "its cause is no longer kept")
	}
	if api.Outcome(e.Outcome) == api.RolledBack {
		text += "; it was taken back to " + cmp.Or(e.Details.From, "its previous container")
	}
	return text + d.dataWords(e)
}

func (d *draft) kindWords(e api.Entry) string {
	switch kind := cmp.Or(d.operation(e.Operation).Kind, api.Kind(e.Action)); kind {
	case api.KindFleetRestart, api.KindApply, api.KindPut, api.ActionFleetAgent, api.ActionDependency:
		return "a change" + by(e)
	case api.KindHeal:
		return "a repair"
	case api.KindProbation:
		return "its rollback"
	default:
		return "a " + words(kind) + by(e)
	}
}

func (d *draft) dataWords(e api.Entry) string {
	if restored := d.row(e).Restored; restored != nil {
		return "; its data " + restored.Words(e.Agent, "")
	}
	return ""
}

// operation returns an operation as the caller may see it. One that is no longer kept is empty.
func (d *draft) operation(id string) api.Operation {
	if _, read := d.operations[id]; !read && id != "" {
		record, _, err := d.Runner.Get(id)
		if err != nil {
			d.doesNotKnow("the operation %s cannot be read", id)
		}
		d.operations[id] = record.For(d.caller)
	}
	return d.operations[id]
}

func rowsOf(op api.Operation) []api.Row {
	if op.Result.Run != nil {
		return op.Result.Agents
	}
	return append([]api.Row{{Agent: op.Agent, Change: op.Result.Change, Error: op.Error}}, op.Result.Mates...)
}

// row returns the agent's result in an entry's operation.
func (d *draft) row(e api.Entry) api.Row {
	for _, row := range rowsOf(d.operation(e.Operation)) {
		if row.Agent == e.Agent {
			return row
		}
	}
	return api.Row{}
}
