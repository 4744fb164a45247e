// Package vitals watches running agents for the failures that a health check misses: max_busy, max_memory and
// probe_every. It writes what it finds into the agent's record and raises the attentions; the healer then restarts
// the agent. An agent with none of those settings costs no engine call.
package vitals

import (
	"context"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/roster"
)

const roundPause = 250 * time.Millisecond // between rounds, so that a burst of events costs one

// Engine is what watching asks of Docker.
type Engine interface {
	Usage(ctx context.Context, id string) (engine.Usage, error)
}

// Watcher watches all agents.
type Watcher struct {
	core.Core
	Engine Engine
	Drain  *drain.Drain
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

// Start begins to watch.
func (w *Watcher) Start() {
	stops := map[subject]context.CancelFunc{}
	w.Tasks.Loop(roundPause, func(ctx context.Context, next *tasks.Next) {
		next.On(w.Roster.Changed())
		wanted := map[subject]bool{}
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
				stops[s] = w.begin(ctx, s)
			}
		}
	})
}

// begin gives each setting a goroutine, so that a command that hangs delays nothing else.
func (w *Watcher) begin(ctx context.Context, s subject) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	run := func(set bool, watch func(context.Context, subject) error) {
		if set {
			w.Tasks.Go(func(context.Context) { _ = watch(ctx, s) }) // only ctx ends it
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
