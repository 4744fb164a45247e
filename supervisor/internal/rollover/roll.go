package rollover

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/message"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

var errCollected = errors.New("the agent has collected its bootstrap")

// rollRequest is a confirmed roll's progress.
type rollRequest struct {
	Handover []byte      `json:"handover,omitempty"`
	Reset    bool        `json:"reset,omitempty"` // the old context is gone, and the bootstrap was offered
	Exec     string      `json:"exec,omitempty"`  // that delivers it
	Old      roster.Life `json:"old,omitzero"`    // the life that a restart was about to end
}

// roll is one rollover after its confirm.
type roll struct {
	*Roller
	rollRequest
	op       *ops.Op
	agent    spec.Spec
	agentID  string
	settings spec.Rollover
	turn     *drain.Turn
}

func (r *Roller) run(ctx context.Context, op *ops.Op) error {
	err := tasks.Guard(op.Log, func() error { return r.roll(ctx, op) })
	if err != nil {
		return fmt.Errorf("%w; once that is mended, open a new request", err)
	}
	op.Update(func(record *ops.Record) {
		record.Result.Change = api.Change{Outcome: api.RolledOver, Notes: record.Result.Notes}
	})
	return nil
}

func (r *Roller) roll(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[rollRequest](op)
	if err != nil {
		return err
	}
	if err := op.PassCancelPoint(); err != nil {
		return err
	}
	if op.Resumed {
		if err := r.Roster.AwaitEngine(ctx); err != nil {
			return err
		}
		if _, err := op.Claim(locks.RolloverKey(op.Agent)).Take(ctx, 0); err != nil {
			return err
		}
	}
	e, err := r.Roster.Find(op.Agent)
	if err != nil {
		return err
	}
	x := &roll{Roller: r, op: op, rollRequest: req, agent: e.Spec, agentID: e.ID}
	if x.settings, err = rolloverOf(e); err != nil {
		return err
	}
	var waits drain.Options
	if len(x.settings.Reset) == 0 { // a dependent's work delays only a stop
		waits.Dependents = plan.GraphOf(r.Roster.All(), nil).Dependents(op.Agent)
	}
	x.turn = r.Drain.NewTurn(op, e, waits)
	defer x.turn.AcceptAllWork() // the turn itself is among the operation's claims

	if req.Exec == "" {
		// A container that was brought back has lost its context all the same.
		if err = x.reset(ctx); err != nil && (!x.Reset || op.Record().Result.Outcome != api.RolledBack) {
			return err
		}
	}
	x.turn.AcceptAllWork()
	return errors.Join(err, x.deliver(ctx))
}

func (x *roll) reset(ctx context.Context) error {
	restart := change.Request{Turn: x.turn, Request: plan.Request{Verb: plan.DoRestart, AwaitReady: true, Unattended: true}}
	cmd := message.Command{Op: x.op, What: "reset", InDrain: true}
	if e, known := x.Roster.Get(x.op.Agent); known && e.Exec != nil && e.Exec.Operation == x.op.ID {
		cmd.Exec = e.Exec.ID
	}
	if x.Reset || x.oldHasEnded() || cmd.Exec != "" { // a crash came after the drain, and perhaps before the start
		restart.Verb = plan.DoStart
		if err := x.turn.Take(ctx, func(string) {}); err != nil {
			return err
		}
		if !x.Reset {
			x.turn.RefuseWork()
		}
	} else if err := x.turn.Drain(ctx, x.op.Say); err != nil {
		x.op.Update(func(r *ops.Record) { r.Result.Change = change.SkipFor(err) })
		return err
	}
	if e, _ := x.Roster.Get(x.op.Agent); e.Agent == nil || e.Desired == api.StateStopped {
		return roster.NotRunning(x.op.Agent)
	}
	if len(x.settings.Reset) == 0 {
		c := x.Path.New(x.Queue.Of(x.op), restart, nil)
		defer c.Close()
		stage := func() error { return x.stage(c) }
		return x.afterRestart(x.op.SetResult(c.Result(change.Repeat(c.Prepare, c.Quiesce, stage, c.Commit))))
	}
	if x.Reset {
		return nil
	}
	return x.runReset(ctx, cmd)
}

