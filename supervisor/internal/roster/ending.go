package roster

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/engine"
)

// Linux's numbers, whatever drover itself runs on.
const (
	sigint  = 2
	sigquit = 3
	sigkill = 9
	sigterm = 15
)

const (
	// A call that the last drover sent as it died can land this long into the next one's life.
	inFlight = 2 * time.Second
	// A stop's last event can come this long after the exit.
	stopLag = time.Second
	// keptExits bounds the exits of one container that wait to be audited.
	keptExits = 32
)

// Cause is what the engine's events say of a container's exit.
type Cause int

// The causes.
const (
	Unseen    Cause = iota // it runs, or ended while drover was not listening
	Itself                 // it exited or crashed
	Killed                 // SIGKILL
	Signalled              // it ended on a signal that asks for that, or by a stop whose last event is on its way
	Stopped                // `docker stop`, or an engine that is shutting down
)

// Ending is how a container's last life ended, as far as drover saw.
type Ending struct {
	Cause        Cause
	atBoot       bool      // its stop signal came so soon after drover's boot that the last drover may have sent it
	ExitCode     *int      // of its last exit, which an inspection forgets at the next start
	Exits        []Exit    // the latest of this container that no stop asked for, oldest first
	InDoubtUntil time.Time // unless zero, an event may still show until then that its last exit was a stop
}

// Exit is the end of one life.
type Exit struct {
	At     time.Time     // in the engine's time
	Heard  time.Time     // in drover's
	Ran    time.Duration // zero if its start is not known
	Code   int
	OOM    bool
	Killed bool // by `docker kill`
}

// trace is the last event of each kind, in the engine's time. The engine's versions order a stop's
// events differently, so nothing here depends on their order.
type trace struct {
	start, signal, kill, oom, die, stop time.Time

	heardFrom    time.Time // when drover began to listen, in its own time
	askedToEnd   time.Time // the last signal that means that, unlike a HUP
	obeyed       bool      // its last exit came within its grace of such a signal
	inDoubtUntil time.Time
	atBoot       bool
	inBackoff    bool // it was stopped between two restarts, which sends no signal
	exit         int
	exits        []Exit
}

// add takes an event, with the container as it was last seen, if it was, and the life that drover last began to stop.
func (t *trace) add(ev engine.Event, last *engine.Container, stopping Life, booted time.Time) {
	switch ev.Action {
	case "start":
		t.start = ev.Time
	case "oom":
		t.oom = ev.Time
	case "kill":
		if ev.Signal == sigkill {
			t.kill = ev.Time
			return
		}
		t.signal, t.atBoot = ev.Time, time.Since(booted) < inFlight
		if ev.Signal == sigterm || ev.Signal == sigint || ev.Signal == sigquit {
			t.askedToEnd = ev.Time
		}
	case "die":
		t.addExit(ev, last, stopping)
	case "stop":
		t.stop = ev.Time
		t.inBackoff = last != nil && last.Status == engine.Restarting
		if n := len(t.exits); n > 0 && t.exits[n-1].At.Equal(t.die) && time.Now().Before(t.inDoubtUntil) {
			t.exits = t.exits[:n-1]
		}
		t.inDoubtUntil = time.Time{}
	}
}

// addExit keeps an exit that followed a signal in doubt for a moment, since any signal can be a container's stop signal.
func (t *trace) addExit(ev engine.Event, last *engine.Container, stopping Life) {
	began, grace := t.start, stopLag
	if last != nil {
		grace += last.StopTimeout
		if began.IsZero() {
			began = last.StartedAt
		}
	}
	thisLife := func(at time.Time) bool { return !at.IsZero() && !at.Before(t.start) }
	t.die, t.exit, t.inDoubtUntil = ev.Time, ev.Exit, time.Time{}
	t.obeyed = thisLife(t.askedToEnd) && ev.Time.Sub(t.askedToEnd) <= grace
	// The signal may have gone out just before drover listened. Until its first look, it knows neither the grace nor the life.
	signalled := thisLife(t.signal) || t.start.IsZero() && (last == nil || time.Since(t.heardFrom) <= grace)
	byDrover := stopping.Container == ev.ID && (LifeOf(last) == stopping || last == nil && t.start.IsZero())
	stopped := (byDrover || thisLife(t.stop)) && signalled // the stop's own event may come late
	if signalled && !stopped {
		t.inDoubtUntil = time.Now().Add(stopLag)
	}
	if t.obeyed || stopped {
		return
	}
	exit := Exit{At: ev.Time, Heard: time.Now(), Code: ev.Exit, OOM: thisLife(t.oom) && ev.Exit == 128+sigkill, Killed: thisLife(t.kill)}
	if !began.IsZero() {
		exit.Ran = max(0, ev.Time.Sub(began))
	}
	// Entries share the slice, so it is never changed in place.
	t.exits = append(slices.Clip(t.exits[max(0, len(t.exits)-keptExits+1):]), exit)
}

// StopUnderWay reports whether a stop that the last drover had begun may still end that container of an agent.
func (r *Roster) StopUnderWay(name, container string) bool {
	e, _ := r.Get(name)
	c := e.withID(container)
	return c != nil && c.Up() && e.StoppedByDrover == LifeOf(c) && time.Since(r.booted) < inFlight+c.StopTimeout
}

// removal is the ending of a container that is gone, if a stop came first, as in `docker compose down`.
func (t *trace) removal(last Life) Ending {
	e := t.ending(&engine.Container{StartedAt: time.UnixMicro(last.Started)})
	if e.atBoot || e.Cause != Stopped && (e.Cause != Signalled || e.InDoubtUntil.IsZero()) {
		return Ending{}
	}
	return Ending{Cause: e.Cause, InDoubtUntil: e.InDoubtUntil}
}

func (t *trace) ending(c *engine.Container) Ending {
	if t == nil {
		return Ending{}
	}
	e := Ending{Exits: t.exits}
	if !t.die.IsZero() {
		e.ExitCode = new(t.exit)
	}
	inDoubt := time.Now().Before(t.inDoubtUntil)
	if inDoubt {
		e.InDoubtUntil = t.inDoubtUntil
		if n := len(t.exits); n > 0 && t.exits[n-1].At.Equal(t.die) {
			e.Exits = t.exits[:n-1]
		}
	}
	thisLife := func(at time.Time) bool { return !at.IsZero() && !at.Before(c.StartedAt) }
	e.atBoot = t.atBoot && thisLife(t.signal)
	switch {
	case c.Up():
	// A stop whose signal went out before drover listened is a dead drover's, not a person's.
	case thisLife(t.stop) && (thisLife(t.signal) || t.inBackoff):
		e.Cause = Stopped
	case thisLife(t.signal) && (t.obeyed || inDoubt || !thisLife(t.die)):
		e.Cause = Signalled
	case thisLife(t.kill) || thisLife(t.stop):
		e.Cause = Killed
	case thisLife(t.die):
		e.Cause = Itself
	}
	return e
}
