package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

const reasonHelp = "a `text` that is shown with the request"

func rolloverCommand(a *app) *cobra.Command {
	var (
		reason string
		wait   time.Duration
	)
	cmd := &cobra.Command{
		Use:   "rollover NAME",
		Short: "Reset an agent's context, and pass its own notes on to it",
		Long: `Reset an agent's context, and let it carry on. The agent first writes a file of notes, called
the handover. drover then resets the agent and gives it those notes. The agent needs the
"rollover" setting in x-drover.

"drover rollover NAME" takes every step: it opens and approves a request, waits for the handover,
confirms it, and waits for the reset. The subcommands take one step each.`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		op, err := c.OpenRollover(ctx, args[0], reason)
		if err == nil && client.AwaitsApproval(op) {
			op, err = c.Approve(ctx, op.ID)
		}
		if err == nil && !a.detach {
			op, err = a.confirmWhenWritten(ctx, c, op, wait)
		}
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	cmd.Flags().StringVar(&reason, "reason", "", reasonHelp)
	cmd.Flags().DurationVar(&wait, "wait", 15*time.Minute, "how long to wait for the handover")
	a.operationFlags(cmd)
	cmd.AddCommand(rolloverOpenCommand(a), rolloverApproveCommand(a), rolloverConfirmCommand(a))
	return cmd
}

// confirmWhenWritten returns once the rollover is no longer pending, whoever confirmed it.
func (a *app) confirmWhenWritten(ctx context.Context, c *client.Client, op api.Operation, wait time.Duration) (api.Operation, error) {
	view := a.newProgress()
	deadline := time.Now().Add(wait)
	cause := "the agent is busy"
	for _, note := range op.Result.Notes {
		a.warn(note)
	}
	for op.State == api.OpPending {
		view.say(op.Agent, "waiting for it to write "+op.Result.Handover)
		err := tryConfirm(ctx, c, op)
		switch {
		case err == nil, client.Temporary(err), ctx.Err() != nil, api.CodeOf(err) == api.NotPending:
		case client.WantsHandover(err):
			cause = err.Error()
		default:
			return op, fmt.Errorf("%w\nThe request stays open: %s", err, nextStep(op))
		}
		if op, err = a.await(ctx, op.ID, time.Second); err != nil {
			return op, err
		}
		if op.State == api.OpPending && time.Now().After(deadline) {
			return op, fmt.Errorf("no handover after %s: %s\nThe request stays open: %s", span(wait), cause, nextStep(op))
		}
	}
	return op, nil
}

// tryConfirm does nothing while the agent is busy or has not answered the request, because a confirm
// copies the file, which may then be half written.
func tryConfirm(ctx context.Context, c *client.Client, roll api.Operation) error {
	messages, err := c.Operations(ctx, api.OperationQuery{Agent: roll.Agent, Kind: api.KindMessage})
	if err != nil {
		return err
	}
	request := api.Operation{State: api.OpSucceeded} // an agent with no prompt command is sent none
	for _, message := range messages.Items {
		if message.Actor == roll.Actor && !message.CreatedAt.Before(roll.CreatedAt) {
			request = message
		}
	}
	agent, err := c.Agent(ctx, roll.Agent)
	if err != nil || agent.Busy || !request.State.Final() {
		return err
	}
	if _, err = c.Confirm(ctx, roll.ID); client.WantsHandover(err) && request.State != api.OpSucceeded {
		return fmt.Errorf("no handover was written, since the %v", failure(request, false))
	}
	return err
}

// nextStep says what a pending rollover waits for.
func nextStep(op api.Operation) string {
	step := fmt.Sprintf("once %s is written, run `drover rollover confirm %s`", op.Result.Handover, op.ID)
	if client.AwaitsApproval(op) {
		return fmt.Sprintf("an operator must run `drover rollover approve %s`; then, %s", op.ID, step)
	}
	return step
}
