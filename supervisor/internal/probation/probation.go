// Package probation watches a new revision for a while after its gate, and rolls it back, through package fleet,
// if it fails in that time. It holds no lease and makes no engine call: it reads what the roster has seen.
package probation

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	roundPause = 20 * time.Millisecond // between rounds, so that a burst of events costs one
	retryAfter = time.Minute           // a rollback that found its agent busy, or the engine away
)

// Watcher watches every revision that is on probation.
type Watcher struct {
	core.Core
	fleet *fleet.Fleet
}

// New registers the operation that rolls a failed revision back.
func New(c core.Core, runs *fleet.Fleet) *Watcher {
	w := &Watcher{c, runs}
	w.Runner.Register(api.KindProbation, ops.Kind{Enter: func(op *ops.Op) { w.Queue.Enter(op, queue.FailedProbation) }, Run: w.rollBack})
	return w
}

// Start begins to watch.
func (w *Watcher) Start() {
	tried := map[string]time.Time{} // by agent: when its rollback was last submitted
	w.Tasks.Loop(roundPause, func(_ context.Context, next *tasks.Next) {
		next.On(w.Roster.Changed(), w.Queue.Changed())
		for _, e := range w.Roster.All() {
			if e.Probation == nil {
				delete(tried, e.Spec.Name)
			} else {
				next.By(w.examine(e, tried))
			}
		}
	})
}

// examine returns when to look again, if nothing happens before.
func (w *Watcher) examine(e roster.Entry, tried map[string]time.Time) time.Time {
	name, p := e.Spec.Name, *e.Probation
	switch {
	case e.Changing || e.Parked != nil || !w.Roster.Status().OK:
		return time.Time{}
	case !p.Failed.Reached():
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
	if !cause.Reached() && !over {
		times := []time.Time{p.Until, e.Ending.InDoubtUntil, e.ReadyBy()}
		return slices.MinFunc(slices.DeleteFunc(times, func(t time.Time) bool { return t.Before(time.Now()) && !t.Equal(p.Until) }), time.Time.Compare)
	}
	w.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
		if a.Probation == nil || a.Probation.Operation != p.Operation {
			return nil
		}
		entry := api.Entry{Actor: api.System, Action: api.ActionProbation, Agent: a.Spec.Name, Operation: p.Operation, Outcome: "ended"}
		entry.Details.From, entry.Details.To = history.Versions(a.Previous, *a.Good)
		if !cause.Reached() {
			history.EndProbation(a)
			return w.Audit.Append(tx, entry)
		}
		history.FailProbation(a, cause)
		entry.Outcome, entry.Details.Message = string(api.Failed), "it "+cause.String()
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
