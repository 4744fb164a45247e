package roster

import (
	"time"

	"github.com/drover/drover/internal/engine"
)

const sigkill = 9

// A call that the last drover sent as it died can land this long into the next one's life.
const inFlight = 2 * time.Second

// Cause is what the engine's events say of a container's exit.
type Cause int

// The causes.
const (
	Unseen    Cause = iota // it runs, or ended while drover was not listening
	Itself                 // it exited or crashed
	Killed                 // SIGKILL
	Signalled              // it ended after another signal: perhaps a stop whose last event is on its way
	Stopped                // `docker stop`, or an engine that is shutting down
)

// Ending is how a container's last life ended, as far as drover saw.
type Ending struct {
	Cause    Cause
	AtBoot   bool // its stop signal came so soon after drover's boot that the last drover may have sent it
	ExitCode *int // of its last exit, which an inspection forgets at the next start
	Crashes  int  // exits of this container that nobody asked for
}

// trace is the last event of each kind, in the engine's time. The engine's versions order a stop's
// events differently, so nothing here depends on their order.
type trace struct {
	start, signal, kill, die, stop time.Time
	atBoot                         bool
	inBackoff                      bool // it was stopped between two restarts, which sends no signal
	exit, crashes                  int
}

func (t *trace) add(ev engine.Event, last *engine.Container, booted time.Time) {
	switch ev.Action {
	case "start":
		t.start = ev.Time
	case "kill":
		if ev.Signal == sigkill {
			t.kill = ev.Time
		} else {
			t.signal, t.atBoot = ev.Time, time.Since(booted) < inFlight
		}
	case "die":
		t.die, t.exit = ev.Time, ev.Exit
		if t.signal.IsZero() || t.signal.Before(t.start) {
			t.crashes++
		}
	case "stop":
		t.stop = ev.Time
		t.inBackoff = last != nil && last.Status == engine.Restarting
	}
}

func (t *trace) ending(c *engine.Container) Ending {
	if t == nil {
		return Ending{}
	}
	e := Ending{Crashes: t.crashes}
	if !t.die.IsZero() {
		e.ExitCode = new(t.exit)
	}
	thisLife := func(at time.Time) bool { return !at.IsZero() && !at.Before(c.StartedAt) }
	e.AtBoot = t.atBoot && thisLife(t.signal)
	switch {
	case c.Up():
	// A stop whose signal went out before drover listened is a dead drover's, not a person's.
	case thisLife(t.stop) && (thisLife(t.signal) || t.inBackoff):
		e.Cause = Stopped
	case thisLife(t.signal):
		e.Cause = Signalled
	case thisLife(t.kill) || thisLife(t.stop):
		e.Cause = Killed
	case thisLife(t.die):
		e.Cause = Itself
	}
	return e
}
