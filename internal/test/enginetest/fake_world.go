package enginetest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

func (f *Fake) with(container string, fn func(*box)) {
	f.locked(func() {
		if b := f.find(container); b != nil {
			fn(b)
		} else if !f.ignoresMissing {
			panic("enginetest: no container " + container)
		}
	})
}

// IgnoreMissing lets a test act on a container that is gone, to no effect. Until then, that panics.
func (f *Fake) IgnoreMissing() { f.locked(func() { f.ignoresMissing = true }) }

// Containers lists them all, newest first, also while the engine is down.
func (f *Fake) Containers() (all []engine.Summary) {
	f.locked(func() { all = f.list(func(*box) bool { return true }) })
	return all
}

// Container inspects one, also while the engine is down.
func (f *Fake) Container(container string) (c engine.Container, found bool) {
	f.locked(func() {
		if b := f.find(container); b != nil {
			c, found = b.snapshot(), true
		}
	})
	return c, found
}

// Blueprint is what a container was made from.
func (f *Fake) Blueprint(container string) (bp engine.Blueprint) {
	f.with(container, func(b *box) { bp = b.blueprint })
	return bp
}

// OnStart has check called after every start, a restart policy's too, with the containers that were Up at that instant.
func (f *Fake) OnStart(check func(running []engine.Summary)) { f.locked(func() { f.onStart = check }) }

// Run is `docker run`: it starts a container that is not drover's, and returns its ID. The policy
// "always" stays as it is.
func (f *Fake) Run(s spec.Spec) (id string, err error) {
	f.locked(func() {
		var b *box
		if b, err = f.create(engine.Blueprint{Name: s.Name, Image: s.Image, Spec: s}); err == nil {
			id, err = b.ID, f.start(b)
		}
	})
	return id, err
}

// Start is a person's `docker start`.
func (f *Fake) Start(container string) (err error) {
	f.with(container, func(b *box) { err = f.start(b) })
	return err
}

// Stop is a person's `docker stop`. It does not wait for a container that is slow to stop.
func (f *Fake) Stop(container string) { f.with(container, func(b *box) { f.stop(b, 10*time.Second) }) }

// Kill is a person's `docker kill`, which disarms the restart policy.
func (f *Fake) Kill(container string) {
	f.with(container, func(b *box) {
		b.stopped = true
		f.kill(b)
	})
}

// Remove is a person's `docker rm -f`.
func (f *Fake) Remove(container string) {
	f.with(container, func(b *box) {
		b.stopped = true
		f.kill(b)
		f.destroy(b)
	})
}

// Pause is a person's `docker pause` or `docker unpause`.
func (f *Fake) Pause(container string, paused bool) {
	f.with(container, func(b *box) {
		if paused {
			f.pause(b)
		} else {
			f.unpause(b)
		}
	})
}

// Signal is a person's `docker kill -s` with a signal that the process survives. It disarms the restart policy.
func (f *Fake) Signal(container string, signal int) {
	f.with(container, func(b *box) {
		if b.hasProcess() {
			b.stopped = true
			f.signal(b, signal)
		}
	})
}

// Restart is a person's `docker restart -t 0`.
func (f *Fake) Restart(container string) (err error) {
	f.with(container, func(b *box) {
		f.stop(b, 0)
		f.kill(b)
		err = f.start(b)
	})
	return err
}

// PruneContainers is `docker container prune`.
func (f *Fake) PruneContainers() { f.locked(f.pruneContainers) }

func (f *Fake) pruneContainers() {
	for _, c := range f.list(func(b *box) bool { return !b.Up() }) {
		f.destroy(f.containers[c.ID])
	}
}

// Prune is `docker system prune -af`: it removes stopped containers, then the networks that nothing runs on
// and the images that no container needs. Volumes stay.
func (f *Fake) Prune() {
	f.locked(func() {
		f.pruneContainers()
		f.pruneNetworks()
		for _, id := range slices.Sorted(maps.Keys(f.images)) {
			if len(f.list(func(b *box) bool { return b.ImageID == id })) == 0 {
				delete(f.images, id)
				maps.DeleteFunc(f.tags, func(_, tagged string) bool { return tagged == id })
				f.emit(engine.Event{Image: true, Action: "delete", ID: id})
			}
		}
	})
}

