package swap

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// executor is one run through a plan.
type executor struct {
	*Swapper
	Job
	log   zerolog.Logger
	entry roster.Entry
	plan  plan.Plan
	on    map[plan.Role]*engine.Container
	halt  context.Context
	since time.Time // from when min_uptime counts
	saved string    // the checkpoint that the plan has taken
	boot  string    // the engine's run in which the plan began

	crew   crew // that it is in
	member group.Member
	mates  *ops.Scope // ends when another member fails
}

func (x *executor) take(step plan.Step) error {
	ctx := context.Background() // each engine call brings its own deadline
	c := x.on[step.On]
	switch step.Do {
	case plan.Create:
		return x.create(ctx)
	case plan.Note:
		return x.note(c)
	case plan.Park:
		if err := context.Cause(x.halt); err != nil {
			return err
		}
		return x.rename(ctx, c, roster.SuffixParked)
	case plan.Name:
		return x.rename(ctx, c, "")
	case plan.Demote:
		return x.rename(ctx, c, roster.SuffixNew)
	case plan.Stop:
		return x.stop(ctx, c)
	case plan.Start:
		return x.start(ctx, step.On)
	case plan.Remove:
		return x.remove(ctx, c)
	case plan.Ready:
		return x.awaitReady(c)
	case plan.Gate:
		return x.gate(step.On)
	case plan.Confirm:
		return x.confirmReturn(c)
	case plan.Accept:
		if step.On == plan.Whole {
			return x.crew.acceptAll()
		}
		return x.accept(c, x.plan.Has(plan.Gate), verdict.Verdict{})
	case plan.Await:
		return x.awaitReturn(c)
	case plan.Recheck:
		return x.recheck(c)
	case plan.GiveUp:
		return x.withRecord(func(r *roster.Record) error { return x.giveUp(r, c) })
	case plan.Save:
		return x.crew.save()
	case plan.Load:
		return x.load()
	case plan.Open:
		return x.crew.open(false)
	case plan.Sync:
		return x.sync()
	case plan.Undo, plan.Displace:
		return x.withRecord(func(r *roster.Record) error { return x.undo(r, c, step.Do == plan.Undo) })
	case plan.Close:
		return x.close()
	case plan.Find:
		return x.find()
	case plan.ToOld, plan.ToNew, plan.ToRewind, plan.ToRetreat, plan.ToKept:
		return x.enter(roster.Phase(strings.TrimPrefix(string(step.Do), "to-")))
	case plan.PolicyOff:
		return x.Engine.SetPolicy(ctx, c.ID, "no")
	case plan.PolicyTries:
		return x.Engine.SetPolicy(ctx, c.ID, x.plan.Policy)
	case plan.PolicyRestore:
		return x.Engine.SetPolicy(ctx, c.ID, x.entry.Taken.Policy)
	}
	panic("no such step: " + step.Do)
}

func (x *executor) rename(ctx context.Context, c *engine.Container, suffix string) error {
	// Between two restarts some engines cannot rename a container. It has no process to protect, and a stop is next anyway.
	if c.Status == engine.Restarting && suffix != "" {
		if err := x.stop(ctx, c); err != nil {
			return err
		}
	}
	if err := x.Engine.Rename(ctx, c.ID, x.Agent+suffix); err != nil {
		if now, _ := x.Engine.Inspect(ctx, c.ID); now.Name != x.Agent+suffix { // a dead drover's rename may have landed
			return err
		}
	}
	x.Roster.Show(x.Agent, func(s *roster.Seen) {
		for ending, place := range map[string]**engine.Container{"": &s.Named, roster.SuffixNew: &s.Temp, roster.SuffixParked: &s.Parked} {
			if ending == suffix {
				*place = c
			} else if *place != nil && (*place).ID == c.ID {
				*place = nil
			}
		}
	})
	return nil
}

// remove sets aside a swap's container that the engine will not remove, so that the agent does not stay down for it.
func (x *executor) remove(ctx context.Context, c *engine.Container) error {
	x.keepOutput(c)
	if err := x.keepLayer(c); err != nil {
		return err
	}
	err := x.Engine.Remove(ctx, c.ID)
	if api.CodeOf(err) != api.EngineRefused || x.plan.Outcome == api.Removed {
		return err
	}
	if now, lookErr := x.Engine.Inspect(ctx, c.ID); lookErr != nil || now.Up() {
		return err
	}
	name := fmt.Sprintf("%s.drover-stuck-%.12s", x.Agent, c.ID)
	if x.Engine.Rename(ctx, c.ID, name) != nil {
		return err
	}
	x.log.Warn().Err(err).Msgf("a stopped container cannot be removed; it is now %s, for `docker rm`", name)
	x.Audit.Record(api.Entry{
		Actor: api.System, Action: api.ActionLeftover, Agent: x.Agent, Operation: x.Op.ID, Outcome: "kept", Details: api.Details{Name: name},
	})
	return nil
}

