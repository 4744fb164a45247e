package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func usageCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage [NAME]",
		Short: "Show how many model tokens the agents use",
		Long: `Show the agents' model tokens and requests, beside their budgets. With a NAME, also show
that agent's use for each day and model.

Only calls through drover's gateway are counted, so an agent needs "models" in x-drover.
A ~ marks an estimate.`,
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) == 1 {
			history, err := c.Usage(ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(history, func() {
				a.printUsage([]api.Agent{{Name: history.Agent, Usage: &history.Usage}})
				a.printDays(history.Hours)
			})
		}
		agents, err := c.Agents(ctx)
		if err != nil {
			return err
		}
		agents.Items = slices.DeleteFunc(agents.Items, func(agent api.Agent) bool { return !hasModels(agent) })
		return a.print(agents, func() { a.printUsage(agents.Items) })
	})
	return cmd
}

func hasModels(agent api.Agent) bool { return agent.Usage != nil }

func (a *app) printUsage(agents []api.Agent) {
	if len(agents) == 0 {
		a.printf("No agent calls its model through drover. Give one `x-drover: {models: [anthropic]}`.")
		return
	}
	rows := [][]string{{"NAME", "TOKENS 1H", "TOKENS 24H", "REQUESTS 1H", "REQUESTS 24H", "CONTEXT", "LAST CALL"}}
	for _, agent := range agents {
		u := agent.Usage
		rows = append(rows, []string{
			agent.Name, tokens(u.Hour) + outOf(u.Budget.TokensPerHour), tokens(u.Day) + outOf(u.Budget.TokensPerDay),
			amount(u.Hour.Requests) + outOf(u.Budget.RequestsPerHour), amount(u.Day.Requests),
			amount(u.Context) + outOf(u.RolloverAt), cmp.Or(usageNote(*u), momentIfAny(u.LastCall)),
		})
	}
	a.table(rows)
}

// printDays sums hours up by the local day and by model.
func (a *app) printDays(hours []api.HourUsage) {
	if len(hours) == 0 {
		return
	}
	days := map[[2]string]api.Spent{}
	for _, h := range hours {
		key := [2]string{h.Hour.Local().Format("2006-01-02"), h.Model}
		sum := days[key]
		days[key] = api.Spent{
			Requests: sum.Requests + h.Requests, Tokens: sum.Tokens + h.Tokens,
			CachedTokens: sum.CachedTokens + h.CachedTokens, Estimated: sum.Estimated || h.Estimated,
		}
	}
	rows := [][]string{{"DAY", "MODEL", "REQUESTS", "TOKENS", "OF THOSE CACHED"}}
	for _, key := range slices.SortedFunc(maps.Keys(days), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		rows = append(rows, dashed(key[0], key[1], amount(days[key].Requests), tokens(days[key]), amount(days[key].CachedTokens)))
	}
	a.printf("")
	a.table(rows)
}

// usageNote says why the counts are old or missing. It is empty if they are neither.
func usageNote(u api.Usage) string {
	if !u.Current {
		return cmp.Or(u.Note, "its gateway does not answer")
	}
	return u.Note
}

// dayTokens is the cell that ps shows.
func dayTokens(u *api.Usage) string {
	switch {
	case u == nil:
		return "-"
	case !u.Current:
		return "not known"
	}
	return cmp.Or(u.Note, tokens(u.Day))
}

// tokens marks an estimate with a tilde.
func tokens(s api.Spent) string {
	if s.Estimated {
		return "~" + amount(s.Tokens)
	}
	return amount(s.Tokens)
}

func outOf(limit int64) string {
	if limit == 0 {
		return ""
	}
	return " of " + amount(limit)
}

func amount(n int64) string {
	switch {
	case n < 10_000:
		return strconv.FormatInt(n, 10)
	case n < 999_950:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprintf("%.2fM", float64(n)/1e6)
}
