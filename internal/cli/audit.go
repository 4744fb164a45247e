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
	"github.com/drover/drover/internal/cli/terminal"
)

func auditCommand(a *app) *cobra.Command {
	var (
		q      api.AuditQuery
		follow bool
	)
	cmd := group("audit", "Print the audit log: who changed what, and how it ended", auditExportCommand(a), auditVerifyCommand(a))
	cmd.Long = "Print the latest entries of the audit log, oldest first: who changed what, and how it ended."
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		if q.Limit < 1 {
			return usagef("--limit must be at least 1; `drover audit export` prints every entry")
		}
		if q.Agent != "" { // it may be a service's name; a name that is not found is kept, since a deleted agent has entries too
			agent, _ := c.Agent(ctx, q.Agent)
			q.Agent = cmp.Or(agent.Name, q.Agent)
		}
		if follow {
			return a.followAudit(ctx, c, q)
		}
		entries, err := latestEntries(ctx, c, q)
		if err != nil {
			return err
		}
		return a.print(api.List[api.Entry]{Items: entries}, func() {
			if len(entries) == 0 {
				a.printf("No entries.")
			}
			for _, entry := range entries {
				a.printf("%s", entryLine(entry))
			}
		})
	})
	flags := cmd.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "keep printing new entries")
	flags.IntVarP(&q.Limit, "limit", "n", 100, "how many entries to print")
	flags.StringVar(&q.Agent, "agent", "", "only entries about the agent with this `name`")
	flags.StringVar(&q.Action, "action", "", "only this `action`, such as crash, restart or fleet_restart")
	flags.StringVar(&q.Actor, "actor", "", "only entries by this `actor`: a token's name, agent:NAME or drover")
	flags.StringVar(&q.Operation, "operation", "", "only entries of the operation with this `ID`")
	flags.Var((*sinceFlag)(&q.Since), "since", "only entries since "+sinceHelp)
	return cmd
}

// latestEntries returns the last q.Limit entries before q.After, oldest first.
func latestEntries(ctx context.Context, c *client.Client, q api.AuditQuery) ([]api.Entry, error) {
	entries := []api.Entry{}
	q.Descending = true
	for want := q.Limit; len(entries) < want; q.After = entries[len(entries)-1].Seq {
		q.Limit = min(want-len(entries), 500)
		page, err := c.Audit(ctx, q)
		if err != nil {
			return nil, err
		}
		entries = append(entries, page.Items...)
		if page.Next == "" || len(page.Items) == 0 {
			break
		}
	}
	slices.Reverse(entries)
	return entries, nil
}

// followAudit prints each entry once, with no gap, also across a restart of drover.
func (a *app) followAudit(ctx context.Context, c *client.Client, q api.AuditQuery) error {
	head, err := latestEntries(ctx, c, api.AuditQuery{Limit: 1})
	if err != nil {
		return err
	}
	var seen uint64
	if len(head) > 0 {
		seen = head[0].Seq
	}
	q.After = seen + 1
	past, err := latestEntries(ctx, c, q)
	if err != nil {
		return err
	}
	show := func(e api.Entry) error {
		seen = max(seen, e.Seq)
		switch {
		case cmp.Or(q.Agent, e.Agent) != e.Agent, cmp.Or(q.Action, e.Action) != e.Action, cmp.Or(q.Actor, e.Actor) != e.Actor,
			cmp.Or(q.Operation, e.Operation) != e.Operation, e.Time.Before(q.Since):
			return nil
		case a.json:
			return a.printJSON(e, "")
		}
		a.printf("%s", entryLine(e))
		return a.stdout.Err()
	}
	for _, entry := range past {
		if err := show(entry); err != nil {
			return err
		}
	}
	for {
		err := c.Events(ctx, seen, show)
		if client.Temporary(err) && client.Sleep(ctx, client.RetryEvery) {
			_, err = retry(ctx, a, func() (api.Caller, error) { return c.Session(ctx) })
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func entryLine(e api.Entry) string {
	d := e.Details
	var details []string
	add := func(present bool, text string) {
		if present {
			details = append(details, text)
		}
	}
	add(d.Upgrade, "upgrade")
	add(d.DryRun, "dry run")
	if d.Counts != nil && !d.DryRun {
		details = append(details, countsInWords(api.Result{Run: &api.Run{Counts: *d.Counts}}))
	}
	for _, text := range []string{api.Versions(d.From, d.To), entryReason(e), d.Code, string(d.ErrorClass), d.Message, d.Image, d.Key, d.Name} {
		add(text != "" && !slices.Contains(details, text), text)
	}
	add(d.Role != "", "role "+string(d.Role))
	if d.ExitCode != nil {
		details = append(details, fmt.Sprintf("exit code %d", *d.ExitCode))
	}
	add(d.OOM, "out of memory")
	add(d.Owner != "", "held by "+d.Owner)
	add(d.Desired != "", "desired "+string(d.Desired))
	add(len(d.Changed) > 0, "changed "+strings.Join(d.Changed, " "))
	add(d.Force, "forced")
	add(d.Degraded, "degraded")
	if e.Action == api.ActionStore || e.Action == api.ActionNotify {
		add(d.Dropped > 0, count(d.Dropped, "entry", "entries")+" lost")
	} else {
		add(d.Dropped > 0, fmt.Sprintf("and %d more like it", d.Dropped))
	}

	line := fmt.Sprintf("%5d  %s  %s by %s: %s", e.Seq, e.Time.Local().Format(time.DateTime),
		strings.TrimSpace(e.Action+" "+e.Agent), e.Actor, words(e.Outcome))
	if len(details) > 0 {
		line += ", " + strings.Join(details, ", ")
	}
	if e.Operation != "" {
		line += "  " + e.Operation
	}
	return terminal.OneLine(line)
}

func entryReason(e api.Entry) string {
	switch reason := e.Details.Reason; {
	case reason == api.SkipSuperseded:
		return "a later request decided otherwise"
	case reason == api.Dependency && e.Outcome == string(api.Skipped):
		return "an agent that it needs is not ready"
	case reason == api.Dependency:
		return "an agent that it depends on has started"
	case reason == "" && e.Action == api.ActionDependency:
		return "for an operation on another agent"
	case e.Action == api.ActionData && e.Outcome == string(api.Failed):
		return "it could not be rewound to the checkpoint"
	case e.Action == api.ActionData && e.Outcome == api.DataAccepted:
		return "it stays half restored to the checkpoint"
	case e.Action == api.ActionData && e.Outcome == api.DataUnpaused:
		return "a checkpoint was cut off, and may have left it paused"
	case e.Action == api.ActionNotify:
		return "a receiver may have missed an incident"
	case e.Action == api.ActionRelease:
		return "a new release that the schedule may not take"
	case e.Action == api.ActionProbation && e.Outcome == string(api.Failed):
		return "it is to be rolled back"
	case e.Action == api.ActionProbation:
		return "it is no longer watched"
	case e.Action == string(api.KindProbation):
		return "it failed its probation"
	}
	return reasonWords(e.Details.Reason)
}

func auditExportCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "export",
		Short: "Print the whole audit log as JSON Lines",
		Args:  takes(0, 0),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			return c.ExportAudit(ctx, a.verbatim())
		}),
	}
}
