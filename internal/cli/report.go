package cli

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/terminal"
)

// reporter prints what an operation did.
type reporter struct {
	*app
	op api.Operation
	// cause prints why an agent in a run failed: on standard error while a command follows the run, and on
	// standard output for a past run or a plan.
	cause func(format string, args ...any)
}

// report prints the result, except for the first shown rows of a run. For the operation's own error, see failure.
func (r reporter) report(shown int) {
	switch op, result := r.op, r.op.Result; {
	case result.Run != nil:
		r.reportRun(shown)
	case op.Kind == api.KindMessage && result.Exchange != nil:
		r.reportReply(op)
	case op.Kind == api.KindRestore && isDryRun(op):
		printRestorePlan(r.printf, op, "would")
		r.printf("Dry run: nothing was changed.")
	case result.Group != "":
		if r.printGroup(rowsOf(op)); isDryRun(op) {
			r.printf("Dry run: nothing was changed.")
		}
	case isDryRun(op):
		r.printRow(api.Row{Agent: op.Agent, Change: result.Change})
		r.printf("Dry run: nothing was changed.")
	case result.Outcome == api.Failed && op.Error != nil && reflect.DeepEqual(result.Change, api.Change{Outcome: api.Failed, Reason: result.Reason}):
		// the row would only repeat the error
	case result.Outcome != "":
		r.printRow(api.Row{Agent: op.Agent, Change: result.Change})
	case op.State == api.OpSucceeded:
		r.printf("%s: done", title(op))
	}
	if r.op.Degraded {
		r.warn("drover could not write its store, so this is recorded only in memory for now; see `drover status`")
	}
}

func (r reporter) reportRun(shown int) {
	op, run := r.op, r.op.Result.Run
	r.printRows(run.Agents[min(shown, len(run.Agents)):])
	for _, row := range run.Remaining {
		if op.State.Final() && len(row.Notes) > 0 {
			r.printf("%s: %s", row.Agent, terminal.OneLine(strings.Join(row.Notes, "; ")))
		} else if op.State.Final() {
			r.printf("%s: not reached", row.Agent)
		} else {
			r.printf("%s: %s", row.Agent, terminal.OneLine(cmp.Or(row.Progress, "not begun")))
		}
	}
	for _, note := range op.Result.Notes {
		r.printf("note: %s", terminal.OneLine(note))
	}
	switch {
	case op.State != api.OpSucceeded:
	case run.DryRun:
		r.printf("Dry run: nothing was changed.")
	case run.Total == 0 && run.Upgrade:
		r.printf("Nothing to upgrade: every agent runs its current image and spec.")
	default:
		r.printf("Done: %s, %s.", title(op), countsInWords(op.Result))
	}
}

var planned = map[api.Outcome]string{
	api.Created: "would be created", api.Started: "would be started", api.Stopped: "would be stopped",
	api.Restarted: "would be restarted", api.Recreated: "would be replaced", api.Removed: "would be removed",
	api.Skipped: "would be skipped", api.Failed: "would fail", updated: "its settings would be updated, and its container left as it is",
}

var skipHints = map[api.Reason]string{
	api.SkipBusy:     "it was still working after its drain_timeout; try later, or use --force",
	api.SkipRejected: "that revision failed before; mend the image or the spec, or use --retry",
	api.SkipHeld:     "it is under a maintenance hold; see `drover lock ls`",
}

// printRow prints what happened to one agent or, in a dry run, what would.
func (r reporter) printRow(row api.Row) {
	cause, changed := r.cause, "Changed"
	switch {
	case row.Account != nil:
		r.printAccount(row)
		return
	case isDryRun(r.op):
		shown := shownOutcome(row.Change)
		if shown == api.Planned {
			shown = api.Recreated
		}
		row.Outcome, row.State, cause, changed = cmp.Or(api.Outcome(planned[shown]), shown), "", r.printf, "Would change"
	case row.Outcome == api.RolledBack:
		changed = "Tried to change"
	}
	r.printf("%s", terminal.OneLine(stateFirst(row)))
	if len(row.Changed) > 0 {
		r.printf("    %s: %s", changed, terminal.OneLine(strings.Join(row.Changed, ", ")))
	}
	if row.Tested != "" {
		r.printf("    Tested: it %s.", terminal.OneLine(row.Tested))
	}
	for _, note := range slices.DeleteFunc(slices.Concat(dataLines(row), row.Notes), isKeptNote) {
		if r.op.Error == nil || r.op.Result.Run != nil || !strings.Contains(r.op.Error.Message, note) {
			r.printf("    %s", terminal.OneLine(note))
		}
	}
	if row.Error != nil && row.Error.Message != "" {
		if same := strings.ReplaceAll(row.Error.Message, " "+row.Agent+" ", " "); row.Reason != api.SkipRejected || same != r.lastRejection {
			cause("    %s", terminal.OneLine(row.Error.Message))
			r.lastRejection = same
		}
	} else if hint := skipHints[row.Reason]; hint != "" && row.Error == nil && (r.op.Result.Run != nil || r.op.Error == nil) { // a lone operation's error says as much
		r.printf("    %s", hint)
	}
	r.printLogs(row.Logs)
	if row.UndoneBy != "" {
		r.printf("    This was undone later: see `drover ops %s`.", row.UndoneBy)
	}
}

