package ops

import (
	"cmp"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// MarkUndone notes in an operation's result that a later one has taken an agent back from what it brought.
func (r *Runner) MarkUndone(tx *store.Tx, id, agent, by string) error {
	mark := func(record *Record) {
		rows := &record.Result.Mates
		if record.Result.Run != nil {
			rows = &record.Result.Agents
		}
		*rows = slices.Clone(*rows)
		if i := slices.IndexFunc(*rows, func(row api.Row) bool { return row.Agent == agent }); i >= 0 {
			(*rows)[i].UndoneBy = by
		} else if record.Agent == agent {
			record.Result.UndoneBy = by
		}
	}
	if op := r.Op(id); op != nil && !op.Record().ended {
		op.Update(mark)
		return op.Save(tx, func(*Record) {})
	}
	record, found, err := load(tx, id)
	if !found || err != nil {
		return err
	}
	mark(&record)
	return record.put(tx)
}

// causes word the codes with which an agent's change can end. An error's own text may quote a spec or an agent.
var causes = map[api.Code]string{
	api.PullFailed:        "its image could not be pulled",
	api.Busy:              "it was still working after its drain_timeout",
	api.LeaseHeld:         "it is under a maintenance hold",
	api.GateFailed:        "its new revision has failed before",
	api.CheckpointFailed:  "its data could not be saved",
	api.RestoreFailed:     "its data could not be restored",
	api.NameTaken:         "another container holds its name, or something that it needs",
	api.NotRunning:        "an agent that it needs is not ready",
	api.EngineRefused:     "Docker refused a step",
	api.EngineUnavailable: "Docker could not be reached",
	api.StoreUnavailable:  "drover's database could not be written",
	api.Cancelled:         "the operation was cancelled",
	api.Halted:            "the fleet was halted",
}

// Shortfall says, for the audit log and its notices, how an agent's change fell short.
func Shortfall(operation string, row api.Row) string {
	if row.Account != nil || row.Error == nil {
		return row.Account.String()
	}
	what := "its change failed"
	if row.Outcome == api.Skipped {
		what = "it was skipped"
	}
	cause := cmp.Or(causes[row.Error.Code], "of an error ("+strings.ReplaceAll(string(row.Error.Code), "_", " ")+")")
	if row.Reason == api.Grouped && row.Error.Code == api.Invalid { // drover's own words, which name only agents and settings
		_, why, _ := strings.Cut(row.Error.Message, api.LeftWithGroup)
		what, cause = "its group was held back", cmp.Or(why, "it changed meanwhile")
	}
	if row.Error.Why != "" {
		cause += " (" + row.Error.Why + ")"
	}
	return row.Standing() + ": " + what + ", because " + cause + ". Next: `drover ops " + operation + "` says more."
}

// untold says why a run fell short, unless the notices of a halt, or of the agents that it rolled back, say so.
func (r *Record) untold() string {
	rows := slices.DeleteFunc(slices.Clone(r.Result.Agents), func(row api.Row) bool {
		forMate := func(mate api.Row) bool {
			return mate.Group == row.Group && mate.Error != nil && mate.Reason != api.Grouped
		}
		followed := row.Reason == api.SkipRejected || row.Reason == api.Dependency || row.Reason == api.Grouped && slices.ContainsFunc(r.Result.Agents, forMate)
		return row.Error == nil || row.Error.Code == api.Halted && row.Account == nil || row.Outcome == api.RolledBack ||
			row.Culprit != "" || row.Outcome == api.Skipped && followed && r.Result.Failures > 0
	})
	if len(rows) == 0 {
		return ""
	}
	return Shortfall(r.ID, rows[max(0, slices.IndexFunc(rows, func(row api.Row) bool { return row.Outcome != api.Skipped }))])
}
