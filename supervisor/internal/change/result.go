package change

import (
	"cmp"
	"errors"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

// swapResult reads how the operation's swap ended from the agent's record, so the result is the same whether the
// operation, the healer or a later process finished it. over is false if no new container passed or failed.
func (p *Path) swapResult(c *Change, e roster.Entry) (result api.Change, over bool, err error) {
	if f := e.Failure; f != nil && f.Operation == c.Op.ID {
		result = api.Change{Outcome: api.Failed, ExitCode: f.ExitCode, Logs: f.Logs}
		next := "its container is kept, stopped, for `drover logs " + c.Agent + "`"
		if e.Good != nil {
			next = "drover rebuilds the last good one"
		}
		if f.RolledBack {
			result.Outcome, next = api.RolledBack, "the previous container "+cmp.Or(f.Previous, "has not come up yet")
		}
		p.addData(c, e, f.Container, &result)
		advice := c.dataAdvice(e, result)
		if !c.StaysOnRevision() {
			advice += " Once the cause is mended, apply again or use --retry"
		}
		return result, true, api.Errorf(api.GateFailed, "the new container of %s %s; %s.%s", c.Agent, f.Cause, next, advice)
	}
	if e.Named == nil || e.Named.ID != e.Container || e.Named.Labels[roster.LabelOperation] != c.Op.ID {
		return result, false, nil
	}
	if c.GoesBack() {
		err = p.rejectAbandoned(c)
	}
	result = plan.SwapResult(e, c.Request)
	p.addData(c, e, e.Container, &result)
	return result, true, err
}

// rejectAbandoned keeps a restart from undoing a rollback. The tag still names the abandoned image,
// so that is rejected under the restored spec too.
func (p *Path) rejectAbandoned(c *Change) error {
	return c.Op.Commit(func(tx *store.Tx) error {
		return p.roster.Edit(tx, c.Agent, func(a *roster.Agent) error {
			a.Probation = nil
			if a.Previous == nil {
				return nil
			}
			for _, key := range []roster.Key{a.Previous.Key, a.Previous.ByContent()} {
				a.Reject(key)
				a.Reject(roster.Key{Image: key.Image, Hash: a.Hash})
			}
			return history.RolledBack(tx, a)
		})
	})
}

// alreadyGone ends a change whose agent was deleted while it waited. A removal still counts as one, so that no
// earlier request makes the agent again.
func (p *Path) alreadyGone(c *Change) (api.Change, error) {
	result := c.goneResult()
	if c.Removes() && c.HasEarlier() {
		return result, c.Op.Commit(func(tx *store.Tx) error { return c.TakeEffect(tx, false) })
	}
	return result, c.skipError(result)
}

func (c *Change) goneResult() api.Change {
	if c.Removes() {
		return api.Change{Outcome: api.Removed}
	}
	return api.Change{Outcome: api.Skipped, Reason: api.SkipDeleted}
}

// WithRealCause reports why a change was ended from outside, in place of the error that this caused. In a run, an agent
// that a later request has dealt with counts as skipped, with no error.
func (c *Change) WithRealCause(result api.Change, err error) (api.Change, error) {
	if !c.PastCancelPoint() {
		err = ops.RealCause(c.Context(), err)
	}
	if later, superseded := errors.AsType[*queue.Superseded](err); superseded && c.Fleet {
		return api.Change{Outcome: api.Skipped, Reason: later.Reason(), Notes: []string{later.Error()}}, nil
	}
	return result, err
}

// WithFinalOutcome returns the result as it is counted: with an error it has failed, unless it was skipped or rolled
// back.
func WithFinalOutcome(result api.Change, err error) api.Change {
	if err != nil && result.Outcome != api.Skipped && result.Outcome != api.RolledBack {
		result.Outcome = api.Failed
	}
	return result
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
func (c *Change) skipError(result api.Change) error {
	switch {
	case result.Outcome != api.Skipped:
	case result.Reason == api.SkipRejected:
		return api.Errorf(api.GateFailed, "the new revision of %s is rejected: it, or its image on another agent, failed a gate or a probation, or was rolled back; "+
			"mend the image or the spec, or try it again with --retry", c.Agent)
	case result.Reason == api.SkipDeleted && !c.Fleet:
		return roster.NoSuchAgent(c.Agent)
	}
	return nil
}
