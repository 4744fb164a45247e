// Package probation watches a new revision for a while after its gate, and rolls it back, through package change,
// if it fails in that time. It holds no lease and makes no engine call: it reads what the roster has seen.
package probation

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/tasks"
)

const (
	roundPause = 20 * time.Millisecond // between rounds, so that a burst of events costs one
	retryAfter = time.Minute           // a rollback that found its agent busy, or the engine away
)

// Config is what a Watcher is made from.
type Config struct {
	Audit  *audit.Log
	Log    zerolog.Logger
	Roster *roster.Roster
	Runner *ops.Runner
	Queue  *queue.Queue
	Halt   *halt.Flag
	Path   *change.Path
}

// Watcher watches every revision that is on probation.
type Watcher struct{ Config }

// New registers the operation that rolls a failed revision back.
func New(cfg Config) *Watcher {
	w := &Watcher{cfg}
	w.Runner.Register(api.KindProbation, ops.Kind{Enter: func(op *ops.Op) { w.Queue.Enter(op, queue.FailedProbation) }, Run: w.rollBack})
	return w
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	tried := map[string]time.Time{} // by agent: when its rollback was last submitted
	for tasks.Sleep(ctx, roundPause) == nil {
		agents, requests := w.Roster.Changed(), w.Queue.Changed()
		var alarm tasks.Alarm
		alarm.Reset(time.Hour)
		for _, e := range w.Roster.All() {
			if e.Probation == nil {
				delete(tried, e.Spec.Name)
			} else {
				alarm.WakeBy(w.examine(e, tried))
			}
		}
		select {
		case <-agents:
		case <-requests:
		case <-alarm.Rings():
		case <-ctx.Done():
		}
	}
}

// examine returns when to look again, if nothing happens before.
func (w *Watcher) examine(e roster.Entry, tried map[string]time.Time) time.Time {
	name, p := e.Spec.Name, *e.Probation
	switch {
	case e.Changing || e.Parked != nil || !w.Roster.Status().OK:
		return time.Time{}
	case p.Failed == "":
		return w.watch(e)
	case w.Halt.Stops(e.Spec) || e.Paused() || w.Queue.Snapshot().Delays(name, queue.FailedProbation):
		return time.Time{}
	case time.Since(tried[name]) >= retryAfter:
		tried[name] = time.Now()
		_, err := w.Runner.Submit(ops.Submission{
			Kind: api.KindProbation, Caller: ops.System, Agent: name, Request: requestFor(e),
			Admit: func(tx *store.Tx, _ *ops.Op) error { return w.Halt.Refuse(tx, e.Spec) },
		})
		if err != nil {
			w.Log.Warn().Err(err).Str("agent", name).Msg("the rollback of a failed revision could not be started")
		}
	}
	return tried[name].Add(retryAfter)
}

func (w *Watcher) watch(e roster.Entry) time.Time {
	p := *e.Probation
	cause := plan.FailsProbation(e, w.Roster.Get)
	over := e.Spec.Settings.Probation == 0 || e.Previous == nil || e.Rejects(e.Previous.Key) || !time.Now().Before(p.Until)
	if cause == "" && !over {
		times := []time.Time{p.Until, e.Ending.InDoubtUntil, e.ReadyBy()}
		return slices.MinFunc(slices.DeleteFunc(times, func(t time.Time) bool { return t.Before(time.Now()) && !t.Equal(p.Until) }), time.Time.Compare)
	}
	w.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
		if a.Probation == nil || a.Probation.Operation != p.Operation {
			return nil
		}
		entry := api.Entry{Actor: api.System, Action: api.ActionProbation, Agent: a.Spec.Name, Operation: p.Operation, Outcome: "ended"}
		entry.Details.From, entry.Details.To = history.Versions(a.Previous, *a.Good)
		if cause == "" {
			a.Probation = nil
			return w.Audit.Append(tx, entry)
		}
		a.Probation.Failed, entry.Outcome, entry.Details.Message = cause, string(api.Failed), "it "+cause
		if a.Previous.Image != a.Good.Image {
			a.FailedProbation = a.Good.Image
		}
		if err := w.stopRun(tx, a); err != nil {
			return err
		}
		return w.Audit.Append(tx, entry)
	})
	return time.Time{}
}

// stopRun ends the run that is still spreading the revision. A scheduled one goes on with other images, and like
// every upgrade it skips this one from now on.
func (w *Watcher) stopRun(tx *store.Tx, a *roster.Agent) error {
	op := w.Runner.Op(a.Probation.Operation)
	if op == nil || op.Agent != queue.Fleet || op.Record().Actor == api.System || len(op.Record().Result.Remaining) == 0 {
		return nil
	}
	cause := api.Errorf(api.GateFailed, "the run was stopped, because the new revision of %s %s, and is being rolled back", a.Spec.Name, a.Probation.Failed)
	tx.After(func() {
		op.Update(func(r *ops.Record) { r.Result.StoppedEarly = new(api.StopAgentFailed) })
		op.Abort(ops.Partial{Err: cause})
	})
	return op.SaveCancel(tx, cause)
}