// stateFirst says how a change left its agent, if that was seen, and then what it did.
func stateFirst(row api.Row) string {
	switch {
	case row.State == "":
	case row.State == api.StateStopped && row.Outcome == api.Stopped:
		return row.Standing()
	case row.Outcome == api.Failed:
		row.Outcome = "its change failed"
	case row.Outcome == api.Recreated && row.State == api.StateRunning && row.To == row.Version && row.From != "" && row.From != row.To:
		was := row.From
		row.From, row.To = "", ""
		return row.Standing() + ": " + outcome(row.Change) + ", was on " + was
	}
	return row.Standing() + ": " + outcome(row.Change)
}

// printAccount tells of a release that failed: the state, what the agent printed, the data, and what comes next.
func (r reporter) printAccount(row api.Row) {
	r.printf("%s", terminal.OneLine(row.Account.State))
	r.printLogs(row.Logs)
	if keys := slices.DeleteFunc(slices.Clone(row.Changed), func(key string) bool { return key == "image" }); len(keys) > 0 && row.Outcome == api.RolledBack {
		r.printf("    Tried to change: %s", terminal.OneLine(strings.Join(row.Changed, ", ")))
	}
	r.printSentences("    ", row.Account.Data)
	notes := row.Notes
	if row.Restored != nil {
		notes = slices.Concat(row.Restored.Notes, notes)
	}
	for _, note := range notes {
		r.printf("    %s", terminal.OneLine(note))
	}
	r.printSentences("    ", row.Account.Next)
	if row.Error != nil && row.Error.Message != row.Account.String() { // something else has gone wrong too
		r.cause("    %s", terminal.OneLine(strings.TrimLeft(strings.Replace(row.Error.Message, row.Account.String(), "", 1), "; ")))
	}
}

func (a *app) printSentences(indent, message string) {
	for _, sentence := range api.Sentences(message) {
		a.printf("%s%s", indent, terminal.OneLine(sentence))
	}
}

func (a *app) printLogs(logs string) {
	for line := range strings.Lines(logs) {
		a.printf("    | %s", strings.TrimRight(line, "\r\n"))
	}
}

// Outcomes that the API reports only as unchanged or removed.
const (
	updated   api.Outcome = "settings updated, container left as it is"
	forgotten api.Outcome = "forgotten, container left as it is"
)

// keptNote begins the note by which a delete says that it keeps the container.
const keptNote = "drover only forgets it"

func shownOutcome(change api.Change) api.Outcome {
	switch {
	case change.Outcome == api.Unchanged && len(change.Changed) > 0:
		return updated
	case change.Outcome == api.Removed && slices.ContainsFunc(change.Notes, isKeptNote):
		return forgotten
	}
	return change.Outcome
}

func isKeptNote(note string) bool { return strings.HasPrefix(note, keptNote) }

func outcome(change api.Change) string {
	text := words(shownOutcome(change))
	if change.Outcome == api.Saved {
		text += " as the checkpoint " + change.Checkpoint
	}
	if change.Reason == api.Down || change.Reason == api.Unhealthy {
		text += " (was " + words(change.Reason) + ")"
	} else if change.Reason != "" {
		text += " (" + reasonWords(change.Reason) + ")"
	}
	if change.ExitCode != nil && change.Outcome != api.Delivered {
		text += fmt.Sprintf(", exit code %d", *change.ExitCode)
	}
	switch moved := terminal.OneLine(api.Versions(change.From, change.To)); {
	case moved == "":
	case change.Outcome == api.RolledBack:
		text += ", tried " + moved
	case change.From != "" && change.To != "" && change.From != change.To:
		text += ", " + moved
	case change.Version == "":
		text += ", version " + moved
	}
	return text
}

var reasons = map[api.Reason]string{
	api.NewRelease:  "a new release",
	api.Rotated:     "its gateway URLs were rotated",
	api.Grouped:     "with its group",
	api.LostNetwork: "it had lost its network",
	api.MaxBusy:     "busy for longer than max_busy",
	api.MaxMemory:   "above max_memory",
	api.ProbeFailed: "its probe failed twice",
}

func reasonWords(reason api.Reason) string { return cmp.Or(reasons[reason], words(reason)) }

func (a *app) reportReply(op api.Operation) {
	exchange := op.Result.Exchange
	a.printVerbatim(string(exchange.Exact()))
	if op.State != api.OpSucceeded && exchange.Stderr != "" {
		a.notef("%s", strings.TrimRight(exchange.Stderr, "\n"))
	}
	if exchange.ReplyCut {
		a.warn("the reply was cut at the limit of 1 MiB")
	}
}
