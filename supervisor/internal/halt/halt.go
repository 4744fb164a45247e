// Package halt is the flag of the emergency stop. It stops nothing itself: whatever would start an agent asks it.
package halt

import (
	"context"
	"sync"

	"github.com/rs/zerolog"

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
	db      *store.DB
	log     zerolog.Logger
	changed func()
	mark    mark // after Open, only the store's writer uses it

	mu    sync.Mutex
	ctx   context.Context // ends with a halt; a resume makes a new one
	begin context.CancelCauseFunc
}

// Open reads the flag. changed is called whenever it is set or cleared.
func Open(db *store.DB, dataDir string, log zerolog.Logger, changed func()) (*Flag, error) {
	f := &Flag{db: db, log: log, changed: changed, mark: mark{dir: dataDir}}
	f.ctx, f.begin = context.WithCancelCause(context.Background())
	if unstored := f.mark.read(); unstored != "" {
		_, err := db.UpdateOrHold(func(tx *store.Tx) error { return f.Set(tx, unstored) })
		return f, err
	}
	f.setMark(markNone)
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
	tx.After(func() {
		if f.show(true); f.db.Health().OK {
			f.setMark(markNone)
		} else {
			f.setMark(operation)
		}
	})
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
	tx.After(func() {
		f.setMark(markNone)
		f.show(false)
	})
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

func (f *Flag) setMark(ending string) {
	if err := f.mark.set(ending); err != nil {
		f.log.Warn().Err(err).Msg("a halt or a resume that the database cannot store may not outlast a crash")
	}
}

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
