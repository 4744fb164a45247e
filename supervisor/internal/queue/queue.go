// Package queue keeps the order of the requests made of each agent, and settles their conflicts by one table.
//
// A request's place is the number of its operation, so it is the same after a crash. A later request may act first, and
// an earlier one then never undoes it. The package touches no container and no agent's record.
package queue

import (
	"context"
	"slices"
	"sync"

	"github.com/drover/drover/internal/tasks/wake"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
)

// Fleet stands in for an agent's name where a request is made of the whole fleet.
const Fleet = ""

// Queue holds the places of all unfinished requests.
type Queue struct {
	changed wake.Signal

	mu          sync.Mutex
	places      map[string][]*Place // by agent
	byOperation map[*ops.Op]*Place
	effects     map[string][]effect // by agent
}

// Place is one request in one agent's order.
type Place struct {
	*ops.Scope
	Op    *ops.Op
	Agent string

	queue        *Queue
	kind         Kind
	seq          uint64
	left         chan struct{}
	wanted       context.Context
	cancelWanted context.CancelCauseFunc
}

// Open reads what must outlast a crash.
func Open(db *store.DB) (*Queue, error) {
	q := &Queue{places: map[string][]*Place{}, byOperation: map[*ops.Op]*Place{}, effects: map[string][]effect{}}
	return q, db.View(func(tx *store.Tx) error {
		return effects.Scan(tx, store.Range{}, func(agent string, list []effect) bool {
			q.effects[agent] = list
			return true
		})
	})
}

// Enter gives an operation its place until it ends, or a new kind if it has one already. It must be called in the
// order of admission.
func (q *Queue) Enter(op *ops.Op, kind Kind) {
	before := q.Of(op)
	p := q.enter(op.Scope, op, op.Agent, kind)
	q.mu.Lock()
	q.byOperation[op] = p
	q.mu.Unlock()
	if before != nil {
		before.Leave()
	}
	op.AtEnd(func() {
		p.Leave()
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.byOperation, op)
	})
}

// Of returns the place that Enter gave an operation.
func (q *Queue) Of(op *ops.Op) *Place {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.byOperation[op]
}

// EnterPart gives one agent's part in a larger operation the place that it has had since that was admitted.
// The part ends with ctx, and can end without it. The caller must Leave.
func (q *Queue) EnterPart(ctx context.Context, op *ops.Op, agent string, kind Kind) *Place {
	return q.enter(ops.NewScope(ctx), op, agent, kind)
}

// EnterParts gives each of those agents' parts in an operation its place, until that is left or the operation ends.
// It must be called in the order of admission.
func (q *Queue) EnterParts(op *ops.Op, agents []string, kind Kind) {
	for _, agent := range agents {
		op.AtEnd(q.EnterPart(op.Context(), op, agent, kind).Leave)
	}
}

// PartOf returns the place that an operation has in an agent's order, or nil.
func (q *Queue) PartOf(op *ops.Op, agent string) *Place {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.IndexFunc(q.places[agent], func(p *Place) bool { return p.Op == op }); i >= 0 {
		return q.places[agent][i]
	}
	return nil
}

func (q *Queue) enter(scope *ops.Scope, op *ops.Op, agent string, kind Kind) *Place {
	p := &Place{Scope: scope, Op: op, Agent: agent, queue: q, kind: kind, seq: op.Seq(), left: make(chan struct{})}
	p.wanted, p.cancelWanted = context.WithCancelCause(context.Background())
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.superseded(p); err != nil {
		p.Cancel(err)
	}
	if agent != Fleet { // a halt ends others only once its flag is set: see Interrupt
		for _, earlier := range q.earlier(p) {
			cause := &Superseded{Agent: agent, By: kind, Operation: op.ID}
			switch between(earlier.kind, kind) {
			case cancels:
				earlier.Cancel(cause)
				earlier.cancelWanted(cause)
			case aborts:
				earlier.Abort(cause.cutOff())
			}
		}
	}
	q.places[agent] = append(q.places[agent], p)
	return p
}

// earlier returns the places ahead of p in its agent's order. The caller holds mu.
func (q *Queue) earlier(p *Place) []*Place {
	return slices.DeleteFunc(slices.Clone(q.places[p.Agent]), func(other *Place) bool { return other.seq >= p.seq })
}

// Wanted ends when a later request cancels this one, even past its cancel point. From then on it should
// do only what it must.
func (p *Place) Wanted() context.Context { return p.wanted }

// Leave gives the place up. It may be called more than once.
func (p *Place) Leave() {
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.places[p.Agent], p)
	if i < 0 {
		return
	}
	q.places[p.Agent] = slices.Delete(q.places[p.Agent], i, i+1)
	if len(q.places[p.Agent]) == 0 {
		delete(q.places, p.Agent)
	}
	close(p.left)
	q.changed.Notify()
}

// Wait returns once the earlier requests that this one waits for have ended. It calls waiting before each wait.
func (p *Place) Wait(waiting func(why string)) error {
	p.queue.mu.Lock()
	earlier := p.queue.earlier(p)
	p.queue.mu.Unlock()
	for _, other := range earlier {
		if between(other.kind, p.kind) != waits {
			continue
		}
		waiting("waiting for " + other.Op.ID + ", an earlier " + string(other.kind))
		select {
		case <-other.left:
		case <-p.Context().Done():
			return context.Cause(p.Context())
		}
	}
	return nil
}

// Interrupt aborts the operations that conflict with a request of the whole fleet, if reaches is true for them.
func (q *Queue) Interrupt(by Kind, cause error, reaches func(*ops.Op) bool) {
	q.mu.Lock()
	var ended []*ops.Op
	for op, p := range q.byOperation {
		if between(p.kind, by) == aborts {
			ended = append(ended, op)
		}
	}
	q.mu.Unlock()
	for _, op := range ended {
		if reaches(op) {
			op.Abort(cause)
		}
	}
}

// Changed is closed when a request next leaves its place.
func (q *Queue) Changed() <-chan struct{} { return q.changed.Next() }

// Snapshot is the kinds of the unfinished requests at one moment, by agent.
type Snapshot map[string][]Kind

// Snapshot returns the queue as it is now.
func (q *Queue) Snapshot() Snapshot {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := Snapshot{}
	for agent, places := range q.places {
		for _, p := range places {
			s[agent] = append(s[agent], p.kind)
		}
	}
	return s
}

// Delays reports whether a new request of that kind would have to wait.
func (s Snapshot) Delays(agent string, kind Kind) bool {
	return slices.ContainsFunc(s[agent], func(earlier Kind) bool { return between(earlier, kind) == waits })
}
