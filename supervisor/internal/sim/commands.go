package sim

import (
	"context"
	"sync/atomic"

	"github.com/drover/drover/internal/test/enginetest"
)

var AsksIfWorking = XDrover(`"busy": ["working"]`, `"drain_timeout": "1m"`)

// WorkingCommand puts the busy command "working" into every image.
func (w *World) WorkingCommand() (working *atomic.Bool, asked *atomic.Int32) {
	working, asked = new(atomic.Bool), new(atomic.Int32)
	w.Fake.Command("working", func(context.Context, enginetest.Exec) int {
		if asked.Add(1); working.Load() {
			return 0
		}
		return 1
	})
	return working, asked
}

// Suspendable is an agent whose drain lives in its data, and so outlasts its container.
type Suspendable struct {
	Drained, Working atomic.Bool
	Drains           atomic.Int32
}

func (w *World) Suspendable() *Suspendable {
	s := &Suspendable{}
	w.Fake.Command("suspend", func(context.Context, enginetest.Exec) int {
		s.Drains.Add(1)
		s.Drained.Store(true)
		if s.Working.Load() {
			return 1
		}
		return 0
	})
	w.Fake.Command("resume", func(context.Context, enginetest.Exec) int {
		s.Drained.Store(false)
		return 0
	})
	return s
}

// Switchable is a command whose exit code a test sets. While that is Hangs, it runs until it is ended.
type Switchable struct{ Exit, Runs, Running, Unmarked atomic.Int32 }

const Hangs = -1

func (w *World) Switchable(name string, exit int32) *Switchable {
	s := &Switchable{}
	s.Exit.Store(exit)
	w.Fake.Command(name, func(ctx context.Context, call enginetest.Exec) int {
		s.Runs.Add(1)
		s.Running.Add(1)
		defer s.Running.Add(-1)
		if call.Env["DROVER_PROBE"] != "1" {
			s.Unmarked.Add(1)
		}
		if s.Exit.Load() == Hangs {
			<-ctx.Done()
		}
		return int(s.Exit.Load())
	})
	return s
}
