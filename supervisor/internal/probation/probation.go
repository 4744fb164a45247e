// Package probation goes back from a release that fails after it has worked, and makes the second try after a failed
// gate. It holds no lease and makes no engine call: it reads what the roster has seen, and submits operations.
package probation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

const (
	roundPause = 20 * time.Millisecond // between rounds, so that a burst of events costs one
	firstRetry = time.Minute           // of a way back that had to wait
	lastRetry  = 16 * time.Minute
	lookEvery  = 10 * time.Second // at a revision on probation; a much longer gap shows that drover was frozen
	saveEvery  = time.Minute      // how much of a probation a crash of drover can make it repeat
)

// Watcher watches every revision that is on probation. Its own fields belong to its loop.
type Watcher struct {
	core.Core
	runs *fleet.Fleet

	mu      sync.Mutex       // for the healer, which reads seen
	seen    map[string]sight // by keyOf
	retries map[string]retry // by agent
	next    *tasks.Next
}

// sight is when a revision on probation was last seen to run, and whether it still did in the last round.
type sight struct {
	at     time.Time
	runs   bool
	outage time.Time // the last of its model, which the gateway forgets once it is over
}

type retry struct {
	of   string // what is tried
	at   time.Time
	wait time.Duration
}

// New registers the operation that rolls a failed revision back.
func New(c core.Core, runs *fleet.Fleet) *Watcher {
	w := &Watcher{Core: c, runs: runs, retries: map[string]retry{}}
	w.Runner.Register(api.KindProbation, ops.Kind{Enter: func(op *ops.Op) { w.Queue.Enter(op, queue.FailedProbation) }, Run: w.rollBack})
	return w
}

// Start begins to watch.
func (w *Watcher) Start() {
	w.Tasks.Loop(roundPause, func(_ context.Context, next *tasks.Next) {
		next.On(w.Roster.Changed(), w.Queue.Changed())
		w.next = next
		seen, owed := map[string]sight{}, w.secondTries()
		for _, e := range w.Roster.All() {
			switch p := e.Probation; {
			case p != nil && p.Failed.Reached():
				if w.due(e, fmt.Sprint(p.Operation, p.Rewinds), queue.FailedProbation) {
					w.submitRollback(e)
				}
			case owed[e.Spec.Name] != "": // it runs on what a later release has left, so no probation is judged
				if owed[e.Spec.Name] == e.Spec.Name && e.OwedSecondTry() && !e.Failure.Unconfirmed && w.due(e, e.Failure.Operation, queue.Restore) {
					w.trySecond(e)
				}
			case p != nil:
				seen[keyOf(e)] = w.watch(e, cmp.Or(w.seen[keyOf(e)], sight{at: p.SeenAt}))
			default:
				delete(w.retries, e.Spec.Name)
			}
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.seen = seen
	})
}

func keyOf(e roster.Entry) string { return e.Probation.Operation + " " + e.Spec.Name }

// Failed judges an agent at once, and returns the operation that brought its revision if that has failed its probation.
// A rollback is then sure to follow. Any goroutine may call it.
func (w *Watcher) Failed(e roster.Entry) (operation string) {
	if e.Probation == nil {
		return ""
	}
	if !e.Probation.Failed.Reached() {
		w.mu.Lock()
		last := w.seen[keyOf(e)]
		w.mu.Unlock()
		cause := plan.FailsProbation(e, w.Roster.Get, w.lastOutage(e, last))
		if !cause.Reached() || w.unsettled(e) || w.secondTries()[e.Spec.Name] != "" {
			return ""
		}
		w.edit(e, func(tx *store.Tx, a *roster.Agent) error { return w.end(tx, a, cause) })
	}
	return e.Probation.Operation
}

func (w *Watcher) lastOutage(e roster.Entry, last sight) time.Time {
	if _, at := w.runs.Path.Swap.Gateways.Outage(e); at.After(last.outage) {
		return at
	}
	return last.outage
}

// edit changes an agent that is still on that probation.
func (w *Watcher) edit(e roster.Entry, change func(*store.Tx, *roster.Agent) error) {
	w.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
		if p := a.Probation; p == nil || p.Operation != e.Probation.Operation || p.Failed.Reached() {
			return nil
		}
		return change(tx, a)
	})
}

func (w *Watcher) unsettled(e roster.Entry) bool {
	return e.Changing || e.Parked != nil || e.Record != nil || !w.Roster.Status().OK
}

// due reports whether something that is owed is to be tried now, and counts the try.
func (w *Watcher) due(e roster.Entry, what string, as queue.Kind) bool {
	r := w.retries[e.Spec.Name]
	if r.of != what {
		r = retry{of: what}
	}
	if w.unsettled(e) || w.Halt.Stops(e.Spec) || e.Paused() || w.Queue.Snapshot().Delays(e.Spec.Name, as) || !w.next.Due(r.at) {
		return false
	}
	r.wait = min(max(firstRetry, 2*r.wait), lastRetry)
	r.at = time.Now().Add(r.wait)
	w.retries[e.Spec.Name] = r
	w.next.By(r.at)
	return true
}

// worksWell reports whether an agent has been up for a while, and passes its health check. What it writes then is real work.
func worksWell(e roster.Entry) bool {
	return e.Running() && e.Now.Sub(e.Named.StartedAt) >= firstRetry && (e.Named.Check == nil || e.Named.Health == engine.Healthy)
}

// watch judges a revision, and counts the time for which it is seen to run.
func (w *Watcher) watch(e roster.Entry, last sight) sight {
	p, now := *e.Probation, sight{at: last.at, outage: last.outage}
	if w.unsettled(e) {
		return now
	}
	var unseen time.Duration
	if now.runs = e.Running() && !e.Paused(); now.runs {
		if now.at = e.Now; !last.runs || now.at.Sub(last.at) > 3*lookEvery {
			unseen = max(0, now.at.Sub(last.at)).Truncate(time.Second)
		}
		w.next.In(lookEvery)
	}
	now.outage = w.lastOutage(e, last)
	cause := plan.FailsProbation(e, w.Roster.Get, now.outage)
	over := e.Spec.Probation() == 0 || e.Rejects(p.Back.Key) || plan.Finished(e) || now.runs && unseen == 0 && w.next.Due(p.Until)
	switch {
	case cause.Reached() || over:
		w.edit(e, func(tx *store.Tx, a *roster.Agent) error { return w.end(tx, a, cause) })
	case unseen > 0 || now.runs && now.at.Sub(p.SeenAt) >= saveEvery:
		w.edit(e, func(_ *store.Tx, a *roster.Agent) error {
			history.SeenOnProbation(a, unseen)
			return nil
		})
	}
	w.next.By(e.Ending.InDoubtUntil)
	w.next.By(e.ReadyBy())
	return now
}

func (w *Watcher) end(tx *store.Tx, a *roster.Agent, cause verdict.Verdict) error {
	entry := api.Entry{Actor: api.System, Action: api.ActionProbation, Agent: a.Spec.Name, Operation: a.Probation.Operation, Outcome: "ended"}
	entry.Details.From, entry.Details.To = history.Versions(&a.Probation.Back, *a.Good)
	if !cause.Reached() {
		if history.EndProbation(a); a.Spec.Settings.Probation == 0 { // nobody has asked for it, and nothing has happened
			return nil
		}
		return w.Audit.Append(tx, entry)
	}
	history.FailProbation(a, cause)
	entry.Outcome, entry.Details.Message = string(api.Failed), "it "+cause.String()
	return errors.Join(w.stopRun(tx, a), w.Audit.Append(tx, entry))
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
