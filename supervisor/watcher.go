package supervisor

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/swap"
)

// watcher follows a change, and may hold it back.
type watcher interface {
	swap.Observer
	// Waiting says that the change waits for something other than the engine.
	Waiting(phase api.Phase, why string)
	// Proceed is the last step before the agent's start lease, and follows any drain.
	Proceed(ctx context.Context) error
	// Touch is the point of no return.
	Touch(ctx context.Context) error
}

// reopening lets a stopped agent take holds again, so that the fresh one can work during its gate.
type reopening struct {
	watcher
	c *change
}

func (r reopening) Starting() error {
	r.c.turn.reopen()
	return r.watcher.Starting()
}

// solo is the watcher of an operation that changes one agent.
type solo struct{ op *ops.Op }

func (s solo) Waiting(_ api.Phase, why string) { s.op.Say(why) }
func (s solo) Proceed(context.Context) error   { return nil }
func (s solo) Touch(context.Context) error     { return s.op.Touch() }
func (s solo) Down()                           { s.op.Say("stopping " + s.op.Agent) }
func (s solo) Gating()                         { s.op.Say("waiting for " + s.op.Agent + " to be ready") }
func (s solo) Ready()                          { s.op.Say("checking that " + s.op.Agent + " stays up") }

func (s solo) Starting() error {
	s.op.Say("starting " + s.op.Agent)
	return nil
}
