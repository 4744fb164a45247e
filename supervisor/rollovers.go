package supervisor

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/rollover"
)

// Rollovers hands an agent whose context is full over to a fresh copy of itself.
type Rollovers struct{ roller *rollover.Roller }

// Open records a pending request. One that an operator opens is passed on to the agent.
func (r *Rollovers) Open(c api.Caller, name, reason string) (api.Operation, error) {
	record, err := r.roller.Open(c, name, reason)
	return visibleTo(c, record), err
}

// Approve lets a pending roll be confirmed, and asks the agent for its handover.
func (r *Rollovers) Approve(c api.Caller, id string) (api.Operation, error) {
	record, err := r.roller.Approve(c, id)
	return visibleTo(c, record), err
}

// Confirm checks the handover and begins the roll. A refusal leaves the request usable.
func (r *Rollovers) Confirm(ctx context.Context, c api.Caller, id string) (api.Operation, error) {
	record, err := r.roller.Confirm(ctx, c, id)
	return visibleTo(c, record), err
}

// Bootstrap hands the calling agent the text that waits for it, once.
func (r *Rollovers) Bootstrap(ctx context.Context, c api.Caller) (text string, found bool, err error) {
	return r.roller.Bootstrap(ctx, c)
}
