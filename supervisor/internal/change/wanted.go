package change

import (
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// These transitions are the only changes to what the agent's record says is wanted of it.

// Desire sets the desired state, inside an Edit.
func Desire(a *roster.Agent, state api.State) {
	if a.Desired != state {
		a.Desired, a.DesiredAt, a.StopOwed = state, time.Now().UTC(), false
	}
}

// settleStop records that the agent's stop has held, if it has. An engine that is shutting down starts it again at its boot.
func (c *Change) settleStop() error {
	if e, known := c.Roster.Get(c.Agent); !known || !e.StopOwed || e.Up() || !c.Roster.EngineStayedUp(c.Swap.Shutdown) {
		return nil
	}
	return c.Set(c.Op, c.Agent, func(a *roster.Agent) { a.StopOwed = false })
}

// MarkJob names, inside an Edit, the revision that is meant to end though its spec does not say so. It may be the zero key.
func MarkJob(a *roster.Agent, revision roster.Key) { a.JobRevision = revision }

// SetRestartDue marks one life of an agent for a restart. The zero life removes the mark.
func (c *Change) SetRestartDue(name string, life roster.Life) error {
	return c.Set(c.Op, name, func(a *roster.Agent) { a.RestartDue = life })
}

// EndGivingWay decides about an agent that was stopped because others needed its port or data, once their changes are
// over. If one of them now has that, it stays stopped. Otherwise it should run again, and back is true.
func (p *Path) EndGivingWay(name string) (back bool) {
	e, known := p.Roster.Get(name)
	if !known || e.GaveWay == nil {
		return false
	}
	replaced, decided := plan.Replaced(e, p.Roster.Get)
	if !decided {
		return false
	}
	p.Roster.Update(name, func(_ *store.Tx, a *roster.Agent) error {
		back = a.GaveWay != nil && !replaced
		if back {
			Desire(a, api.StateRunning)
		}
		a.GaveWay = nil
		return nil
	})
	return back
}
