package hold

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/child"
	"github.com/drover/drover/internal/cli/client"
)

// Busy is one task's busy hold.
type Busy struct {
	Client  *client.Client
	Agent   string
	Request api.BusyRequest
	Parent  Parent
	Notef   Notef

	underParent bool // the hold was refused, and the task runs as part of its parent's work
}

// Run waits until the hold is granted, and keeps it until the task has ended.
func (h *Busy) Run(ctx context.Context, task *child.Command) error {
	if err := h.take(ctx); err != nil {
		return err
	}
	// A signal goes to the task, which may take its time: the hold lasts until the task has ended.
	defer h.release(context.WithoutCancel(ctx))
	fresh, stop := context.WithCancel(context.WithoutCancel(ctx))
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer stop()
	keeper.Go(func() { h.keep(fresh) })
	if h.underParent {
		return task.Run(ctx, nil, 0)
	}
	return task.Run(ctx, nil, 0, "DROVER_HOLD="+h.Request.Hold)
}

func (h *Busy) extend(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := h.Client.Busy(ctx, h.Agent, h.Request)
	return err
}

func (h *Busy) take(ctx context.Context) error {
	for told := false; ; told = true {
		err := h.extend(ctx)
		if api.CodeOf(err) != api.Draining && !client.Temporary(err) {
			return err
		}
		h.underParent, _ = h.Parent.KeepsBusy(ctx, h.Client, h.Agent) // without an answer it waits
		if h.underParent {
			return nil
		}
		if !told {
			h.Notef("drover: waiting to begin: %v", err)
		}
		if !client.Sleep(ctx, client.RetryEvery) {
			return fmt.Errorf("the task was not begun: %w", context.Cause(ctx))
		}
	}
}

// keep extends the hold until ctx ends. A request that is under way is allowed to finish: if it landed after
// the release, it would leave the agent busy.
func (h *Busy) keep(ctx context.Context) {
	every := time.Duration(h.Request.TTL) / 3
	for next, failing := every, false; client.Sleep(ctx, next); {
		err := h.extend(context.WithoutCancel(ctx))
		if err != nil && !failing && !h.underParent {
			h.Notef("warning: the task goes on, but its hold was not extended: %v", err)
		}
		next, failing = every, err != nil
		if failing {
			next = min(every, client.RetryEvery)
		}
	}
}

func (h *Busy) release(ctx context.Context) {
	err := retryRelease(ctx, func(ctx context.Context) error {
		_, err := h.Client.Idle(ctx, h.Agent, h.Request)
		return err
	})
	if err != nil {
		h.Notef("warning: the hold was not released, and ends by itself within %s: %v", h.Request.TTL, err)
	}
}
