package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
)

// count stores an agent's result with its audit entry, so that a crash counts it once or not at all.
func (f *Fleet) count(op *ops.Op, row api.Row) error {
	return op.Commit(func(tx *store.Tx) error {
		op.Update(func(record *ops.Record) { tally(record.Result.Run, row) })
		entry := ops.ChangeEntry(op.Record().Operation, row.Agent, row.Change, row.Error)
		entry.Action = api.ActionFleetAgent
		if err := op.Save(tx, func(*ops.Record) {}); err != nil {
			return err
		}
		return f.Audit.Append(tx, entry)
	})
}

func tally(run *api.Run, row api.Row) {
	run.Remaining = slices.DeleteFunc(run.Remaining, func(other api.Row) bool { return other.Agent == row.Agent })
	run.Agents = append(run.Agents, row)
	run.Processed++
	// A member that was only started again has gained nothing from a change that failed. Those that failed are counted first.
	groupFailed := func(mate api.Row) bool { return mate.Group == row.Group && mate.Error != nil }
	switch {
	case row.Outcome == api.Skipped, row.OnlyRestarted() && slices.ContainsFunc(run.Agents, groupFailed):
		run.Skipped++
	case row.Outcome == api.Failed, row.Outcome == api.RolledBack:
		run.Failures++
	case row.Outcome == api.Recreated:
		run.Recreated++
		fallthrough
	default:
		run.Successes++
	}
}

func errorOf(row api.Row) error {
	if row.Error == nil {
		return nil
	}
	return row.Error
}

// asCounted returns the result as it is counted: with an error it has failed, unless it was skipped or rolled back.
func asCounted(result api.Change, err error) api.Change {
	if err != nil && result.Outcome != api.Skipped && result.Outcome != api.RolledBack {
		result.Outcome = api.Failed
	}
	return result
}

func outcomesOf(rows []api.Row) map[string]api.Outcome {
	outcomes := map[string]api.Outcome{}
	for _, row := range rows {
		outcomes[row.Agent] = row.Outcome
	}
	return outcomes
}

// undoneAmong returns the dependencies that the run has left undone. The caller holds mu.
func (r *run) undoneAmong(dependencies []spec.Dependency) (names []string) {
	for _, dep := range dependencies {
		if r.undone[dep.Agent] {
			names = append(names, dep.Agent)
		}
	}
	return names
}

// undoneError names the first failure or, without one, the first agent that was left undone.
func undoneError(run *api.Run) error {
	undone := slices.DeleteFunc(slices.Clone(run.Agents), func(row api.Row) bool { return row.Error == nil })
	if len(undone) == 0 {
		return nil
	}
	first := undone[max(0, slices.IndexFunc(undone, func(row api.Row) bool { return row.Outcome != api.Skipped }))]
	message := first.Error.Message
	if !strings.Contains(message, first.Agent) {
		message = first.Agent + ": " + message
	}
	if len(undone) > 1 {
		message += fmt.Sprintf(" (%d agents in all were left undone)", len(undone))
	}
	return ops.Partial{Err: &api.Error{Code: first.Error.Code, Message: message}}
}