// stage stores the bootstrap for any life but the agent's present one, before the restart that ends that.
func (x *roll) stage(c *change.Change) error {
	e, known := x.Roster.Get(x.op.Agent)
	if c.Over() || c.Verb != plan.DoRestart {
		return nil
	}
	if !known {
		return roster.NoSuchAgent(x.op.Agent)
	}
	x.Old = roster.LifeOf(nil)
	for _, c := range e.Own() {
		if c.ID == e.Container {
			x.Old = roster.LifeOf(c)
		}
	}
	return x.op.Commit(func(tx *store.Tx) error {
		tx.After(x.stagedOne.Notify)
		return errors.Join(x.op.SetRequest(tx, x.rollRequest), stagedTexts.Put(tx, x.op.Agent, staged{Text: x.text(), Old: x.Old, Operation: x.op.ID}))
	})
}

// oldHasEnded reports whether the life that the roll was about to end was seen to be over.
func (x *roll) oldHasEnded() bool {
	e, known := x.Roster.Get(x.op.Agent)
	return x.Old != roster.Life{} && known && !e.At.IsZero() && stillRunning(e, x.Old) == nil
}

// afterRestart offers the bootstrap if the old context is gone, however the restart ended.
func (x *roll) afterRestart(err error) error {
	outcome := x.op.Record().Result.Outcome
	e, _ := x.Roster.Get(x.op.Agent)
	switch {
	case errors.Is(err, ops.ErrShutdown), e.Agent == nil:
		return err
	case x.oldHasEnded():
		x.Reset = true
		if err != nil && outcome != api.RolledBack {
			x.op.Note("its handover is kept: `drover bootstrap` in the agent collects it")
		}
		return errors.Join(err, x.op.Commit(func(tx *store.Tx) error {
			return errors.Join(x.op.SetRequest(tx, x.rollRequest), endStaging(tx, e, x.op.ID))
		}))
	case x.Reset:
		return err
	case x.Old == roster.Life{} && (outcome == api.Recreated || outcome == api.RolledBack):
		x.Reset = true // the healer finished the swap, so the text was never staged
		return errors.Join(err, x.offer())
	case err == nil:
		return api.Errorf(api.EngineRefused, "%s was not seen to restart, so it still has its old context", x.op.Agent)
	case api.CodeOf(err) == api.EngineRefused && !errors.Is(err, engine.ErrUnknown) && e.Parked == nil: // no stop is under way
		return errors.Join(err, x.op.Commit(func(tx *store.Tx) error { return endStaging(tx, e, x.op.ID) }))
	}
	return err // watchStaged learns whether the stop took effect
}

func (x *roll) runReset(ctx context.Context, cmd message.Command) (err error) {
	done := make(chan struct{})
	x.resetting.Store(x.op.Agent, done)
	defer x.resetting.Delete(x.op.Agent)
	defer close(done)

	limit := x.agent.ReadyTimeout(0)
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		api.Errorf(api.Expired, "the reset command of %s did not end within its ready_timeout of %s", x.op.Agent, limit))
	defer cancel()
	before, _ := x.Roster.Get(x.op.Agent)
	var out *message.Output
	if cmd.Exec != "" {
		out, err = x.Messenger.Finish(ctx, cmd)
	}
	if cmd.Exec == "" || api.CodeOf(err) == api.DeliveryUnknown { // unlike a message, a reset may be repeated
		if err := x.Messenger.Create(ctx, &cmd, x.settings.Reset, func(*store.Tx) error { return nil }); err != nil {
			return err
		}
		out, err = x.Messenger.Finish(ctx, cmd)
	}
	if errors.Is(err, ops.ErrShutdown) {
		return err
	}
	if err != nil && ctx.Err() == nil {
		if now, lookErr := x.Roster.Look(ctx, x.op.Agent); lookErr == nil && (now.Life() != before.Life() || !now.Running()) {
			err = nil // the container ended under the command, which resets it as well as anything
		}
	}
	x.turn.AcceptAllWork()
	x.Reset = err == nil // after a crash, a reset that failed must not pass for done
	if err != nil {
		x.showFailure(out)
	}
	return errors.Join(err, x.offer()) // a reset that failed may have wiped the context all the same
}

