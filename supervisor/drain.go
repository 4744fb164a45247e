package supervisor

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/drain"
)

// Drain lets agents say whether they are working.
type Drain struct{ drain *drain.Drain }

// Busy takes or extends a hold for the calling agent. A new one is refused while the agent drains.
func (d *Drain) Busy(c api.Caller, req api.BusyRequest) (api.Lease, error) {
	return d.drain.Busy(c, req)
}

// Idle ends one of the calling agent's holds, and reports whether it was live.
func (d *Drain) Idle(c api.Caller, req api.BusyRequest) (bool, error) { return d.drain.Idle(c, req) }
