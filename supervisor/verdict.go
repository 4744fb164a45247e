package supervisor

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// verdict reads how the operation's swap ended from what recovery left, so it is the same whether the
// operation, the healer or a later process saw it through. over is false if it made no container that was judged.
func (p *path) verdict(c *change, e roster.Entry) (result api.Change, over bool, err error) {
	if f := e.Failure; f != nil && f.Operation == c.op.ID {
		result = api.Change{Outcome: api.Failed, ExitCode: f.ExitCode, Logs: f.Logs}
		next := "its container is kept, stopped, for `drover logs " + c.name + "`"
		if e.Good != nil {
			next = "drover rebuilds the last good one"
		}
		if f.RolledBack {
			result.Outcome, next = api.RolledBack, "the previous container was brought back"
		}
		if f.RolledBack && !e.Up() && !e.Done() {
			next = "the previous container is not running either, and drover keeps trying to start it"
		}
		return result, true, api.Errorf(api.GateFailed, "the new container of %s %s; %s. Mend the image or the spec, or try again with --retry",
			c.name, f.Cause, next)
	}
	if e.Named == nil || e.Named.ID != e.Container || e.Named.Labels[roster.LabelOperation] != c.op.ID {
		return result, false, nil
	}
	result = api.Change{Outcome: api.Recreated, Reason: api.ConfigDrift}
	switch {
	case c.Verb == plan.DoRollback:
		result.Reason, err = api.Rollback, p.rejectAbandoned(c)
	case c.Verb == plan.DoApply && e.Previous == nil && e.Named.Labels[roster.LabelReplaces] == "":
		result = api.Change{Outcome: api.Created}
	case e.Named.Labels[roster.LabelReplaces] == "":
		result.Reason = api.Missing
	case e.Previous != nil && e.Previous.Hash == e.Good.Hash:
		result.Reason = api.ImageDrift
	}
	return result, true, err
}

// rejectAbandoned keeps a restart from undoing a rollback. The tag still names the abandoned image,
// so that is rejected under the restored spec too.
func (p *path) rejectAbandoned(c *change) error {
	return c.op.Commit(func(tx *store.Tx) error {
		return p.roster.Edit(tx, c.name, func(a *roster.Agent) error {
			if a.Previous != nil {
				a.Reject(a.Previous.Key)
				a.Reject(roster.Key{Image: a.Previous.Image, Hash: a.Hash})
			}
			return nil
		})
	})
}

// gone is the result for an agent that was deleted while the change waited.
func gone(c *change) (api.Change, error) {
	result := api.Change{Outcome: api.Skipped, Reason: api.SkipDeleted}
	if c.Verb == plan.DoDelete {
		result = api.Change{Outcome: api.Removed}
	}
	return result, skipError(c, result)
}

// skipFor returns the skip that a failed wait amounts to, if any.
func skipFor(err error) api.Change {
	switch api.CodeOf(err) {
	case api.Busy:
		return api.Change{Outcome: api.Skipped, Reason: api.SkipBusy}
	case api.LeaseHeld:
		return api.Change{Outcome: api.Skipped, Reason: api.SkipHeld}
	}
	return api.Change{}
}

// skipError says why a skip leaves a request unmet. It is nil for the skips that a run expects.
func skipError(c *change, result api.Change) error {
	switch {
	case result.Outcome != api.Skipped:
	case result.Reason == api.SkipRejected:
		return api.Errorf(api.GateFailed, "that revision of %s failed a gate or was rolled back; mend the image or the spec, or try it again with --retry", c.name)
	case result.Reason == api.SkipDeleted && !c.Fleet:
		return roster.NoSuchAgent(c.name)
	}
	return nil
}

func nothingToRollBackTo(name string) error {
	return api.Errorf(api.Invalid, "%s has run only one revision, so there is nothing to roll back to", name)
}
