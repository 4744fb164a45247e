package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/swap"
)

var errCollected = errors.New("the agent has collected its bootstrap")

// rollRequest is a confirmed roll's progress.
type rollRequest struct {
	Handover []byte `json:"handover,omitempty"`
	Reset    bool   `json:"reset,omitempty"` // the old context is gone, and the bootstrap was offered
	Exec     string `json:"exec,omitempty"`  // that delivers it
}

// roll is one rollover after its confirm. It is also the watcher of its restart.
type roll struct {
	*Rollovers
	solo
	rollRequest
	agent    spec.Spec
	settings spec.Rollover
	turn     *turn
}

func (r *Rollovers) run(ctx context.Context, op *ops.Op) error {
	err := ops.Guard(op.Log, func() error { return r.roll(ctx, op) })
	if err != nil {
		return fmt.Errorf("%w; once that is mended, open a new request", err)
	}
	op.Update(func(record *ops.Record) { record.Result.Change = api.Change{Outcome: api.RolledOver} })
	return nil
}

func (r *Rollovers) roll(ctx context.Context, op *ops.Op) error {
	p := r.path
	req, err := ops.Request[rollRequest](op)
	if err != nil {
		return err
	}
	if err := cmp.Or(op.Touch(), p.awaitEngine(ctx, op)); err != nil {
		return err
	}
	if op.Resumed {
		if _, err := op.Claim(locks.RolloverKey(op.Agent)).Take(ctx, 0); err != nil {
			return err
		}
	}
	e, err := p.find(op.Agent)
	if err != nil {
		return err
	}
	x := &roll{Rollovers: r, solo: solo{op}, rollRequest: req, agent: e.Spec}
	if x.settings, err = rolloverOf(e); err != nil {
		return err
	}
	x.turn = p.drain.newTurn(op, e, len(x.settings.Reset) == 0)
	defer x.turn.reopenAll() // the turn itself is among the operation's claims

	if req.Exec == "" {
		// A container that was brought back has lost its context all the same.
		if err = x.reset(ctx); err != nil && op.Record().Result.Outcome != api.RolledBack {
			return err
		}
	}
	x.turn.reopenAll()
	return errors.Join(err, x.deliver(ctx))
}

func (x *roll) reset(ctx context.Context) error {
	restart := &change{op: x.op, name: x.op.Agent, turn: x.turn, watch: x, Request: plan.Request{Verb: plan.DoRestart, AwaitReady: true}}
	cmd := command{op: x.op, what: "reset", inDrain: true}
	if e, known := x.path.roster.Get(x.op.Agent); known && e.Exec != nil && e.Exec.Operation == x.op.ID {
		cmd.exec = e.Exec.ID
	}
	if x.Reset || cmd.exec != "" { // a crash came after the drain, and perhaps before the start
		restart.Verb = plan.DoStart
		if err := x.turn.take(ctx, func(string) {}); err != nil {
			return err
		}
		if !x.Reset {
			x.turn.close()
		}
	} else if err := x.turn.drain(ctx, x.Waiting); err != nil {
		x.op.Update(func(r *ops.Record) { r.Result.Change = skipFor(err) })
		return err
	}
	if e, _ := x.path.roster.Get(x.op.Agent); e.Agent == nil || e.Desired == api.StateStopped {
		return notRunning(x.op.Agent)
	}
	if len(x.settings.Reset) == 0 {
		err := x.path.runSolo(ctx, restart)
		if outcome := x.op.Record().Result.Outcome; !x.Reset && (outcome == api.Recreated || outcome == api.RolledBack) {
			return errors.Join(err, x.offer()) // the healer finished the swap, so it did not pass through Starting
		}
		return err
	}
	if x.Reset {
		return nil
	}
	return x.runReset(ctx, cmd)
}

