package supervisor

import (
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/releases"
	"github.com/drover/drover/supervisor/internal/roster"
)

// This is all that the tests' simulated world, internal/sim, needs beyond what a user can do and see.

// UseRegistry has releases looked up there, instead of in the images' own registries.
func (c *Config) UseRegistry(registry releases.Registry) { c.registry = registry }

// Roster returns the agents' records.
func (s *Supervisor) Roster() *roster.Roster { return s.core.Roster }

// LimitRoom sets how many operations may be unfinished at once.
func (s *Supervisor) LimitRoom(room int) { s.core.Runner.Room = room }

// LeaveGates ends every gate at once, so that Close waits for none.
func (s *Supervisor) LeaveGates() { s.leaveGates(ops.ErrShutdown) }
