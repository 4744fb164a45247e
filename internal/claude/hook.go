// Package claude is drover's hook for Claude Code. It turns that program's events into busy holds,
// alerts and rollovers, through the API.
package claude

import (
	"context"
	"errors"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
	"github.com/drover/drover/internal/hold"
)

// Block is the error with which the hook refuses an event. Its text is the reason that Claude Code is given.
type Block string

func (b Block) Error() string { return string(b) }

// Hook handles one event.
type Hook struct {
	Client *client.Client
	Agent  string
	Event  Event
	Parent hold.Parent
	TTL    api.Duration // how long a turn counts as busy after its last event
	RollAt int          // the size of context, in tokens, at which to roll over; 0 for never
	Print  func(string) // adds text to the model's context
}

// Run handles the event.
func (h *Hook) Run(ctx context.Context) error {
	switch h.Event.Name {
	case "UserPromptSubmit":
		err := h.busy(ctx)
		if api.CodeOf(err) != api.Draining {
			return err
		}
		if busy, err := h.Parent.KeepsBusy(ctx, h.Client, h.Agent); busy || err != nil {
			return err
		}
		return Block("this agent is about to be restarted, so it begins no new task; send the prompt again in a moment")
	case "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "PermissionRequest":
		return h.busy(ctx)
	case "Stop":
		return h.stop(ctx)
	case "StopFailure":
		return errors.Join(h.idle(ctx), h.raise(ctx))
	case "SessionEnd":
		return h.idle(ctx)
	case "SessionStart":
		return h.printBootstrap(ctx)
	}
	return nil
}

func (h *Hook) busy(ctx context.Context) error {
	_, err := h.Client.Busy(ctx, h.Agent, api.BusyRequest{Hold: h.Event.Session, TTL: h.TTL})
	return err
}

func (h *Hook) idle(ctx context.Context) error {
	_, err := h.Client.Idle(ctx, h.Agent, api.BusyRequest{Hold: h.Event.Session, TTL: h.TTL})
	return err
}

func (h *Hook) stop(ctx context.Context) error {
	if len(h.Event.BackgroundTasks) > 0 {
		return h.busy(ctx)
	}
	err := errors.Join(h.withdraw(ctx), h.roll(ctx))
	if request, ok := errors.AsType[Block](err); ok {
		return request // the turn goes on, and so does its hold
	}
	return errors.Join(err, h.idle(ctx))
}

const alertPrefix = "Claude Code cannot work: "

func (h *Hook) raise(ctx context.Context) error {
	switch h.Event.Error {
	case "authentication_failed":
		return h.Client.Alert(ctx, h.Agent, alertPrefix+"its login has failed (authentication_failed). Sign it in again.")
	case "billing_error":
		return h.Client.Alert(ctx, h.Agent, alertPrefix+"its account cannot be billed (billing_error). Check the plan or the credit.")
	}
	return nil
}

// withdraw clears an alert that raise made, now that a turn has succeeded.
func (h *Hook) withdraw(ctx context.Context) error {
	agent, err := h.Client.Agent(ctx, h.Agent)
	if need := agent.Attention; need != nil && need.Code == api.AttentionAlert && strings.Contains(need.Message, alertPrefix) {
		return h.Client.ClearAlert(ctx, h.Agent)
	}
	return err
}

func (h *Hook) printBootstrap(ctx context.Context) error {
	if h.Event.Source != "startup" && h.Event.Source != "clear" {
		return nil // the old context is still there
	}
	bootstrap, err := h.Client.Bootstrap(ctx, h.Agent)
	if bootstrap == nil {
		return err
	}
	// Past 10,000 characters the model sees only a preview and a path.
	if len(bootstrap.Text) > 10_000 {
		h.Print("This handover is long. If you see only a preview, read the whole file before you go on.\n\n")
	}
	h.Print(bootstrap.Text)
	return nil
}
