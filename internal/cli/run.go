package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

const (
	retryEvery = 250 * time.Millisecond
	outageMax  = 5 * time.Minute // how long a command that waits gives drover to come back
)

type runFunc = func(*cobra.Command, []string) error

// withClient makes the body of a command that calls the API.
func (a *app) withClient(run func(ctx context.Context, c *client.Client, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.client()
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

// asAgent makes the body of a command that acts for the agent in which it runs.
func (a *app) asAgent(run func(ctx context.Context, c *client.Client, agent string, args []string) error) runFunc {
	return a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		agent, err := a.self(ctx, c)
		if err != nil {
			return err
		}
		return run(ctx, c, agent, args)
	})
}

// passing reports whether the same request may succeed once drover is back in order.
func passing(err error) bool {
	return errors.Is(err, client.ErrUnreachable) || api.CodeOf(err) == api.StoreUnavailable
}

// persist repeats a request that is safe to repeat, through a restart of drover.
func persist[T any](ctx context.Context, a *app, request func() (T, error)) (T, error) {
	var lost time.Time
	for {
		reply, err := request()
		if !passing(err) {
			return reply, err
		}
		if lost.IsZero() {
			lost = time.Now()
			a.notef("%v; trying again for up to %s", err, span(outageMax))
		}
		if time.Since(lost) > outageMax || !pause(ctx, retryEvery) {
			return reply, err
		}
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// completeAgents offers agents' names to the shell.
func (a *app) completeAgents(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if c, err := a.client(); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		agents, _ := c.Agents(ctx)
		for _, agent := range agents.Items {
			names = append(names, agent.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
