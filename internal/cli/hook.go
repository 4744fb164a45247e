package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/claude"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/hold"
)

// Claude Code's exit codes are not drover's: 2 blocks the event, 1 shows standard error and goes on,
// and 0 hides standard error.
const exitBlock = 2

// hookExit makes sure that only a block exits 2: a misspelt flag must not refuse every prompt.
func hookExit(err error) error {
	if _, ok := errors.AsType[claude.Block](err); ok {
		return &exitError{exitBlock, err}
	} else if err != nil {
		return &exitError{exitFailed, err}
	}
	return nil
}

func hookCommand(a *app) *cobra.Command {
	h := claude.Hook{
		TTL: api.Duration(10 * time.Minute), AfterStop: api.Duration(10 * time.Second),
		Parent: hold.ParentFrom(a.getenv), TempDir: cmp.Or(a.getenv("TMPDIR"), "/tmp"), Print: a.printVerbatim,
	}
	cmd := &cobra.Command{
		Use:   "claude",
		Short: "Handle a Claude Code hook event",
		Long: `Handle a Claude Code hook event, which is read from standard input. Use this one command for every hook.

It marks the agent as busy during a turn, and refuses a new prompt while drover waits to stop
the agent. It raises an alert when the login, the account or the model fails, and it carries
out rollovers. If it fails, for example because drover cannot be reached, it exits 1:
Claude Code then shows the cause and carries on.`,
		Args: takes(0, 0),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		event, err := claude.ReadEvent(a.stdin)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), event.Timeout())
		defer cancel()
		cmd.SetContext(ctx)
		return a.asAgent(func(ctx context.Context, c *client.Client, agent string, _ []string) error {
			h.Client, h.Agent, h.Event = c, agent, event
			return h.Run(ctx)
		})(cmd, args)
	}
	cmd.Flags().IntVar(&h.RollAt, "roll-at", 0, "begin a rollover once the context holds this many `tokens`")
	cmd.Flags().Var((*ttlFlag)(&h.TTL), "ttl", "how long a turn counts as busy after its last event")
	cmd.Flags().Var((*ttlFlag)(&h.AfterStop), "after-stop", "how long the agent stays busy after a turn, in case another Stop hook continues it")
	return group("hook", "Connect an agent program, such as Claude Code, to drover", cmd)
}
