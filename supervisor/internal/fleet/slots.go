package fleet

import (
	"context"

	"github.com/drover/drover/internal/api"
)

// A slot is the right to have one agent down. The first item that moves to an image is also its canary:
// no other item with that image gets a slot until the canary has passed its whole gate.

// trySlot takes a slot and, for an image that is not yet proven, the canary's role. It does not wait.
func (it *item) trySlot() bool {
	r := it.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if it.slot {
		return true
	}
	untried := it.image != "" && !r.proven[it.image]
	if r.free == 0 || untried && r.canaries[it.image] != nil && r.canaries[it.image] != it {
		return false
	}
	if untried {
		r.canaries[it.image] = it
	}
	r.free--
	it.slot = true
	return true
}

// takeSlot waits for a slot.
func (it *item) takeSlot() error {
	if it.Over() {
		return nil
	}
	ctx := it.Context()
	it.expect() // its image may have changed while it waited
	for {
		moved := it.run.moved.Next()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if it.trySlot() {
			return nil
		}
		it.Doing(api.PhaseWaiting, it.Agent+" is idle, and waits for the agents ahead of it")
		select {
		case <-moved:
		case <-ctx.Done():
		}
	}
}

// Up gives up the slot, and keeps the canary's role. An agent that is up costs no downtime while its min_uptime passes.
func (it *item) Up() {
	r := it.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if it.slot {
		it.slot = false
		r.free++
		r.moved.Notify()
	}
}

// stepAside gives up the slot and the canary's role.
func (it *item) stepAside() {
	it.Up()
	r := it.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.canaries[it.image] == it {
		delete(r.canaries, it.image)
		r.moved.Notify()
	}
}

// Waiting lets other agents go ahead meanwhile.
func (it *item) Waiting(phase api.Phase, why string) {
	it.stepAside()
	it.Doing(phase, why)
}
