package change

import (
	"cmp"
	"errors"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// readSwap reads how the operation's swap ended from the agent's record, so the result is the same whether the
// operation, the healer or a later process finished it. The change is not over if no new container passed or failed.
func (c *Change) readSwap(e roster.Entry) error {
	if f := e.Failure; f != nil && f.Operation == c.Op.ID && !f.BeginsAgain(c.Op.ID) {
		c.over, c.result = true, api.Change{Outcome: api.Failed, ExitCode: f.ExitCode, Logs: f.Logs}
		if f.RolledBack {
			c.result.Outcome = api.RolledBack
		}
		if f.Previous.Down() { // its restart policy may have it running at this moment
			c.result.State = api.StateFailed
		} else if f.Previous.Failed() {
			c.result.State = api.StateUnhealthy
		}
		if f.Cause.Kind == verdict.WithGroup {
			c.result.Culprit = f.Cause.Detail
		}
		isBack := slices.Contains([]verdict.Kind{verdict.Passed, verdict.Completed, verdict.LeftStopped}, f.Previous.Kind)
		c.result.NotBack = c.Together && (f.RolledBack || e.Good != nil) && !isBack
		c.addData(e)
		gate := swap.FailedGateOf(e.Agent, c.Op.Kind, c.Together)
		gate.OlderData = c.GoesBack() && !c.Restores && c.Target.Checkpoint != ""
		return c.tell(gate.Account())
	}
	if e.Moved != nil && e.Moved.Operation == c.Op.ID && e.Moved.To == "" { // it has kept its container
		if c.over, c.result = true, (api.Change{Outcome: api.Unchanged}); e.Up() {
			c.result = api.Change{Outcome: api.Restarted, Reason: api.Grouped}
		}
		c.result.NotBack = e.Desired == api.StateRunning && !e.Up() && !e.Done()
		c.addData(e)
		return nil
	}
	if e.Named == nil || e.Named.ID != e.Container || e.Named.Labels[roster.LabelOperation] != c.Op.ID {
		return nil
	}
	c.over, c.result = true, plan.SwapResult(e, c.Request.Request)
	if e.Tested.Container == e.Container {
		c.result.Tested = e.Tested.How
	}
	c.addData(e)
	if p := e.Probation; p != nil && p.Operation == c.Op.ID && p.Failed.Unwatched {
		c.result.Outcome, c.result.Reason, c.result.ExitCode = api.Failed, "", p.Failed.Code
		setback := swap.Setback(e.Agent, c.Op.ID)
		setback.Cause = p.Failed
		return c.tell(setback.Unwatched())
	}
	if !c.GoesBack() {
		return nil
	}
	return c.Edit(c.Op, c.Agent, func(tx *store.Tx, a *roster.Agent) error {
		undone, err := history.RolledBack(tx, a)
		if err != nil || undone == "" {
			return err
		}
		return c.Runner.MarkUndone(tx, undone, c.Agent, c.Op.ID)
	})
}

// tell makes an account part of the result, and returns it as the change's error.
func (c *Change) tell(account *api.Account) error {
	c.result.Account = account
	return api.Errorf(api.GateFailed, "%s", account)
}

// beginsAgain reports whether the swap that began from before has failed only for a port that opens on demand. If so, it
// drops what that has used up.
func (c *Change) beginsAgain(before, after roster.Entry) bool {
	if !after.Failure.BeginsAgain(c.Op.ID) || before.Failure != nil && before.Failure.Container == after.Failure.Container {
		return false
	}
	c.Op.Note("%s was tried twice, because its previous container does not open its port by itself either", c.Agent)
	c.draft.Close()
	c.draft, c.copiedAgain = nil, false
	return true
}

// alreadyGone ends a change whose agent was deleted while it waited. A removal still counts as one, so that no
// earlier request makes the agent again.
func (c *Change) alreadyGone() error {
	c.over, c.result = true, c.goneResult()
	if c.Removes() && c.HasEarlier() {
		return c.Op.Commit(func(tx *store.Tx) error { return c.TakeEffect(tx, false) })
	}
	return c.skipError()
}

func (c *Change) goneResult() api.Change {
	if c.Removes() {
		return api.Change{Outcome: api.Removed}
	}
	return api.Change{Outcome: api.Skipped, Reason: api.SkipDeleted}
}

// Result returns what became of the agent, given the error with which the caller's calls ended. It reports why a change
// was ended from outside, in place of the error that this caused. In a run, an agent that a later request has dealt with
// counts as skipped, with no error.
func (c *Change) Result(err error) (api.Change, error) {
	if !c.PastCancelPoint() {
		err = ops.RealCause(c.Context(), err)
	}
	if later, superseded := errors.AsType[*queue.Superseded](err); superseded && c.Fleet {
		return api.Change{Outcome: api.Skipped, Reason: later.Reason(), Notes: []string{later.Error()}}, nil
	}
	result := c.result
	result.Notes = slices.Concat(c.notes, c.draft.Notes())
	if e, known := c.Roster.Get(c.Agent); known && c.Roster.Status().OK && !e.At.IsZero() && !c.Removes() && (c.Images == nil || !c.Images.DryRun) {
		if result.State = cmp.Or(result.State, c.stateOf(e)); e.Good != nil {
			_, result.Version = history.Versions(nil, *e.Good)
		}
		if result.Outcome == api.Recreated { // it may take more than the tag to tell it from the one before
			result.Version = cmp.Or(result.To, result.Version)
		}
	}
	return result, err
}

func (c *Change) stateOf(e roster.Entry) api.State {
	switch {
	case e.Paused(), e.Parked != nil:
		return ""
	case e.Up() && (e.Unhealthy() || !e.Running()):
		return api.StateUnhealthy
	case e.Up():
		return api.StateRunning
	case e.Desired == api.StateStopped || c.Halt.Stops(e.Spec):
		return api.StateStopped
	case plan.Finished(e):
		return api.StateCompleted
	}
	return api.StateFailed
}

// SkipFor returns the skip that a failed wait amounts to, if any.
func SkipFor(err error) api.Change {
	switch api.CodeOf(err) {
	case api.Busy:
		return api.Change{Outcome: api.Skipped, Reason: api.SkipBusy}
	case api.LeaseHeld:
		return api.Change{Outcome: api.Skipped, Reason: api.SkipHeld}
	}
	return api.Change{}
}

// skipError says why a skip leaves a request unmet. It is nil for the skips that a run expects.
func (c *Change) skipError() error {
	switch result := c.result; {
	case result.Outcome != api.Skipped:
	case c.UndoesRollback:
		return api.Errorf(api.GateFailed, "%s was rolled back from what its file still asks for, so it was left as it is; "+
			"write what it runs in the file, or install the other again with --retry", c.Agent)
	case result.Reason == api.SkipRejected:
		return api.Errorf(api.GateFailed, "the new revision of %s is rejected, because it or its image has failed or was rolled back before; "+
			"mend the image or the spec, or try it again with --retry", c.Agent)
	case result.Reason == api.SkipDeleted && !c.Fleet:
		return roster.NoSuchAgent(c.Agent)
	}
	return nil
}
