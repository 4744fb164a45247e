package enginetest

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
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
	networks  map[string]int  // the generation of each that it is connected to
	working   <-chan struct{} // of a worker: closed when its program has returned
	callers   []netip.Addr
	requests  []string
	address   int  // while it has a process
	portless  bool // it has lost its published ports

	run     *run // nil unless it is Up
	stopped bool // through the API, which disarms the restart policy
	backoff time.Duration
	sick    bool // SetHealth has made the check fail, until the next start
}

// run is one life of a container's process, or the wait for its restart.
type run struct {
	began  time.Time
	ctx    context.Context // ends with it
	end    context.CancelFunc
	timers []*time.Timer
	ports  []Port
	stops  int      // that wait for it
	held   []func() // what its process would have done while it was paused
	leaked uint64   // bytes of memory, beyond what it starts with
	checks int      // counts the times that its health check was suspended
}

func (b *box) snapshot() engine.Container {
	c := b.Container
	c.Labels, c.Volumes, c.Joins = maps.Clone(c.Labels), maps.Clone(c.Volumes), slices.Clone(c.Joins)
	c.Mounts = slices.Clone(c.Mounts)
	if c.Status != engine.Running {
		c.Health = ""
	}
	if b.hasProcess() {
		c.Networks, c.Missing = b.wiring()
		if len(c.Networks) > 0 {
			c.Addresses = []string{fmt.Sprintf("10.0.%d.%d", b.address/256, b.address%256)}
		}
	} else {
		c.Probe = engine.Probe{}
	}
	return c
}

func (b *box) begin(status engine.Status) {
	b.Status, b.run = status, &run{began: time.Now(), ports: b.does.Ports}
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
	b.address = f.freeAddress()
	b.begin(engine.Running)
	b.StartedAt = f.stamp()
	b.ExitCode, b.OOMKilled, b.sick, b.Probe = 0, false, false, engine.Probe{}
	if b.does.Output != "" {
		b.output = append(b.output, logLine{b.StartedAt, b.does.Output})
	}
	if b.does.Exits {
		f.exitAfter(b, b.does.ExitAfter, b.does.ExitCode)
	}
	if b.does.Starts != nil {
		if code := b.does.Starts(f.diskOf(b)); code != 0 {
			f.exitAfter(b, 0, code)
		}
	}
	if b.Check != nil {
		b.Health = engine.Starting
		f.probeLater(b)
	}
	f.announce(b, "start")
	if check := f.onStart; check != nil {
		running := f.list(func(b *box) bool { return b.Up() })
		f.later = append(f.later, func() { check(running) })
	}
	return nil
}

// exitAfter has the process end by itself, which it cannot while it is paused.
func (f *Fake) exitAfter(b *box, d time.Duration, code int) {
	f.after(b, max(d, time.Millisecond), func() {
		if b.Status == engine.Paused {
			b.run.held = append(b.run.held, func() { f.exitAfter(b, 0, code) })
			return
		}
		f.exit(b, code)
	})
}

func (f *Fake) obstacle(b *box) (exit int, err error) {
	if err := f.lostNetwork(b); err != nil {
		return 128, err
	}
	for _, id := range b.Joins {
		if other := f.find(id); other == nil || other.Status != engine.Running {
			return 128, refused("cannot join the namespace of a non running container: %s", id)
		}
	}
	for _, port := range b.blueprint.Spec.Ports {
		taken := f.ports[port.Published]
		for _, other := range f.containers {
			for _, theirs := range other.blueprint.Spec.Ports {
				taken = taken || other.hasProcess() && !other.portless && theirs.Published == port.Published && theirs.Protocol == port.Protocol
			}
		}
		if taken && port.Published != "" && !b.portless {
			if f.dropsNetworks {
				b.networks, b.portless = nil, true
			}
			return 128, engine.Refused("Bind for 0.0.0.0:" + port.Published + " failed: port is already allocated")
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
	for _, c := range f.list(func(w *box) bool { return w.working != nil && w.hasProcess() && slices.Contains(w.Joins, b.ID) }) {
		f.exit(f.containers[c.ID], 137)
	}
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
	leave := func() {
		if b.does.Stops != nil {
			b.does.Stops(f.diskOf(b))
		}
		f.exit(b, 0)
	}
	switch takes := b.does.StopTakes; {
	case takes == 0:
		leave()
	case takes <= timeout:
		f.after(b, takes, leave)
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

// notReady is what the test agent's health check prints when it fails.
const notReady = "stat /dev/agent-ready: no such file or directory"

// probe is the engine's own health check.
func (f *Fake) probe(b *box) {
	b.Probe.Failed, b.Probe.Output = true, notReady
	switch {
	case b.ready():
		b.Probe = engine.Probe{}
		f.judge(b, engine.Healthy)
	case b.Health != engine.Starting || time.Since(b.run.began) >= b.Check.StartPeriod:
		if b.Probe.Failures++; b.Probe.Failures >= b.Check.Retries {
			f.judge(b, engine.Unhealthy)
		}
	}
	f.probeLater(b)
}

func (f *Fake) probeLater(b *box) {
	checks := b.run.checks
	f.after(b, b.Check.Interval, func() {
		if b.run.checks == checks {
			f.probe(b)
		}
	})
}

// pause also suspends the health check, which leaves the verdict Unhealthy with no event.
func (f *Fake) pause(b *box) {
	if b.Status != engine.Running {
		return
	}
	b.Status = engine.Paused
	if b.Check != nil {
		b.Health = engine.Unhealthy
		b.run.checks++
	}
	f.announce(b, "pause")
}

func (f *Fake) unpause(b *box) {
	if b.Status != engine.Paused {
		return
	}
	b.Status = engine.Running
	if b.Check != nil {
		f.probeLater(b)
	}
	for _, fn := range b.run.held {
		f.after(b, 0, fn)
	}
	b.run.held = nil
	f.announce(b, "unpause")
}

func (f *Fake) judge(b *box, health engine.Health) {
	if b.Health != health {
		b.Health = health
		f.announce(b, "health_status")
	}
}
