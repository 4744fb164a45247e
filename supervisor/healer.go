package supervisor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = time.Minute
	stableRun    = 30 * time.Second      // clears the backoff, and a crash loop
	loopAfter    = 5                     // crashes or repairs without a stable run between them
	roundPause   = 20 * time.Millisecond // between rounds, so that a burst of events costs one
)

// healer compares each agent with its desired state whenever the roster changes, and orders the repairs.
// Its fields belong to its goroutine.
type healer struct {
	*path
	halt  *Halt
	fleet *Fleet

	charts   map[string]*chart // by the agent's ID, so that nothing carries over to a new agent of that name
	nextHalt time.Time
	wakeAt   time.Time
}

// chart is an agent's recent trouble.
type chart struct {
	revision   roster.Key
	container  string
	seen       int // of that container's crashes
	crashes    int
	repairs    int
	attempts   int // repairs, and replacements of an agent that runs well on a lost network
	recoveries int
	since      time.Time // when its present trouble was noticed, or the last repair of it ended

	following roster.Life // what a person seems to have stopped or started
	noticed   time.Time
}

type healRequest struct {
	Leftovers bool `json:"leftovers,omitempty"`
}

func newHealer(p *path, halt *Halt, fleet *Fleet) *healer {
	h := &healer{path: p, halt: halt, fleet: fleet, charts: map[string]*chart{}}
	p.runner.Register(api.KindHeal, ops.Kind{FailOpen: true, Run: h.repair})
	return h
}

func (h *healer) run(ctx context.Context) {
	for sleep(ctx, roundPause) == nil {
		agents, operations := h.roster.Changed(), h.runner.Changed()
		h.wakeAt = time.Now().Add(time.Hour)
		if h.roster.Status().OK {
			if bug := ops.Guard(h.log, func() error { return h.round(ctx) }); bug != nil {
				h.due(time.Now().Add(time.Second))
			}
		}
		select {
		case <-agents:
		case <-operations:
		case <-time.After(time.Until(h.wakeAt)):
		case <-ctx.Done():
		}
	}
}

// due reports whether that time has come. If not, the healer wakes for it.
func (h *healer) due(at time.Time) bool {
	if !time.Now().Before(at) {
		return true
	}
	if at.Before(h.wakeAt) {
		h.wakeAt = at
	}
	return false
}

func (h *healer) round(ctx context.Context) error {
	// Operations first: one that ends between the two reads has then left its effects in the roster.
	live := map[string][]*ops.Op{}
	for _, op := range h.runner.Live(func(*ops.Op) bool { return true }) {
		live[op.Agent] = append(live[op.Agent], op)
	}
	anyOf := func(agent string, match func(*ops.Op) bool) bool { return slices.ContainsFunc(live[agent], match) }
	halting := anyOf("", func(op *ops.Op) bool { return op.Kind == api.KindHalt })
	resuming := anyOf("", func(op *ops.Op) bool { return op.Kind == api.KindResume })

	known := map[string]bool{}
	for _, e := range h.roster.All() {
		name := e.Spec.Name
		known[e.ID] = true
		if e.At.IsZero() || e.Changing || h.locks.Claimed(locks.StartKey(name)) {
			continue
		}
		halted := h.halt.over(e.Spec).Err() != nil
		c := h.chartOf(e)
		h.flag(e, c)
		switch {
		case halted && slices.ContainsFunc(e.Own(), (*engine.Container).Up):
			if !halting && !resuming && h.due(h.nextHalt) {
				halting, h.nextHalt = true, time.Now().Add(settleTime)
				h.report(h.halt.enforce())
			}
		case len(plan.Recover(e, halted).Steps) > 0:
			if anyOf(name, recovers) {
				c.since = time.Now()
			} else if c.recoveries == 0 || h.due(c.since.Add(backoff(c.recoveries))) {
				if c.recoveries, c.since = c.recoveries+1, time.Now(); c.recoveries > 1 && !e.Up() {
					c.repairs++
				}
				h.order(name, healRequest{Leftovers: true})
			}
		case halted, resuming && e.Spec.Halts(), anyOf(name, changesState):
			c.since = time.Time{}
		default:
			c.recoveries = 0
			h.examine(ctx, e, c)
		}
	}
	maps.DeleteFunc(h.charts, func(id string, _ *chart) bool { return !known[id] })
	return nil
}

func recovers(op *ops.Op) bool {
	if op.Kind != api.KindHeal {
		return false
	}
	req, err := ops.Request[healRequest](op)
	return err == nil && req.Leftovers
}

// changesState reports whether an operation is about to see to its agent's container anyway.
func changesState(op *ops.Op) bool {
	return op.Kind == api.KindHeal || op.Kind == api.KindStart || ends(op.Kind)
}

