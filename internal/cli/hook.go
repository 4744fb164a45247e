package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/claude"
	"github.com/drover/drover/internal/client"
	"github.com/drover/drover/internal/hold"
)

// Claude Code's exit codes are not drover's: 2 blocks the event, and no other code does.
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
	h := claude.Hook{TTL: api.Duration(10 * time.Minute), Parent: hold.ParentFrom(a.getenv), Print: a.printVerbatim}
	cmd := &cobra.Command{
		Use:   "claude",
		Short: "The one command for every Claude Code hook: drain, alerts and rollover",
		Long: `The one command for every Claude Code hook. It reads the event from standard input.

It keeps the agent busy during a turn, refuses a new prompt during a drain, raises an alert when
the login or the billing fails, and carries out rollovers. It never blocks the agent because
drover cannot be reached.`,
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
		err = a.asAgent(func(ctx context.Context, c *client.Client, agent string, _ []string) error {
			h.Client, h.Agent, h.Event = c, agent, event
			return h.Run(ctx)
		})(cmd, args)
		if _, ok := errors.AsType[claude.Block](err); ok {
			return err
		} else if err != nil {
			a.warn(err.Error())
		}
		return nil
	}
	cmd.Flags().IntVar(&h.RollAt, "roll-at", 0, "roll over once the context holds so many `tokens`")
	cmd.Flags().Var((*ttlFlag)(&h.TTL), "ttl", "how long a turn counts as busy after its last event")
	return group("hook", "Hooks for agents' own tools", cmd)
}
