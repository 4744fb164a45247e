// Package heal compares each agent with its desired state, and submits the repairs. It also records what people
// do with docker itself, and raises the attentions that follow from what it sees. Containers are changed only
// through package change.
package heal

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/vitals"
)

const roundPause = 20 * time.Millisecond // between rounds, so that a burst of events costs one

// Probation returns the operation that brought an agent's revision, if that has failed its probation.
type Probation interface{ Failed(roster.Entry) string }

// Healer looks at every agent whenever the roster changes. Its own fields belong to its loop.
type Healer struct {
	core.Core
	fleet     *fleet.Fleet
	vitals    *vitals.Watcher
	probation Probation
	refusals  sync.Map            // by agent, from any goroutine: why the engine refused its last repair, if that is known
	backoffs  map[string]*backoff // by the agent's ID, so that nothing carries over to a new agent of that name
	histories map[string]history  // as stored
	booted    time.Time
	nextHalt  time.Time
	next      *tasks.Next // of the round that is under way
}

// New registers the operation that repairs an agent.
func New(c core.Core, runs *fleet.Fleet, watcher *vitals.Watcher, probation Probation) *Healer {
	h := &Healer{Core: c, fleet: runs, vitals: watcher, probation: probation, booted: time.Now(), backoffs: map[string]*backoff{}, histories: map[string]history{}}
	h.Runner.Register(api.KindHeal, ops.Kind{FailOpen: true, Enter: h.enter, Run: h.repair})
	return h
}

// Start begins to heal.
func (h *Healer) Start() {
	h.loadHistories()
	h.Tasks.Loop(roundPause, func(ctx context.Context, next *tasks.Next) {
		next.On(h.Roster.Changed(), h.Queue.Changed())
		if h.next = next; h.Roster.Status().OK {
			h.round(ctx)
		}
	})
}

func (h *Healer) round(ctx context.Context) {
	// The queue first: a request that ends between the two reads has then left its effects in the roster.
	requests := h.Queue.Snapshot()
	mayHalt := !requests.Delays(queue.Fleet, queue.HaltAgain)

	known := map[string]bool{}
	all := h.Roster.All()
	graph := plan.GraphOf(all, nil)
	for _, e := range all {
		name := e.Spec.Name
		known[e.ID] = true
		if e.At.IsZero() || e.Changing || h.Locks.Claimed(locks.StartKey(name)) {
			continue
		}
		halted := h.Halt.Stops(e.Spec)
		b := h.backoffOf(e)
		h.next.By(e.Ending.InDoubtUntil)
		if h.noticeJob(e, graph) || h.recordExits(e, b) || h.recordMissedExit(e) || h.countFailedRuns(e) {
			h.next.In(time.Second) // e is outdated, and the next round has the new record
			continue
		}
		if atRest(e) && !e.IsJob() {
			h.forget(e.ID)
		}
		h.updateAttention(e, b)
		h.noteAddresses(e)
		switch {
		case halted && slices.ContainsFunc(e.Own(), (*engine.Container).Up):
			if mayHalt && h.next.Due(h.nextHalt) {
				mayHalt, h.nextHalt = false, time.Now().Add(roster.EngineStaysUp)
				h.logRefusal(h.fleet.HaltAgain())
			}
		case !halted && e.Spec.Halts() && requests.Delays(queue.Fleet, queue.Heal): // a resume is about to start it, and reports the result
			b.since = time.Time{}
		case plan.NeedsRecovery(e, halted):
			h.recoverLeftovers(e, b, requests)
		case e.GaveWay != nil && h.Runner.Op(e.GaveWay.Operation) == nil: // its apply ended without deciding
			h.fleet.Path.EndGivingWay(name)
		case halted, e.Record != nil, requests.Delays(name, queue.Heal):
			b.since = time.Time{}
		default:
			b.recoveries = 0
			h.examine(ctx, e, b, requests)
		}
	}
	maps.DeleteFunc(h.backoffs, func(id string, _ *backoff) bool { return !known[id] })
	for id := range h.histories {
		if !known[id] {
			h.forget(id)
		}
	}
}

// recoverLeftovers submits the recovery of an interrupted swap that no operation owns.
func (h *Healer) recoverLeftovers(e roster.Entry, b *backoff, requests queue.Snapshot) {
	if requests.Delays(e.Spec.Name, queue.Recover) {
		b.since = time.Now()
		return
	}
	if b.recoveries > 0 && !h.next.Due(b.since.Add(delay(b.recoveries))) {
		return
	}
	b.recoveries, b.since = b.recoveries+1, time.Now()
	if b.recoveries > 1 && !e.Up() {
		b.repairs++
	}
	h.submit(e.Spec.Name, b, request{Leftovers: true})
}

// examine submits the repair of an agent that needs one, once its backoff has passed.
func (h *Healer) examine(ctx context.Context, e roster.Entry, b *backoff, requests queue.Snapshot) {
	name := e.Spec.Name
	if h.noticeOutsideChange(ctx, e, b) {
		return
	}
	if e.Named != nil && e.Named.Failing() {
		h.next.By(e.ReadyBy())
	}
	asked := plan.Request{Verb: plan.DoHeal}
	repair := plan.Decide(e, asked)
	reconnects := e.Detached || repair.Reason == api.Dependency
	blocked := slices.ContainsFunc(plan.Needs(e, asked, repair, h.Roster.Get), func(need plan.Need) bool {
		return need.Binding && (need.State != plan.Unchecked || h.outOfService(need.Agent))
	})
	if len(repair.Steps) == 0 || blocked || reconnects && requests.Delays(name, queue.Reconnect) {
		b.since = time.Time{}
		return
	}
	if b.since.IsZero() {
		b.since = time.Now()
	}
	switch {
	case h.Locks.Held(locks.StartKey(name)):
		h.next.In(time.Second)
	case !e.Ending.InDoubtUntil.IsZero(): // a start now would hide how it ended
	case e.Ending.Cause == roster.Signalled && !h.next.Due(b.since.Add(time.Second)): // `docker stop` has one more event to send
	case h.next.Due(b.since.Add(delay(max(b.attempts, b.crashes-1)))):
		b.attempts, b.since = b.attempts+1, time.Time{}
		if !e.Up() || repair.Reason == api.Unhealthy || len(e.Lacks) > 0 && b.failure != nil {
			b.repairs++
		}
		h.submit(name, b, request{})
	}
}

// outOfService reports whether an agent is unhealthy or paused, so that waiting for its health check is pointless.
func (h *Healer) outOfService(name string) bool {
	e, known := h.Roster.Get(name)
	return known && (e.Unhealthy() || e.Paused())
}

func (h *Healer) submit(name string, b *backoff, req request) {
	record, err := h.Runner.Submit(ops.Submission{Kind: api.KindHeal, Caller: ops.System, Agent: name, Request: req})
	h.logRefusal(record, err)
	b.repair = record.ID
}

func (h *Healer) logRefusal(_ api.Operation, err error) {
	if err != nil {
		h.Log.Warn().Err(err).Msg("a repair could not be started")
	}
}