// Crash makes a container's process exit by itself, if it has one.
func (f *Fake) Crash(container string, code int) {
	f.with(container, func(b *box) {
		if b.hasProcess() {
			f.exit(b, code)
		}
	})
}

// OOM has the kernel kill a container's process, if it has one.
func (f *Fake) OOM(container string) {
	f.with(container, func(b *box) {
		if b.hasProcess() {
			b.OOMKilled = true
			f.announce(b, "oom")
			f.exit(b, 137)
		}
	})
}

// SetHealth gives the engine's verdict at once. An unhealthy container's check fails until its next start.
func (f *Fake) SetHealth(container string, health engine.Health) {
	f.with(container, func(b *box) {
		if b.Status == engine.Running && b.Check != nil {
			b.sick = health == engine.Unhealthy
			if b.Probe = (engine.Probe{}); b.sick {
				b.Probe = engine.Probe{Failures: b.Check.Retries, Failed: true, Output: notReady}
			}
			f.judge(b, health)
		}
	})
}

// Behave changes what one container does, from its next start or stop on.
func (f *Fake) Behave(container string, does Behaviour) {
	f.with(container, func(b *box) { b.does = does })
}

// MeasureNoMemory has every container's use of memory read as zero, as on a host without the memory cgroup.
func (f *Fake) MeasureNoMemory() { f.locked(func() { f.noMemory = true }) }

// Leak has a running container use that much more memory than the 64 MiB it starts with, until it stops.
func (f *Fake) Leak(container string, bytes uint64) {
	f.with(container, func(b *box) {
		if b.run != nil {
			b.run.leaked = bytes
		}
	})
}

// TakePort has another program take a published port, or give it up.
func (f *Fake) TakePort(port string, taken bool) { f.locked(func() { f.ports[port] = taken }) }

// SetSelf names the container that drover itself runs in.
func (f *Fake) SetSelf(container string) { f.with(container, func(b *box) { f.self = b.ID }) }

// Down breaks every connection and refuses new ones. The containers run on, unless Shutdown came first.
func (f *Fake) Down() { f.locked(f.disconnect) }

func (f *Fake) disconnect() {
	f.cut()
	f.boots++
	clear(f.watchers)
}

// Shutdown begins a graceful shutdown: Ping fails, and every container is stopped with the same events
// as a person's stop, while other calls are still served. Down completes it.
func (f *Fake) Shutdown() {
	f.locked(func() {
		f.stopping = true
		for _, c := range f.list(func(b *box) bool { return b.Up() }) {
			f.stop(f.containers[c.ID], 10*time.Second)
		}
	})
}

// PowerCut takes the host down: every process ends, and no event tells of it.
func (f *Fake) PowerCut() { f.locked(f.powerCut) }

func (f *Fake) powerCut() {
	f.disconnect()
	f.stopping = true
	for _, b := range f.containers {
		if b.hasProcess() {
			f.exit(b, 255)
		} else if b.Up() {
			b.finish()
		}
	}
}

// Up lets clients connect again. After Shutdown or PowerCut the engine boots, and first starts what
// the restart policies bring back.
func (f *Fake) Up() {
	f.locked(func() {
		if f.stopping && !f.closed {
			f.powerCut()
			f.stopping = false
			all := f.list(func(b *box) bool { return !b.StartedAt.IsZero() && b.comesBack() })
			for i := range all {
				_ = f.start(f.containers[all[len(all)-1-i].ID]) // one that cannot start stays down
			}
		}
		if f.link.Err() != nil && !f.closed {
			f.link, f.cut = context.WithCancel(context.Background())
		}
		f.release()
	})
}

// Reboot is a power cut and a boot.
func (f *Fake) Reboot() {
	f.PowerCut()
	f.Up()
}
