package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

// Claude Code's exit codes are not drover's: 2 blocks the event, and no other code does.
const exitBlock = 2

// block is a hook's wish to block. Claude Code reads the reason from standard error.
type block string

func (b block) Error() string { return string(b) }

// hookExit sees to it that nothing but a block exits 2: a misspelt flag must not refuse every prompt.
func hookExit(err error) error {
	if _, ok := errors.AsType[block](err); ok {
		return &exitError{exitBlock, err}
	} else if err != nil {
		return &exitError{exitFailed, err}
	}
	return nil
}

// hookEvent is what Claude Code writes to a hook's standard input, as far as it matters here.
type hookEvent struct {
	Name            string            `json:"hook_event_name"`
	Session         string            `json:"session_id"`
	Transcript      string            `json:"transcript_path"`
	Source          string            `json:"source"`           // SessionStart
	StopHookActive  bool              `json:"stop_hook_active"` // Stop: a hook has made this turn go on already
	BackgroundTasks []json.RawMessage `json:"background_tasks"` // Stop
	Error           any               `json:"error"`            // StopFailure: its class. A tool's failure has one too
}

type claudeHook struct {
	*app
	c      *client.Client
	agent  string
	event  hookEvent
	hold   api.BusyRequest
	rollAt int
}

func hookCommand(a *app) *cobra.Command {
	h := &claudeHook{app: a, hold: api.BusyRequest{TTL: api.Duration(10 * time.Minute)}}
	claude := &cobra.Command{
		Use:   "claude",
		Short: "The one command for every Claude Code hook: drain, alerts and rollover",
		Long: `The one command for every Claude Code hook. It reads the event from standard input.

It keeps the agent busy during a turn, refuses a new prompt during a drain, raises an alert when
the login or the billing fails, and carries out rollovers. It never blocks the agent because
drover cannot be reached.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return h.run(cmd.Context()) },
	}
	claude.Flags().IntVar(&h.rollAt, "roll-at", 0, "roll over once the context holds so many `tokens`")
	claude.Flags().Var((*ttlFlag)(&h.hold.TTL), "ttl", "how long a turn counts as busy after its last event")
	return group("hook", "Hooks for agents' own tools", claude)
}

func (h *claudeHook) run(ctx context.Context) error {
	if err := json.NewDecoder(h.stdin).Decode(&h.event); err != nil {
		return fmt.Errorf("standard input is not a Claude Code hook's JSON: %w", err)
	}
	h.hold.Hold = h.event.Session
	budget := 20 * time.Second
	if h.event.Name == "SessionEnd" {
		budget = time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

	var err error
	if h.c, err = h.client(); err == nil {
		if h.agent, err = h.self(ctx, h.c); err == nil {
			err = h.handle(ctx)
		}
	}
	if _, ok := errors.AsType[block](err); ok {
		return err
	} else if err != nil {
		h.warn(err.Error())
	}
	return nil
}

// handle writes to standard output only at SessionStart, since that output enters the context.
func (h *claudeHook) handle(ctx context.Context) error {
	switch h.event.Name {
	case "UserPromptSubmit":
		err := h.busy(ctx)
		if api.CodeOf(err) != api.Draining {
			return err
		}
		if covered, err := h.covered(ctx, h.c, h.agent); covered || err != nil {
			return err
		}
		return block("this agent is about to be restarted, so it begins no new task; send the prompt again in a moment")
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

func (h *claudeHook) busy(ctx context.Context) error {
	_, err := h.c.Busy(ctx, h.agent, h.hold)
	return err
}

func (h *claudeHook) idle(ctx context.Context) error {
	_, err := h.c.Idle(ctx, h.agent, h.hold)
	return err
}

func (h *claudeHook) stop(ctx context.Context) error {
	if len(h.event.BackgroundTasks) > 0 {
		return h.busy(ctx)
	}
	err := errors.Join(h.withdraw(ctx), h.roll(ctx))
	if request, ok := errors.AsType[block](err); ok {
		return request // the turn goes on, and so does its hold
	}
	return errors.Join(err, h.idle(ctx))
}

const alertPrefix = "Claude Code cannot work: "

func (h *claudeHook) raise(ctx context.Context) error {
	switch h.event.Error {
	case "authentication_failed":
		return h.c.Alert(ctx, h.agent, alertPrefix+"its login has failed (authentication_failed). Sign it in again.")
	case "billing_error":
		return h.c.Alert(ctx, h.agent, alertPrefix+"its account cannot be billed (billing_error). Check the plan or the credit.")
	}
	return nil
}

// withdraw clears an alert that raise made, now that a turn has succeeded.
func (h *claudeHook) withdraw(ctx context.Context) error {
	agent, err := h.c.Agent(ctx, h.agent)
	if need := agent.Attention; need != nil && need.Code == api.AttentionAlert && strings.Contains(need.Message, alertPrefix) {
		return h.c.ClearAlert(ctx, h.agent)
	}
	return err
}

func (h *claudeHook) printBootstrap(ctx context.Context) error {
	if h.event.Source != "startup" && h.event.Source != "clear" {
		return nil // the old context is still there
	}
	bootstrap, err := h.c.Bootstrap(ctx, h.agent)
	if bootstrap == nil {
		return err
	}
	// Past 10,000 characters the model sees only a preview and a path.
	if len(bootstrap.Text) > 10_000 {
		h.printf("This handover is long. If you see only a preview, read the whole file before you go on.\n")
	}
	h.printVerbatim(bootstrap.Text)
	return nil
}
