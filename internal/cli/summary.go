package cli

import (
	"cmp"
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
	api.StopLeaseLost: "someone else took the fleet lease",
	api.StopError:     "of an error",
}

// countsInWords sums a run up. The API counts an agent that needed no change as a success, so only the rows or a
// listing's brief tell the two apart, and the audit log has neither.
func countsInWords(result api.Result) string {
	c, brief, good := result.Counts, briefOf(result), "succeeded"
	if brief == nil {
		if brief = (&api.Brief{Changed: c.Successes}); c.Successes > c.Recreated {
			good = "changed or already as asked"
		}
	}
	skipped := c.Successes + c.Skipped - brief.Changed - brief.Unchanged - brief.OnlyRestarted
	var parts []string
	for i, n := range []int{brief.Changed, brief.Unchanged, brief.OnlyRestarted, c.Failures, skipped} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", []string{good, "unchanged", "only restarted with its group", "failed", "skipped"}[i]))
		}
	}
	text := fmt.Sprintf("%d of %s processed", c.Processed, count(c.Total, "agent", "agents"))
	if parts != nil {
		text += " (" + strings.Join(parts, ", ") + ")"
	}
	if c.StoppedEarly != nil && *c.StoppedEarly == api.StopAgentFailed && c.Processed < c.Total {
		text += "; stopped early because an agent failed"
	} else if c.StoppedEarly != nil && *c.StoppedEarly != api.StopAgentFailed && *c.StoppedEarly != api.StopCancelled { // its state says that
		text += fmt.Sprintf("; stopped early because %s (%s)", stopReasons[*c.StoppedEarly], *c.StoppedEarly)
	}
	if c.LeaseReacquired {
		text += "; its lease had lapsed and was taken again"
	}
	return text
}

// briefOf is nil for a run of which only the counts are known.
func briefOf(result api.Result) *api.Brief {
	if len(result.Agents) > 0 {
		return api.BriefOf(result.Agents)
	}
	return result.Brief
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
	case run != nil && cmp.Or(briefOf(op.Result), &api.Brief{Changed: run.Successes}).Changed > 0:
		text = title(op) + " was only partly done"
	}
	if run != nil && run.DryRun {
		text, separator = text+"; this dry run changed nothing", "\n"
	} else if run != nil {
		text, separator = text+": "+countsInWords(op.Result), "\n"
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

// causeIsInARow reports whether an operation's error only repeats what is printed of one agent.
func causeIsInARow(op api.Operation) bool {
	return op.Result.Account != nil && op.Result.Account.String() == op.Error.Message || op.Result.Group != "" && (op.Kind != api.KindRestore || !isDryRun(op)) ||
		op.Result.Run != nil && slices.ContainsFunc(op.Result.Agents, func(row api.Row) bool {
			return row.Error != nil && strings.Contains(op.Error.Message, row.Error.Message)
		})
}
