// Package core holds the parts that nearly every package of the supervisor works with.
package core

import (
	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Core is embedded by each package's main type.
type Core struct {
	Store    *store.DB
	Locks    *locks.Manager
	Audit    *audit.Log
	Log      zerolog.Logger
	Roster   *roster.Roster
	Runner   *ops.Runner
	Queue    *queue.Queue
	Halt     *halt.Flag
	Tasks    *tasks.Group
	Commands *command.Runner
}

// Edit changes an agent's record for an operation, even while the store is failing.
func (c Core) Edit(op *ops.Op, name string, edit func(*store.Tx, *roster.Agent) error) error {
	return op.Commit(func(tx *store.Tx) error {
		return c.Roster.Edit(tx, name, func(a *roster.Agent) error { return edit(tx, a) })
	})
}

// Set is Edit for a change that is only to the record, and cannot fail.
func (c Core) Set(op *ops.Op, name string, edit func(*roster.Agent)) error {
	return c.Edit(op, name, func(_ *store.Tx, a *roster.Agent) error {
		edit(a)
		return nil
	})
}
