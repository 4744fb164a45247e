package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func reportCommand(a *app) *cobra.Command {
	var q api.ReportQuery
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say what happened in the last day: upgrades, failures, crashes, tokens and waiting releases",
		Long: `Give each agent a line: its latest changes with both versions and how they ended, its crashes,
the tokens that it used, and the releases that are waiting. Agents that are in trouble now come
first, and those that nothing happened to are only counted. It ends with what drover could not
find out, and with the age of the last backup.

An operator also gets the line of output that best explains each failure.
"drover serve --report-schedule" sends the same report as a notification.`,
		Args: takes(0, 0),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			report, err := c.Report(ctx, q)
			if err != nil {
				return err
			}
			return a.print(report, func() { a.printFleetReport(report) })
		}),
	}
	cmd.Flags().Var((*sinceFlag)(&q.Since), "since", "begin at "+sinceHelp+" (default 24h)")
	cmd.Flags().BoolVar(&q.Cached, "cached", false, "ask no registry; list only the releases that the server has already heard of")
	return cmd
}

func (a *app) printFleetReport(r api.Report) {
	const longestName = 28 // a longer one gets a line of its own
	a.printHanging("", fmt.Sprintf("Since %s: %s.", r.Since.Local().Format("Mon 2 Jan 15:04"), r.Summary))
	nameWidth, layout := len("(host)"), "Mon 15:04"
	for _, agent := range r.Agents {
		if len(agent.Agent) <= longestName {
			nameWidth = max(nameWidth, len(agent.Agent))
		}
	}
	if r.Until.Sub(r.Since) > 6*24*time.Hour {
		layout = "Jan 02 15:04"
	}
	cells := func(name, now, when string) string {
		return fmt.Sprintf("%-*s  %-10s  %-*s  ", nameWidth, name, now, len(layout), when)
	}
	row := func(name, now string, at *time.Time, text string) {
		if len(name) > nameWidth {
			a.printf("%s", name)
			name = ""
		}
		when := ""
		if at != nil && at.Before(r.Since) {
			when = "earlier"
		} else if at != nil {
			when = at.Local().Format(layout)
		}
		a.printHanging(cells(name, now, when), strings.TrimSpace(text))
	}
	if len(r.Agents)+len(r.Host) > 0 {
		a.printf("\n%sWHAT HAPPENED", cells("NAME", "NOW", "WHEN"))
	}
	for _, event := range r.Host {
		row("(host)", "", event.At, event.Text)
	}
	for _, agent := range r.Agents {
		line := cmp.Or(agent.Line, "the server is older than this command, and tells that only with --json")
		row(agent.Agent, cmp.Or(words(agent.State), "removed"), agent.At, line+" "+agent.Source)
		for _, line := range agent.Printed {
			a.printHanging(cells("", "", "")+"| ", line)
		}
	}
	a.printf("")
	for _, line := range r.Unknown {
		a.printHanging("Note: ", line)
	}
	a.printHanging("Last backup: ", r.BackupAge)
}

// printHanging prints untrusted text after a prefix, within 120 columns. Its later lines are indented as far as the first.
func (a *app) printHanging(prefix, text string) {
	indent := utf8.RuneCountInString(prefix)
	room := 120 - indent
	for rest := []rune(terminal.OneLine(text)); len(rest) > 0; prefix = strings.Repeat(" ", indent) {
		end := len(rest)
		if end > room {
			for end = room; end > 0 && rest[end] != ' '; {
				end--
			}
			end = cmp.Or(end, room)
		}
		a.printf("%s%s", prefix, string(rest[:end]))
		rest = []rune(strings.TrimLeft(string(rest[end:]), " "))
	}
}
