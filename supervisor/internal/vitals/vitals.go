// Package vitals watches running agents for the failures that a health check misses: max_busy, max_memory and
// probe_every. It writes what it finds into the agent's record and raises the attentions; the healer then restarts
// the agent. An agent with none of those settings costs no engine call.
package vitals

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/tasks"
)

const roundPause = 250 * time.Millisecond // between rounds, so that a burst of events costs one

// Engine is what watching asks of Docker.
type Engine interface {
	Usage(ctx context.Context, id string) (engine.Usage, error)
}

// Watcher watches all agents.
type Watcher struct {
	Engine   Engine
	Commands *command.Runner
	Locks    *locks.Manager
	Log      zerolog.Logger
	Roster   *roster.Roster
	Drain    *drain.Drain
	// ProbeEnv gives the variables with which a probe's model calls do not make its agent busy.
	ProbeEnv func(spec.Spec) []string
}

// subject is one life of an agent, with the settings that it is watched for. When any of it changes, the
// watching begins again.
type subject struct {
	name       string
	life       roster.Life
	maxBusy    time.Duration
	probeEvery time.Duration
	maxMemory  int64
}

func subjectOf(e roster.Entry) subject {
	s := e.Spec.Settings
	return subject{e.Spec.Name, e.Life(), time.Duration(s.MaxBusy), time.Duration(s.ProbeEvery), s.MaxMemory}
}

func watched(s spec.Settings) bool { return s.MaxBusy > 0 || s.ProbeEvery > 0 || s.MaxMemory > 0 }

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	stops := map[subject]context.CancelFunc{}
	for tasks.Sleep(ctx, roundPause) == nil {
		changed, wanted := w.Roster.Changed(), map[subject]bool{}
		for _, e := range w.Roster.All() {
			w.refresh(e)
			if e.Running() && watched(e.Spec.Settings) {
				wanted[subjectOf(e)] = true
			}
		}
		for s, stop := range stops {
			if !wanted[s] {
				stop()
				delete(stops, s)
			}
		}
		for s := range wanted {
			if stops[s] == nil {
				stops[s] = w.begin(ctx, &watching, s)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// begin gives each setting a goroutine, so that a command that hangs delays nothing else.
func (w *Watcher) begin(ctx context.Context, watching *sync.WaitGroup, s subject) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	run := func(set bool, watch func(context.Context, subject) error) {
		if set {
			watching.Go(func() {
				_ = ops.Guard(w.Log, func() error { return watch(ctx, s) }) // only ctx ends it, or a bug, which Guard logs
			})
		}
	}
	run(s.maxBusy > 0, w.watchBusy)
	run(s.probeEvery > 0, w.watchProbe)
	run(s.maxMemory > 0, w.watchMemory)
	return stop
}

// look returns the agent, and whether it can be judged now: it is past its gate, is not being changed or paused,
// and the engine answers.
func (w *Watcher) look(s subject) (roster.Entry, bool) {
	e, known := w.Roster.Get(s.name)
	return e, known && subjectOf(e) == s && e.Running() && !e.Paused() && !e.Changing &&
		e.Named.ID == e.Container && w.Roster.Status().OK
}

// record changes an agent's vitals, in one transaction with the attentions that follow from them.
func (w *Watcher) record(e roster.Entry, change func(*roster.Vitals)) {
	w.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
		if a.ID != e.ID {
			return nil
		}
		change(&a.Vitals)
		now := e
		now.Agent = a
		a.Vitals = current(now)
		return w.show(tx, now)
	})
}
