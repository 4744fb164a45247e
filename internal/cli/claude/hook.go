// Package claude is drover's hook for Claude Code. It turns that program's events into busy holds,
// alerts and rollovers, through the API.
package claude

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/hold"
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

	TTL       api.Duration // how long a turn counts as busy after its last event
	AfterStop api.Duration // how long the hold outlasts a Stop, since another hook may make the turn go on
	RollAt    int          // the size of context, in tokens, at which to roll over; 0 for never
	TempDir   string       // holds what one event leaves for the next
	Print     func(string) // adds text to the model's context
}

// Run handles the event.
func (h *Hook) Run(ctx context.Context) error {
	switch h.Event.Name {
	case "UserPromptSubmit":
		return h.beginTurn(ctx)
	case "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "PermissionRequest":
		return h.keepBusy(ctx)
	case "Stop":
		return h.endTurn(ctx)
	case "StopFailure":
		return errors.Join(h.release(ctx), h.raiseAlert(ctx))
	case "SessionEnd":
		h.note(stopped).remove()
		h.note(asked).remove()
		return h.release(ctx)
	case "SessionStart":
		return h.printBootstrap(ctx)
	}
	return nil
}

func (h *Hook) beginTurn(ctx context.Context) error {
	// During a drain, a hold that exists can still be extended. Release the last turn's hold first, or this
	// prompt would be let in.
	if h.note(stopped).remove() {
		if err := h.release(ctx); err != nil {
			return err
		}
	}
	_, err := h.Client.Busy(ctx, h.Agent, h.holdFor(h.TTL))
	if api.CodeOf(err) != api.Draining {
		return err
	}
	if busy, err := h.Parent.KeepsBusy(ctx, h.Client, h.Agent); busy || err != nil {
		return err
	}
	return Block("this agent is about to be restarted, so it begins no new task; send the prompt again in a moment")
}

func (h *Hook) endTurn(ctx context.Context) error {
	err := h.withdrawAlert(ctx)
	tasks := h.Event.BackgroundTasks
	if slices.ContainsFunc(tasks, Task.endsByItself) {
		return cmp.Or(h.keepBusy(ctx), err) // a rollover can wait for the turn that follows it
	}
	confirmed, rollErr := h.roll(ctx)
	if request, ok := errors.AsType[Block](rollErr); ok {
		h.note(stopped).remove()
		return request // the turn goes on, and so does its hold
	}
	if len(tasks) > 0 && !confirmed {
		return cmp.Or(h.keepBusy(ctx), rollErr, err)
	}
	_ = h.note(stopped).write("") // without it, a prompt within AfterStop is let in during a drain, and waited for
	return cmp.Or(h.extend(ctx, h.AfterStop), rollErr, err)
}

func (h *Hook) holdFor(ttl api.Duration) api.BusyRequest {
	return api.BusyRequest{Hold: h.Event.Session, TTL: ttl}
}

// keepBusy gives the hold its whole TTL again.
func (h *Hook) keepBusy(ctx context.Context) error {
	h.note(stopped).remove()
	return h.extend(ctx, h.TTL)
}

// extend makes the hold end ttl from now. During a drain that is refused if the turn has no hold. That is no
// error: a turn inside a message or `drover work` runs without one.
func (h *Hook) extend(ctx context.Context, ttl api.Duration) error {
	_, err := h.Client.Busy(ctx, h.Agent, h.holdFor(ttl))
	if api.CodeOf(err) == api.Draining {
		return nil
	}
	return err
}

func (h *Hook) release(ctx context.Context) error {
	_, err := h.Client.Idle(ctx, h.Agent, h.holdFor(h.TTL))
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