// refresh inspects a container again, and shows the result under whichever name it has.
func (x *executor) refresh(ctx context.Context, id string) (*engine.Container, error) {
	c, err := x.Engine.Inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	x.Roster.Show(x.Agent, func(s *roster.Seen) {
		for _, place := range []**engine.Container{&s.Named, &s.Temp, &s.Parked} {
			if *place != nil && (*place).ID == id {
				*place = &c
			}
		}
	})
	return &c, nil
}

func (x *executor) stop(ctx context.Context, c *engine.Container) error {
	timeout := c.StopTimeout // its own, whatever the spec that replaces it says
	if x.entry.IsTaken(c) {
		timeout = max(timeout, x.entry.Spec.StopTimeout())
	}
	if x.StopTimeout != nil {
		timeout = time.Duration(*x.StopTimeout)
	}
	if x.halt.Err() != nil {
		timeout = min(timeout, HaltGrace)
	}
	if c.ID == x.entry.Container {
		if c.Up() {
			if err := x.recordStop(c); err != nil {
				return err
			}
			x.Doing(api.PhaseDown, "stopping "+x.Agent)
		}
		defer x.Doing(api.PhaseDown, "")
	}
	if x.plan.Desired != api.StateStopped {
		return x.Engine.Stop(ctx, c.ID, timeout)
	}
	// Nothing is to start afterwards, so a shutdown need not wait: the engine carries on alone.
	err := x.Engine.Stop(x.Shutdown, c.ID, timeout)
	if err != nil && x.Shutdown.Err() != nil {
		return context.Cause(x.Shutdown)
	}
	return err
}

func (x *executor) recordStop(c *engine.Container) error {
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) { Stopping(a, c) })
}

// start checks the halt on both sides of the call. A halt that comes between the first check and the start
// may already have listed the containers, so it falls to the starter to stop this one.
func (x *executor) start(ctx context.Context, role plan.Role) error {
	c := x.on[role]
	if err := context.Cause(x.halt); err != nil {
		return err
	}
	x.Doing(api.PhaseDown, "starting "+x.Agent)
	defer x.Doing(api.PhaseDown, "")
	if err := x.BeforeStart(x.Agent); err != nil {
		return err
	}
	x.Gateways.Starting(x.entry)
	err := x.Engine.Start(ctx, c.ID)
	x.since = time.Now()
	if err == nil {
		var started *engine.Container
		started, err = x.refresh(ctx, c.ID)
		if err == nil {
			c, x.on[role] = started, started
		}
	}
	if r := x.record(); r != nil && errors.Is(err, engine.ErrUnknown) {
		x.trials.Delete(r.Members[0].Agent)
	}
	switch {
	case x.halt.Err() != nil:
		return errors.Join(context.Cause(x.halt), x.recordStop(c), x.Engine.Stop(ctx, c.ID, HaltGrace))
	case errors.Is(err, engine.ErrNoNetwork) && c.ID == x.entry.Container, err == nil && role == plan.Current && c.ID == x.entry.Container && len(c.Missing) > 0:
		return x.markUnusable(c, role)
	case err == nil || errors.Is(err, engine.ErrUnknown) || errors.Is(err, engine.ErrNotFound) || errors.Is(err, engine.ErrNoNetwork):
		return err
	case x.returns(role):
		// It gets its name all the same, and healing keeps trying. Left parked, it would block the change that mends it.
		x.log.Warn().Err(err).Msg("the previous container does not start")
		return x.recordStop(c)
	case x.plan.Has(plan.Gate):
		if gone := x.sameEngine(ctx); gone != nil {
			return gone
		}
		return x.reject(c, &failure{Verdict: verdict.Verdict{Kind: verdict.CannotStart}, detail: err})
	}
	return err
}

// returns reports whether a container is an old one that comes back.
func (x *executor) returns(role plan.Role) bool {
	r := x.record()
	return role == plan.Parked || r != nil && r.Phase == roster.Old
}

// markUnusable lets a parked container have its name all the same, so that healing can replace it.
func (x *executor) markUnusable(c *engine.Container, role plan.Role) error {
	err := x.Set(x.Op, x.Agent, func(a *roster.Agent) {
		a.Unusable = c.ID
		if !c.Up() {
			a.StoppedByDrover = roster.LifeOf(c)
		}
	})
	if err != nil || x.returns(role) {
		return err
	}
	return ErrUnusable
}