func (x *roll) runReset(ctx context.Context, cmd command) (err error) {
	done := make(chan struct{})
	x.resetting.Store(x.op.Agent, done)
	defer x.resetting.Delete(x.op.Agent)
	defer close(done)

	limit := x.agent.ReadyTimeout(0)
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		api.Errorf(api.Expired, "the reset command of %s did not end within its ready_timeout of %s", x.op.Agent, limit))
	defer cancel()
	before, _ := x.path.roster.Get(x.op.Agent)
	if cmd.exec != "" {
		_, err = x.messages.finish(ctx, cmd)
	}
	if cmd.exec == "" || api.CodeOf(err) == api.DeliveryUnknown { // unlike a message, a reset may be repeated
		if err := x.messages.create(ctx, &cmd, always(x.settings.Reset), func(*store.Tx) error { return nil }); err != nil {
			return err
		}
		_, err = x.messages.finish(ctx, cmd)
	}
	if errors.Is(err, ops.ErrShutdown) {
		return err
	}
	if err != nil && ctx.Err() == nil {
		if now, lookErr := x.path.roster.Look(ctx, x.op.Agent); lookErr == nil && (now.Life() != before.Life() || !now.Running()) {
			err = nil // the container ended under the command, which resets it as well as anything
		}
	}
	x.turn.reopenAll()
	return errors.Join(err, x.offer()) // a reset that failed may have wiped the context all the same
}

// Starting comes between the old agent's stop and the fresh one's start, so only the fresh one can collect.
// Each start offers the text anew, since a container that collected it may then have failed its gate.
func (x *roll) Starting() error { return errors.Join(x.solo.Starting(), x.offer()) }

// offer makes the bootstrap collectable.
func (x *roll) offer() error {
	x.Reset = true
	return x.op.Commit(func(tx *store.Tx) error {
		return cmp.Or(x.op.SetRequest(tx, x.rollRequest), bootstraps.Put(tx, x.op.Agent, x.text()))
	})
}

func (x *roll) text() []byte {
	return append([]byte(cmp.Or(x.settings.Bootstrap, "Read the handover below and carry on.")+"\n\n"), x.Handover...)
}

// deliver runs the prompt command with the bootstrap or, without one, waits for the agent to collect it.
func (x *roll) deliver(ctx context.Context) error {
	p, name := x.path, x.op.Agent
	// The drain of an agent that this one depends on keeps messages out, and has a deadline of its own.
	if err := p.await(ctx, func() (bool, error) { return x.Exec != "" || !p.drain.isClosed(name), nil }); err != nil {
		return err
	}
	e, _ := p.roster.Get(name)
	limit := swap.ReadyTimeout(x.agent, e.Named)
	beginning, cancel := context.WithTimeoutCause(ctx, limit, api.Errorf(api.Expired,
		"%s was reset, but did not take its bootstrap within its ready_timeout of %s; `drover bootstrap` in the agent can still collect it", name, limit))
	defer cancel()

	prompt := x.settings.Prompt
	if len(prompt) == 0 {
		prompt = x.agent.Settings.Prompt
	}
	cmd := command{op: x.op, what: "prompt", stdin: x.text(), exec: x.Exec}
	if cmd.exec == "" && len(prompt) == 0 {
		x.op.Say("waiting for " + name + " to collect its bootstrap")
		return p.await(beginning, func() (collected bool, err error) {
			err = p.db.View(func(tx *store.Tx) error {
				_, waiting, err := bootstraps.Get(tx, name)
				collected = !waiting
				return err
			})
			return collected, err
		})
	}
	if cmd.exec == "" {
		err := x.messages.create(beginning, &cmd, always(prompt), func(tx *store.Tx) error {
			if _, waiting, err := bootstraps.Get(tx, name); !waiting {
				return cmp.Or(err, errCollected)
			}
			x.Exec = cmd.exec
			return cmp.Or(x.op.SetRequest(tx, x.rollRequest), bootstraps.Delete(tx, name))
		})
		if errors.Is(err, errCollected) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return x.awaitPrompt(ctx, cmd)
}

// awaitPrompt offers the text again if the command failed or was lost, since the agent may never have read it.
func (x *roll) awaitPrompt(ctx context.Context, cmd command) error {
	limit := x.agent.PromptTimeout()
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		api.Errorf(api.Expired, "%s has its bootstrap, but was still at it after its prompt_timeout of %s", x.op.Agent, limit))
	defer cancel()
	out, err := x.messages.finish(ctx, cmd)
	if code := api.CodeOf(err); code != api.CommandFailed && code != api.DeliveryUnknown {
		return err
	}
	x.op.Update(func(r *ops.Record) { r.Result.Change = api.Change{ExitCode: out.exit, Logs: out.stderr.String()} })
	return errors.Join(err, x.op.Commit(func(tx *store.Tx) error { return bootstraps.Put(tx, x.op.Agent, cmd.stdin) }))
}
