package supervisor

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/fleet"
)

// Halt is the emergency stop. It is a flag, and changes no desired state.
type Halt struct{ runs *fleet.Fleet }

// Halt cancels every operation and stops every agent at once, whatever leases and drains say.
func (h *Halt) Halt(c api.Caller) (api.Operation, error) {
	record, err := h.runs.Halt(c)
	return visibleTo(c, record), err
}

// Resume ends the halt, and starts the agents whose desired state is running.
func (h *Halt) Resume(c api.Caller) (api.Operation, error) {
	record, err := h.runs.Resume(c)
	return visibleTo(c, record), err
}
