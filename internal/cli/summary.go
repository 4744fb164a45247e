package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
)

// title names an operation as its user would.
func title(op api.Operation) string {
	switch {
	case op.Result.Run != nil && op.Result.Upgrade:
		return "upgrade"
	case op.Agent == "":
		return words(op.Kind)
	case op.Kind == api.KindProbation:
		return "rollback of " + op.Agent + " after its probation"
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

// countsInWords sums a run up. The API counts an agent that needed no change as a success, so only the
// rows tell the two apart, and listings and the audit log have none.
func countsInWords(c api.Counts, rows []api.Row) string {
	good := fmt.Sprintf("%d succeeded", c.Successes)
	switch same := untouched(rows); {
	case c.Successes > c.Recreated && len(rows) == 0:
		good = fmt.Sprintf("%d changed or already as asked", c.Successes)
	case same > 0 && same == c.Successes:
		good = fmt.Sprintf("%d unchanged", same)
	case same > 0:
		good = fmt.Sprintf("%d succeeded, %d unchanged", c.Successes-same, same)
	}
	text := fmt.Sprintf("%d of %s processed (%s, %d failed, %d skipped)", c.Processed, count(c.Total, "agent", "agents"), good, c.Failures, c.Skipped)
	if c.StoppedEarly != nil {
		text += fmt.Sprintf("; stopped early because %s (%s)", stopReasons[*c.StoppedEarly], *c.StoppedEarly)
	}
	if c.LeaseReacquired {
		text += "; its lease had lapsed and was taken again"
	}
	return text
}

func untouched(rows []api.Row) (n int) {
	for _, row := range rows {
		if shownOutcome(row.Change) == api.Unchanged {
			n++
		}
	}
	return n
}

// backWithGroup counts the members that were only started again, in a group whose change has failed.
func backWithGroup(rows []api.Row) (n int) {
	for _, row := range rows {
		failedMate := func(mate api.Row) bool { return mate.Group == row.Group && mate.Error != nil }
		if row.Group != "" && row.Outcome == api.Restarted && slices.ContainsFunc(rows, failedMate) {
			n++
		}
	}
	return n
}

// failure is nil if a finished operation succeeded, and otherwise says how far it came and why.
// If its rows were printed, it does not repeat a cause that one of them gave.
func failure(op api.Operation, rowsPrinted bool) error {
	if op.State == api.OpSucceeded {
		return nil
	}
	run := op.Result.Run
	text, separator := title(op)+" failed", ": "
	switch {
	case op.State == api.OpCancelled:
		text = title(op) + " was cancelled"
	case run != nil && run.DryRun:
		text = title(op) + " would fail"
	case run != nil && run.Successes > untouched(run.Agents)+backWithGroup(run.Agents):
		text = title(op) + " was only partly done"
	}
	if run != nil && run.DryRun {
		text, separator = text+"; this dry run changed nothing", "\n"
	} else if run != nil {
		text, separator = text+": "+countsInWords(run.Counts, run.Agents), "\n"
	}
	code := exitFailed
	if op.Error != nil {
		if !rowsPrinted || !causeIsInARow(op) {
			text += separator + op.Error.Message
		}
		// Codes 2 and 3 tell a script that nothing was changed.
		if op.Error.Code == api.Invalid && (run == nil || run.Processed == 0) || op.Error.Code == api.LeaseHeld && run == nil {
			code = ExitCode(op.Error)
		}
	}
	return &exitError{code, errors.New(text)}
}

// causeIsInARow reports whether the error of a run, or of a group's change, only quotes one agent's.
func causeIsInARow(op api.Operation) bool {
	return op.Result.Group != "" && (op.Kind != api.KindRestore || !isDryRun(op)) || op.Result.Run != nil && slices.ContainsFunc(op.Result.Agents, func(row api.Row) bool {
		return row.Error != nil && strings.Contains(op.Error.Message, row.Error.Message)
	})
}
