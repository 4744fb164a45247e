// Package halt is the flag of the emergency stop. It stops nothing itself: whatever would start an agent asks it.
package halt

import (
	"context"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
)

const (
	flags = store.Bucket[string]("supervisor.flags")
	key   = "halt" // present during a halt, and holds the ID of the operation that called it
)

// Err is the cause with which a halt refuses and ends things.
var Err = api.Errorf(api.Halted, "the fleet is halted; `drover resume` ends the halt")

// Flag says whether the fleet is halted.
type Flag struct {
	changed func()

	mu    sync.Mutex
	ctx   context.Context // ends with a halt; a resume makes a new one
	begin context.CancelCauseFunc
}

// Open reads the flag. changed is called whenever it is set or cleared.
func Open(db *store.DB, changed func()) (*Flag, error) {
	f := &Flag{changed: changed}
	f.ctx, f.begin = context.WithCancelCause(context.Background())
	return f, db.View(func(tx *store.Tx) error {
		id, err := f.CalledBy(tx)
		f.show(id != "")
		return err
	})
}

// CalledBy returns the operation that called the present halt, or "" outside one.
func (f *Flag) CalledBy(tx *store.Tx) (string, error) {
	id, _, err := flags.Get(tx, key)
	return id, err
}

// Set begins a halt.
func (f *Flag) Set(tx *store.Tx, operation string) error {
	tx.After(func() { f.show(true) })
	return flags.Put(tx, key, operation)
}

// Clear ends the halt that an operation called. If a later one has been called since, it fails with Err.
func (f *Flag) Clear(tx *store.Tx, operation string) error {
	id, err := f.CalledBy(tx)
	if err != nil {
		return err
	}
	if id != "" && id != operation {
		return Err
	}
	tx.After(func() { f.show(false) })
	return flags.Delete(tx, key)
}

// Refuse is the admission check of whatever would start an agent with that spec. It reads the flag in the
// admitting transaction, so an operation is either refused or there for the halt to cancel.
func (f *Flag) Refuse(tx *store.Tx, s spec.Spec) error {
	id, err := f.CalledBy(tx)
	if id != "" && s.Halts() {
		return Err
	}
	return err
}

// Context returns the context that a halt ends, or has ended, for an agent with that spec.
func (f *Flag) Context(s spec.Spec) context.Context {
	if !s.Halts() {
		return context.Background()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ctx
}

// Stops reports whether a halt keeps an agent with that spec down now.
func (f *Flag) Stops(s spec.Spec) bool { return f.Context(s).Err() != nil }

// Active reports whether the fleet is halted.
func (f *Flag) Active() bool { return f.Stops(spec.Spec{}) }

func (f *Flag) show(halted bool) {
	f.mu.Lock()
	defer f.changed()
	defer f.mu.Unlock()
	if halted {
		f.begin(Err)
	} else if f.ctx.Err() != nil {
		f.ctx, f.begin = context.WithCancelCause(context.Background())
	}
}