// offer makes the bootstrap collectable.
func (x *roll) offer() error {
	return x.op.Commit(func(tx *store.Tx) error {
		if err := x.op.SetRequest(tx, x.rollRequest); err != nil {
			return err
		}
		return errors.Join(stagedTexts.Delete(tx, x.op.Agent), bootstraps.Put(tx, x.op.Agent, x.text()))
	})
}

func (x *roll) text() []byte {
	return append([]byte(cmp.Or(x.settings.Bootstrap, "Read the handover below and carry on.")+"\n\n"), x.Handover...)
}

// deliver runs the prompt command with the bootstrap or, without one, waits for the agent to collect it.
func (x *roll) deliver(ctx context.Context) error {
	name := x.op.Agent
	// The drain of an agent that this one depends on keeps messages out, and has a deadline of its own.
	if err := x.Roster.Await(ctx, func() (bool, error) { return x.Exec != "" || !x.Drain.Draining(name), nil }); err != nil {
		return err
	}
	e, _ := x.Roster.Get(name)
	limit := roster.ReadyTimeout(x.agent, e.Named)
	beginning, cancel := context.WithTimeoutCause(ctx, limit, api.Errorf(api.Expired,
		"%s was reset, but did not take its bootstrap within its ready_timeout of %s; `drover bootstrap` in the agent can still collect it", name, limit))
	defer cancel()

	prompt := x.settings.Prompt
	if len(prompt) == 0 {
		prompt = x.agent.Settings.Prompt
	}
	cmd := message.Command{Op: x.op, What: "prompt", Stdin: x.text(), Exec: x.Exec}
	if cmd.Exec == "" && len(prompt) == 0 {
		x.op.Say("waiting for " + name + " to collect its bootstrap")
		return x.Roster.Await(beginning, func() (collected bool, err error) {
			err = x.Store.View(func(tx *store.Tx) error {
				_, waiting, err := bootstraps.Get(tx, name)
				collected = !waiting
				return err
			})
			return collected, cmp.Or(err, x.checkExists())
		})
	}
	if cmd.Exec == "" {
		err := x.Messenger.Create(beginning, &cmd, prompt, func(tx *store.Tx) error {
			if _, waiting, err := bootstraps.Get(tx, name); !waiting {
				return cmp.Or(err, x.checkExists(), errCollected)
			}
			x.Exec = cmd.Exec
			if err := x.op.SetRequest(tx, x.rollRequest); err != nil {
				return err
			}
			return bootstraps.Delete(tx, name)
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
func (x *roll) awaitPrompt(ctx context.Context, cmd message.Command) error {
	limit := x.agent.PromptTimeout()
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		api.Errorf(api.Expired, "%s has its bootstrap, but its prompt command was still running after its prompt_timeout of %s", x.op.Agent, limit))
	defer cancel()
	out, err := x.Messenger.Finish(ctx, cmd)
	if code := api.CodeOf(err); code != api.CommandFailed && code != api.DeliveryUnknown {
		return err
	}
	x.showFailure(out)
	return errors.Join(err, x.op.Commit(func(tx *store.Tx) error { return bootstraps.Put(tx, x.op.Agent, cmd.Stdin) }))
}

// checkExists fails if the agent was removed. Its bootstrap went with it, which is not a collection.
func (x *roll) checkExists() error {
	if e, known := x.Roster.Get(x.op.Agent); !known || e.ID != x.agentID {
		return roster.NoSuchAgent(x.op.Agent)
	}
	return nil
}

func (x *roll) showFailure(out *message.Output) {
	x.op.Update(func(r *ops.Record) { r.Result.Change = api.Change{ExitCode: out.Exit, Logs: out.LastLines()} })
}