// chartOf brings an agent's chart up to date.
func (h *healer) chartOf(e roster.Entry) *chart {
	c := h.charts[e.ID]
	var revision roster.Key
	if e.Good != nil {
		revision = e.Good.Key
	}
	if c == nil || c.revision != revision {
		c = &chart{revision: revision}
		h.charts[e.ID] = c
	}
	if e.Named != nil {
		if c.container != e.Named.ID || e.Ending.Crashes < c.seen {
			c.container, c.seen = e.Named.ID, 0
		}
		c.crashes += e.Ending.Crashes - c.seen
		c.seen = e.Ending.Crashes
	}
	if h.settled(e, c) {
		c.crashes, c.repairs, c.attempts = 0, 0, 0
	}
	return c
}

// settled reports whether an agent's trouble is over.
func (h *healer) settled(e roster.Entry, c *chart) bool {
	if e.Desired == api.StateStopped && !e.Up() || e.Done() || e.Stillborn() && e.Good == nil {
		return true
	}
	troubled := c.crashes+c.attempts > 0 || e.Needs(api.AttentionCrashLoop)
	well := e.Running() && e.Named.Health != engine.Unhealthy && e.Named.Health != engine.Starting && !e.Detached
	return troubled && well && h.due(e.Named.StartedAt.Add(stableRun))
}

// flag raises and clears the attentions that follow from what is seen.
func (h *healer) flag(e roster.Entry, c *chart) {
	set := func(code string, on bool, message string) {
		if on == e.Needs(code) {
			return
		}
		h.edit(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
			if on {
				return h.roster.Raise(tx, a, api.System, api.Attention{Code: code, Message: message})
			}
			return h.roster.Clear(tx, a, api.System, code)
		})
	}
	name := e.Spec.Name
	set(api.AttentionNameTaken, e.Foreign != nil, "a container that is not drover's has its name: take that over with "+
		"`drover apply --takeover`, or let the agent go with `drover rm --keep "+name+"`")
	if count := max(c.crashes, c.repairs); count >= loopAfter {
		set(api.AttentionCrashLoop, true, fmt.Sprintf("it has gone down %d times without a stable run; see `drover logs %s`", count, name))
	} else if e.Needs(api.AttentionCrashLoop) && h.settled(e, c) {
		set(api.AttentionCrashLoop, false, "")
	}
}

// examine orders the repair of an agent that needs one, once its backoff has passed.
func (h *healer) examine(ctx context.Context, e roster.Entry, c *chart) {
	name := e.Spec.Name
	if h.follow(ctx, e, c) {
		return
	}
	repair := plan.Decide(e, plan.Request{Verb: plan.DoHeal})
	if len(repair.Steps) == 0 || e.Detached && h.fleet.expects(name) {
		c.since = time.Time{}
		return
	}
	if c.since.IsZero() {
		c.since = time.Now()
	}
	switch {
	case h.locks.Held(locks.StartKey(name)):
		h.due(time.Now().Add(time.Second))
	case e.Ending.Cause == roster.Signalled && !h.due(c.since.Add(time.Second)): // `docker stop` has one more event to send
	case h.due(c.since.Add(backoff(max(c.attempts, c.crashes-1)))):
		if c.attempts, c.since = c.attempts+1, (time.Time{}); !e.Up() || repair.Reason == api.Unhealthy {
			c.repairs++
		}
		h.order(name, healRequest{})
	}
}

func backoff(failures int) time.Duration { return min(maxBackoff, firstBackoff<<min(failures, 16)) }

func (h *healer) order(name string, req healRequest) {
	h.report(h.submit(ops.Order{Kind: api.KindHeal, Caller: system, Agent: name, Request: req}))
}

func (h *healer) report(_ api.Operation, err error) {
	if err != nil {
		h.log.Warn().Err(err).Msg("a repair was not begun")
	}
}

// repair runs a heal operation.
func (h *healer) repair(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[healRequest](op)
	if err != nil {
		return err
	}
	c := &change{op: op, name: op.Agent, Request: plan.Request{Verb: plan.DoHeal}, watch: solo{op}}
	if req.Leftovers {
		return h.sweep(ctx, c)
	}
	before, _ := h.roster.Get(op.Agent)
	if err := h.runSolo(ctx, c); err != nil {
		return err
	}
	if outcome := op.Record().Result.Outcome; before.Named != nil && (outcome == api.Started || outcome == api.Restarted) {
		h.edit(op.Agent, func(_ *store.Tx, a *roster.Agent) error {
			a.Restarts += 1 + before.Named.RestartCount // a start resets the engine's own count
			return nil
		})
	}
	return nil
}

// sweep recovers a swap that no operation is seeing to.
func (h *healer) sweep(ctx context.Context, c *change) error {
	if err := h.awaitEngine(ctx, c.op); err != nil {
		return err
	}
	before, _ := h.roster.Get(c.name)
	if _, _, err := h.settle(c); err != nil {
		return err
	}
	result := api.Change{Outcome: api.Unchanged, Reason: api.Leftovers}
	switch after, _ := h.roster.Get(c.name); {
	case after.Agent == nil || before.Agent == nil:
	case after.Container != before.Container && before.Parked != nil:
		result.Outcome = api.Recreated
	case before.Parked != nil && after.Up():
		result.Outcome = api.Started
	}
	c.op.Update(func(r *ops.Record) { r.Result.Change = result })
	return nil
}
