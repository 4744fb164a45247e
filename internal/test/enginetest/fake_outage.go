package enginetest

import (
	"context"
	"time"

	"github.com/drover/drover/internal/engine"
)

// Freeze stops the engine's process, or lets it go on. Meanwhile containers run, events are held back, and each
// call waits until its time is up: engine.PingTimeout for Ping and Boot, a minute for the others.
func (f *Fake) Freeze(frozen bool) {
	f.locked(func() {
		f.frozen = frozen
		f.release()
		for w := range f.watchers {
			w.poke()
		}
	})
}

// QueueCalls gives the engine systemd's docker.socket, or takes it away. A call that would fail because the
// engine is shutting down or away then waits for Up, for as long as on a frozen engine.
func (f *Fake) QueueCalls(queues bool) {
	f.locked(func() {
		f.queues = queues
		f.release()
	})
}

// DownLive stops an engine that has live-restore. Containers and their execs run on, but once it is Up again
// it knows nothing of those execs.
func (f *Fake) DownLive() {
	f.locked(func() {
		f.disconnect()
		clear(f.execs)
	})
}

// release has the calls that are held look again.
func (f *Fake) release() {
	close(f.changed)
	f.changed = make(chan struct{})
}

// admit waits until the engine reads a call.
func (f *Fake) admit(ctx context.Context, call string) error {
	limit, pings := time.Minute, call == "Ping" || call == "Boot"
	if pings {
		limit = engine.PingTimeout
	}
	dials := pings || call == "Events" // an engine that is shutting down serves only its old connections
	for deadline := time.Now().Add(limit); ; {
		var held bool
		var changed <-chan struct{}
		f.locked(func() {
			away := f.link.Err() != nil || f.stopping && dials
			held, changed = !f.closed && (f.frozen || f.queues && away), f.changed
		})
		if !held {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return engine.Interrupted(ctx)
		case <-time.After(time.Until(deadline)):
			return engine.ErrUnknown
		}
	}
}
