package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/terminal"
)

// report prints what an operation did, less the first rows of a run if those were shown already.
// It never states a failure's cause, which is failure's part.
func (a *app) report(op api.Operation, shown int) {
	switch result := op.Result; {
	case result.Run != nil:
		a.reportRun(op, shown)
	case op.Kind == api.KindMessage && result.Exchange != nil:
		a.reportReply(op)
	case result.Outcome != "":
		a.printRow(api.Row{Agent: op.Agent, Change: result.Change}, false)
	case op.State == api.OpSucceeded:
		a.printf("%s: done", title(op))
	}
	if op.Degraded {
		a.warn("drover could not write its store, so this is recorded only in memory for now; see `drover status`")
	}
}

func (a *app) reportRun(op api.Operation, shown int) {
	run := op.Result.Run
	for _, row := range run.Agents[min(shown, len(run.Agents)):] {
		a.printRow(row, run.DryRun)
	}
	for _, row := range run.Remaining {
		if op.State.Final() {
			a.printf("%s: not reached", row.Agent)
		} else {
			a.printf("%s: %s", row.Agent, terminal.OneLine(cmp.Or(row.Progress, "not begun")))
		}
	}
	for _, note := range op.Result.Notes {
		a.printf("note: %s", terminal.OneLine(note))
	}
	switch {
	case op.State != api.OpSucceeded:
	case run.DryRun:
		a.printf("Dry run: nothing was changed.")
	case run.Total == 0 && run.Upgrade:
		a.printf("Nothing to upgrade: every agent runs its current image and spec.")
	default:
		a.printf("Done: %s, %s.", title(op), countsInWords(run.Counts))
	}
}

var planned = map[api.Outcome]string{
	api.Created: "would be created", api.Started: "would be started", api.Stopped: "would be stopped",
	api.Restarted: "would be restarted", api.Recreated: "would be replaced", api.Removed: "would be removed",
	api.Skipped: "would be skipped", api.Failed: "would fail",
}

var skipHints = map[api.Reason]string{
	api.SkipBusy:     "it was still working when its drain timed out; try later, or use --force",
	api.SkipRejected: "that revision failed before; mend the image or the spec, or use --retry",
	api.SkipHeld:     "it is under a maintenance hold; see `drover lock ls`",
}

// printRow prints what happened to one agent or, in a plan, what would.
func (a *app) printRow(row api.Row, plan bool) {
	if plan {
		row.Outcome = cmp.Or(api.Outcome(planned[row.Outcome]), row.Outcome)
	}
	a.printf("%s: %s", row.Agent, outcome(row.Change))
	if len(row.Changed) > 0 {
		a.printf("    changed: %s", terminal.OneLine(strings.Join(row.Changed, ", ")))
	}
	for _, note := range row.Notes {
		a.printf("    %s", terminal.OneLine(note))
	}
	if row.Error != nil {
		a.printf("    %s", terminal.OneLine(row.Error.Message))
	} else if hint := skipHints[row.Reason]; hint != "" {
		a.printf("    %s", hint)
	}
	for line := range strings.Lines(row.Logs) {
		a.printf("    | %s", strings.TrimRight(line, "\r\n"))
	}
}

func outcome(change api.Change) string {
	text := words(change.Outcome)
	if change.Reason == api.Down || change.Reason == api.Unhealthy {
		text += " (was " + words(change.Reason) + ")"
	} else if change.Reason != "" {
		text += " (" + words(change.Reason) + ")"
	}
	if change.ExitCode != nil && change.Outcome != api.Delivered {
		text += fmt.Sprintf(", exit code %d", *change.ExitCode)
	}
	return text
}

// title names an operation as its user would.
func title(op api.Operation) string {
	switch {
	case op.Result.Run != nil && op.Result.Upgrade:
		return "upgrade"
	case op.Agent == "":
		return words(op.Kind)
	case op.Kind == api.KindMessage:
		return "message to " + op.Agent
	}
	return words(op.Kind) + " of " + op.Agent
}

var stopReasons = map[api.StopReason]string{
	api.StopLeaseLost:   "someone else took the fleet lease",
	api.StopAgentFailed: "an agent failed",
	api.StopCancelled:   "it was cancelled",
	api.StopError:       "of an error",
}

func countsInWords(c api.Counts) string {
	text := fmt.Sprintf("%d of %s processed (%d succeeded, %d failed, %d skipped)",
		c.Processed, count(c.Total, "agent", "agents"), c.Successes, c.Failures, c.Skipped)
	if c.StoppedEarly != nil {
		text += fmt.Sprintf("; stopped early because %s (%s)", stopReasons[*c.StoppedEarly], *c.StoppedEarly)
	}
	if c.LeaseReacquired {
		text += "; its lease had lapsed and was taken again"
	}
	return text
}

// failure is nil if a finished operation succeeded, and otherwise says how far it came and why.
func failure(op api.Operation) error {
	if op.State == api.OpSucceeded {
		return nil
	}
	run := op.Result.Run
	text := title(op) + " failed"
	switch {
	case op.State == api.OpCancelled:
		text = title(op) + " was cancelled"
	case run != nil && run.Successes > 0:
		text = title(op) + " was only partly done"
	}
	if run != nil {
		text += ": " + countsInWords(run.Counts)
	}
	code := exitFailed
	if op.Error != nil {
		separator := ": "
		if run != nil {
			separator = "\n"
		}
		text += separator + op.Error.Message
		// Codes 2 and 3 tell a script that nothing was changed.
		if op.Error.Code == api.Invalid && (run == nil || run.Processed == 0) || op.Error.Code == api.LeaseHeld && run == nil {
			code = ExitCode(op.Error)
		}
	}
	return &exitError{code, errors.New(text)}
}

func (a *app) reportReply(op api.Operation) {
	exchange := op.Result.Exchange
	reply := exchange.Reply
	if exchange.ReplyBase64 != nil {
		reply = string(exchange.ReplyBase64)
	}
	a.printVerbatim(reply)
	if op.State != api.OpSucceeded && exchange.Stderr != "" {
		a.notef("%s", strings.TrimRight(exchange.Stderr, "\n"))
	}
	if exchange.ReplyCut {
		a.warn("the reply was cut at the limit of 1 MiB")
	}
}
