// Package tasks runs background goroutines and loops, so that a shutdown can wait for all of them.
package tasks

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// Group is a set of goroutines that end together.
type Group struct {
	log  zerolog.Logger
	ctx  context.Context
	stop context.CancelCauseFunc
	mu   sync.Mutex
	wg   sync.WaitGroup
}

// NewGroup returns an empty group.
func NewGroup(log zerolog.Logger) *Group {
	g := &Group{log: log}
	g.ctx, g.stop = context.WithCancelCause(context.Background())
	return g
}

// Go runs fn, which must return once its context ends. A panic ends only fn. After Stop, Go does nothing.
func (g *Group) Go(fn func(context.Context)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() == nil {
		g.wg.Go(func() { _ = Guard(g.log, func() error { fn(g.ctx); return nil }) }) // Guard logs it
	}
}

// Context ends at Stop.
func (g *Group) Context() context.Context { return g.ctx }

// Stop tells every goroutine to end.
func (g *Group) Stop(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stop(cause)
}

// Wait returns once they have.
func (g *Group) Wait() { g.wg.Wait() }

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
