package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func opsCommand(a *app) *cobra.Command {
	var (
		q    api.OperationQuery
		wait bool
	)
	cmd := &cobra.Command{Use: "ops [ID]", Short: "List operations, newest first, or show one", Args: takes(0, 1)}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) == 0 {
			if wait {
				return usagef("--follow needs an operation's ID")
			}
			ops, err := c.Operations(ctx, q)
			if err != nil {
				return err
			}
			return a.print(ops, func() { a.printOperations(ops) })
		}
		op, err := c.Operation(ctx, args[0])
		if err != nil {
			return err
		}
		if wait {
			return a.follow(ctx, op)
		}
		return a.print(op, func() { a.printOperation(op) })
	})
	flags := cmd.Flags()
	flags.BoolVarP(&wait, "follow", "f", false, "wait for the operation to end, and exit 0 only if it succeeded")
	flags.StringVar(&q.Agent, "agent", "", "only operations on the agent with this `name`")
	flags.StringVar((*string)(&q.Kind), "kind", "", "only this `kind`, such as fleet_restart, message or rollover")
	flags.StringVar((*string)(&q.State), "state", "", "only this `state`: pending, queued, running, succeeded, failed or cancelled")
	flags.IntVarP(&q.Limit, "limit", "n", 20, "how many to list")
	flags.StringVar(&q.After, "after", "", "list older operations, from the `cursor` that the last listing printed")
	return cmd
}

func (a *app) printOperations(ops api.List[api.Operation]) {
	if len(ops.Items) == 0 {
		a.printf("No operations.")
		return
	}
	rows := [][]string{{"ID", "WHAT", "BY", "BEGUN", "STATE", "RESULT"}}
	for _, op := range ops.Items {
		rows = append(rows, []string{op.ID, title(op), op.Actor, span(time.Since(op.CreatedAt)) + " ago", shownState(op), cmp.Or(agentsInWords(op), summary(op))})
	}
	a.table(rows)
	if ops.Next != "" {
		a.notef("There are older ones: add --after %s", ops.Next)
	}
}

// shownState does not call a change a success that was rolled back afterwards.
func shownState(op api.Operation) string {
	rows := rowsOf(op)
	if op.Result.Brief != nil {
		rows = op.Result.Brief.Agents
	}
	undone := len(slices.DeleteFunc(slices.Clone(rows), func(row api.Row) bool { return row.UndoneBy == "" }))
	switch {
	case op.State != api.OpSucceeded || undone == 0:
		return string(op.State)
	case op.Result.Run != nil && undone < briefOf(op.Result).Changed:
		return "partly undone"
	}
	return "undone"
}

// agentsInWords names the agents that a finished run changed or left undone, with their versions.
func agentsInWords(op api.Operation) string {
	brief := op.Result.Brief
	if brief == nil || op.Result.DryRun || !op.State.Final() {
		return ""
	}
	var parts []string
	for _, row := range brief.Agents {
		what := words(shownOutcome(row.Change))
		switch {
		case row.UndoneBy != "":
			what = "undone"
		case row.Outcome == api.RolledBack && row.State == api.StateFailed:
			what = "failed (DOWN)"
		case row.Outcome == api.RolledBack && row.State == api.StateUnhealthy:
			what = "failed (still FAILING)"
		case row.Outcome == api.Failed && row.Error != nil:
			what += " (" + words(row.Error.Code) + ")"
		case row.Outcome == api.Skipped:
			what += " (" + reasonWords(row.Reason) + ")"
		case row.Outcome == api.Recreated && row.From != row.To:
			what = ""
		}
		parts = append(parts, strings.Join(strings.Fields(row.Agent+" "+api.Versions(row.From, row.To)+" "+what), " "))
	}
	if brief.More > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", brief.More))
	}
	if left := op.Result.Total - op.Result.Processed; left > 0 && parts != nil {
		parts = append(parts, fmt.Sprintf("%d not reached", left))
	}
	return strings.Join(parts, ", ")
}

// summary sums an operation up in one line.
func summary(op api.Operation) string {
	switch run := op.Result.Run; {
	case run != nil && run.DryRun:
		return "dry run"
	case run != nil && run.Total == 0 && op.State == api.OpSucceeded:
		return "nothing to do"
	case run != nil:
		return countsInWords(op.Result)
	case !op.State.Final():
		return op.Progress
	case op.Result.Account != nil:
		return op.Result.Account.State
	case op.Error != nil && string(op.Error.Code) != string(op.Result.Reason):
		return cmp.Or(outcome(op.Result.Change), "failed") + ": " + words(op.Error.Code)
	case op.Result.Version != "" && op.Result.From == op.Result.To:
		return outcome(op.Result.Change) + ", on " + op.Result.Version
	}
	return outcome(op.Result.Change)
}

func (a *app) printOperation(op api.Operation) {
	var f facts
	f.add("ID", op.ID)
	f.add("What", title(op))
	f.add("By", op.Actor)
	f.add("Begun", moment(op.CreatedAt))
	if op.FinishedAt != nil {
		f.add("Ended", moment(*op.FinishedAt))
	}
	f.add("State", shownState(op), op.Progress)
	if op.Result.Run != nil {
		f.add("Counts", summary(op))
	}
	if op.Error != nil {
		f.add("Error", string(op.Error.Code))
		if !causeIsInARow(op) {
			f.add("", op.Error.Message)
		}
	}
	if roll := op.Result.Roll; roll != nil {
		f.add("Reason", roll.Why)
		f.add("Handover", roll.Handover)
		f.add("Approved by", roll.ApprovedBy)
		if op.State == api.OpPending {
			f.add("Expires", moment(roll.ExpiresAt))
			f.add("Next", nextStep(op))
		}
	}
	if exchange := op.Result.Exchange; exchange != nil {
		f.add("Text", exchange.Text)
	}
	a.table(f)
	if op.State.Final() || op.Result.Run != nil {
		a.printf("")
		reporter{a, op, a.printf}.report(0)
	}
}
