package queue

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// effects holds, by agent, the requests that acted while an earlier one was unfinished: the last of each kind.
// That earlier one may be resumed after a crash, or be a run that has not yet chosen its agents.
const effects = store.Bucket[[]effect]("queue.effects")

type effect struct {
	Kind      Kind   `json:"kind"`
	Seq       uint64 `json:"seq"`
	Operation string `json:"operation"`
}

// Superseded is why a request ended without acting. Its code is api.Cancelled.
type Superseded struct {
	Agent     string
	By        Kind
	Operation string
}

func (s *Superseded) Error() string {
	return fmt.Sprintf("a later %s of %s (%s) took the place of this request", s.By, s.Agent, s.Operation)
}

func (s *Superseded) Unwrap() error { return api.Errorf(api.Cancelled, "%s", s.Error()) }

// Reason is how a run counts an agent whose part was superseded.
func (s *Superseded) Reason() api.Reason {
	if slices.Contains(deletes, s.By) {
		return api.SkipDeleted
	}
	return api.SkipSuperseded
}

// cutOff is the cause for a request that had begun, and so has failed.
func (s *Superseded) cutOff() *api.Error {
	return api.Errorf(api.NotRunning, "%s was stopped by force (%s)", s.Agent, s.Operation)
}

// Check fails with Superseded if a later request has acted in this one's place. Only under the agent's start lease
// does the answer stay true.
func (p *Place) Check() error {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return p.queue.superseded(p)
}

func (q *Queue) superseded(p *Place) error {
	for _, later := range slices.Backward(q.effects[p.Agent]) {
		if does := between(p.kind, later.Kind); later.Seq > p.seq && (does == supersedes || does == cancels) {
			return &Superseded{Agent: p.Agent, By: later.Kind, Operation: later.Operation}
		}
	}
	return nil
}

// OvertakenBy reports whether that operation is a later one that has changed the agent's revision.
func (p *Place) OvertakenBy(operation string) bool {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return slices.ContainsFunc(p.queue.effects[p.Agent], func(e effect) bool {
		return e.Kind == NewRevision && e.Seq > p.seq && e.Operation == operation
	})
}

// StoppedSince reports whether a later request has stopped the agent.
func (p *Place) StoppedSince() bool {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return slices.ContainsFunc(p.queue.effects[p.Agent], func(e effect) bool { return slices.Contains(stops, e.Kind) && e.Seq > p.seq })
}

// HasEarlier reports whether an earlier request is unfinished that may concern the agent. If none is, there is
// no need to call TakeEffect.
func (p *Place) HasEarlier() bool {
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(slices.Concat(q.places[p.Agent], q.places[Fleet]), func(other *Place) bool { return other.seq < p.seq })
}

// TakeEffect records that the request acts now, and ends the earlier ones that it supersedes. The caller holds
// the agent's start lease.
func (p *Place) TakeEffect(tx *store.Tx, newRevision bool) error {
	if !p.HasEarlier() {
		return nil
	}
	q := p.queue
	if err := q.dropOldEffects(tx); err != nil {
		return err
	}
	list, _, err := effects.Get(tx, p.Agent)
	if err != nil {
		return err
	}
	if newRevision {
		list = p.addEffect(list, NewRevision)
	}
	list = p.addEffect(list, p.kind)
	tx.After(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.effects[p.Agent] = list
		for _, earlier := range q.earlier(p) {
			if err := q.superseded(earlier); err != nil {
				earlier.Cancel(err)
			}
		}
	})
	return effects.Put(tx, p.Agent, list)
}

func (p *Place) addEffect(list []effect, kind Kind) []effect {
	list = slices.DeleteFunc(list, func(e effect) bool { return e.Kind == kind && e.Seq <= p.seq })
	return append(list, effect{Kind: kind, Seq: p.seq, Operation: p.Op.ID})
}

// dropOldEffects forgets the agents whose effects are older than every unfinished operation.
func (q *Queue) dropOldEffects(tx *store.Tx) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	oldest := ^uint64(0)
	for _, p := range q.byOperation {
		oldest = min(oldest, p.seq)
	}
	for _, agent := range slices.Collect(maps.Keys(q.effects)) {
		list, _, err := effects.Get(tx, agent)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(list, func(e effect) bool { return e.Seq > oldest }) {
			continue
		}
		delete(q.effects, agent)
		if err := effects.Delete(tx, agent); err != nil {
			return err
		}
	}
	return nil
}

// Forget ends the requests that were made of an agent which is now removed, whenever they were admitted,
// so that none of them reaches a new agent of that name.
func (p *Place) Forget(tx *store.Tx) error {
	p.queue.mu.Lock()
	places := slices.Clone(p.queue.places[p.Agent])
	p.queue.mu.Unlock()
	cause := api.Errorf(api.Cancelled, "%s was removed by %s", p.Agent, p.Op.ID)
	for _, other := range places {
		if between(other.kind, Removed) != aborts {
			continue
		}
		tx.After(func() { other.Abort(cause) })
		if err := other.Op.SaveCancel(tx, cause); err != nil {
			return err
		}
	}
	return nil
}
