package enginetest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/engine"
)

// box is a container. The methods in this file expect the fake's lock to be held.
type box struct {
	engine.Container
	serial    int
	blueprint engine.Blueprint
	does      Behaviour
	env       map[string]string
	mounts    map[string]string // target to volume, named ones too
	files     files
	output    []logLine

	run      *run // nil unless it is Up
	stopped  bool // through the API, which disarms the restart policy
	backoff  time.Duration
	failures int  // of the health check, in a row
	sick     bool // SetHealth has made the check fail, until the next start
}

// run is one life of a container's process, or the wait for its restart.
type run struct {
	began  time.Time
	ctx    context.Context // ends with it
	end    context.CancelFunc
	timers []*time.Timer
	stops  int // that wait for it
}

func (b *box) snapshot() engine.Container {
	c := b.Container
	c.Labels, c.Volumes, c.Joins = maps.Clone(c.Labels), maps.Clone(c.Volumes), slices.Clone(c.Joins)
	if c.Status != engine.Running {
		c.Health = ""
	}
	return c
}

func (b *box) begin(status engine.Status) {
	b.Status, b.run = status, &run{began: time.Now()}
	b.run.ctx, b.run.end = context.WithCancel(context.Background())
}

func (b *box) finish() {
	for _, timer := range b.run.timers {
		timer.Stop()
	}
	b.run.end()
	b.Status, b.run = engine.Exited, nil
}

// after calls fn under the lock, unless the container's present run has ended by then.
func (f *Fake) after(b *box, d time.Duration, fn func()) {
	r := b.run
	r.timers = append(r.timers, time.AfterFunc(d, func() {
		f.locked(func() {
			if b.run == r {
				fn()
			}
		})
	}))
}

func (f *Fake) start(b *box) error {
	switch {
	case b.Status == engine.Paused:
		return refused("cannot start a paused container, try unpause instead")
	case b.Up():
		return nil // also while a stop is pending, which then still ends it
	}
	b.stopped, b.RestartCount, b.backoff = false, 0, 0
	return f.launch(b)
}

func (f *Fake) launch(b *box) error {
	if code, err := f.obstacle(b); err != nil {
		b.ExitCode = code // and no event
		return err
	}
	b.begin(engine.Running)
	b.StartedAt = f.stamp()
	b.ExitCode, b.OOMKilled, b.sick, b.failures = 0, false, false, 0
	if b.does.Output != "" {
		b.output = append(b.output, logLine{b.StartedAt, b.does.Output})
	}
	if b.does.Exits {
		f.after(b, max(b.does.ExitAfter, time.Millisecond), func() { f.exit(b, b.does.ExitCode) })
	}
	if b.Check != nil {
		b.Health = engine.Starting
		f.after(b, b.Check.Interval, func() { f.probe(b) })
	}
	f.announce(b, "start")
	if check := f.onStart; check != nil {
		running := f.list(func(b *box) bool { return b.Up() })
		f.later = append(f.later, func() { check(running) })
	}
	return nil
}

func (f *Fake) obstacle(b *box) (exit int, err error) {
	for _, id := range b.Joins {
		if other := f.find(id); other == nil || other.Status != engine.Running {
			return 128, refused("cannot join the namespace of a non running container: %s", id)
		}
	}
	for _, port := range b.blueprint.Spec.Ports {
		taken := f.ports[port.Published]
		for _, other := range f.containers {
			for _, theirs := range other.blueprint.Spec.Ports {
				taken = taken || other.hasProcess() && theirs.Published == port.Published && theirs.Protocol == port.Protocol
			}
		}
		if taken && port.Published != "" {
			return 128, refused("Bind for 0.0.0.0:%s failed: port is already allocated", port.Published)
		}
	}
	if b.does.CannotStart {
		return 127, refused(`unable to start container process: exec: "/missing": no such file or directory`)
	}
	return 0, nil
}

func (b *box) hasProcess() bool { return b.Status == engine.Running || b.Status == engine.Paused }

// exit ends the process, and applies the restart policy.
func (f *Fake) exit(b *box, code int) {
	stops := b.run.stops
	b.finish()
	b.ExitCode = code
	b.FinishedAt = f.stamp()
	maps.DeleteFunc(f.execs, func(_ string, e *execution) bool { return e.box == b })
	if !b.stopped && !f.stopping && b.comesBack() {
		if b.FinishedAt.Sub(b.StartedAt) >= 10*time.Second {
			b.backoff = 0
		}
		b.backoff = min(max(2*b.backoff, 100*time.Millisecond), time.Minute)
		b.RestartCount++
		b.begin(engine.Restarting)
		f.after(b, b.backoff, func() {
			b.finish()
			_ = f.launch(b) // if that fails the engine gives up, in silence
		})
	}
	f.emit(engine.Event{Action: "die", ID: b.ID, Name: b.Name, Exit: code})
	for range stops {
		f.announce(b, "stop")
	}
}

// comesBack applies the policy as the engine does at its boot, where `always` and `on-failure` forget a stop.
func (b *box) comesBack() bool {
	name, count, _ := strings.Cut(b.Policy, ":")
	limit, _ := strconv.Atoi(count)
	return name == "always" || name == "unless-stopped" && !b.stopped ||
		name == "on-failure" && b.ExitCode != 0 && (limit == 0 || b.RestartCount < limit)
}

// stop begins a stop, which needs no client to finish. It returns the run that will end, if any.
func (f *Fake) stop(b *box, timeout time.Duration) *run {
	r := b.run
	if r == nil {
		return nil
	}
	b.stopped = b.stopped || !f.stopping
	if b.Status == engine.Restarting {
		b.finish()
		f.announce(b, "stop")
		return r
	}
	r.stops++
	f.signal(b, 15)
	switch takes := b.does.StopTakes; {
	case takes == 0:
		f.exit(b, 0)
	case takes <= timeout:
		f.after(b, takes, func() { f.exit(b, 0) })
	default:
		f.after(b, timeout, func() { f.kill(b) })
	}
	return r
}

func (f *Fake) signal(b *box, signal int) {
	f.emit(engine.Event{Action: "kill", ID: b.ID, Name: b.Name, Signal: signal})
}

func (f *Fake) kill(b *box) {
	switch {
	case b.hasProcess():
		f.signal(b, 9)
		f.exit(b, 137)
	case b.Up():
		b.finish()
	}
}

func (f *Fake) destroy(b *box) {
	delete(f.containers, b.ID)
	f.announce(b, "destroy")
}

func (b *box) ready() bool {
	return b.run != nil && !b.sick && time.Since(b.run.began) >= b.does.ReadyAfter
}

// probe is the engine's own health check.
func (f *Fake) probe(b *box) {
	switch {
	case b.ready():
		b.failures = 0
		f.judge(b, engine.Healthy)
	case b.Health != engine.Starting || time.Since(b.run.began) >= b.Check.StartPeriod:
		if b.failures++; b.failures >= b.Check.Retries {
			f.judge(b, engine.Unhealthy)
		}
	}
	f.after(b, b.Check.Interval, func() { f.probe(b) })
}

func (f *Fake) judge(b *box, health engine.Health) {
	if b.Health != health {
		b.Health = health
		f.announce(b, "health_status")
	}
}
