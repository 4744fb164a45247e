package ops

import (
	"context"
	"sync"

	"github.com/drover/drover/internal/api"
)

// Scope is work that can be cancelled until it passes its cancel point: an operation, or one agent's part in one.
type Scope struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu     sync.Mutex
	passed bool
}

// NewScope returns a scope that also ends with parent.
func NewScope(parent context.Context) *Scope {
	s := &Scope{}
	s.ctx, s.cancel = context.WithCancelCause(parent)
	return s
}

// Context ends when the work is cancelled or aborted.
func (s *Scope) Context() context.Context { return s.ctx }

// PassCancelPoint comes before the first step that cannot be taken back. It fails if a cancellation came first.
func (s *Scope) PassCancelPoint() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	s.passed = true
	return nil
}

// PastCancelPoint reports whether PassCancelPoint has succeeded.
func (s *Scope) PastCancelPoint() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.passed
}

func (s *Scope) undoCancelPoint() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passed = false
}

// Cancel ends the work with that cause unless it is past its cancel point, and reports whether it did.
func (s *Scope) Cancel(cause error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.passed {
		s.cancel(cause)
	}
	return !s.passed
}

// Abort is Cancel without the refusal. Steps that have begun still run to a safe end.
func (s *Scope) Abort(cause error) { s.cancel(cause) }

// RealCause returns why ctx ended in place of an engine call's failure: a call that drover itself cut off
// says nothing about the engine.
func RealCause(ctx context.Context, err error) error {
	if ctx.Err() != nil && api.CodeOf(err) == api.EngineUnavailable {
		return context.Cause(ctx)
	}
	return err
}
