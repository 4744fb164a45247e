package change

import (
	"cmp"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// ResolveTarget chooses the revision that the change is for, and makes sure that its image is here.
func (c *Change) ResolveTarget() error {
	if !c.LeavesDown() && (c.Images == nil || !c.Images.DryRun) {
		if err := c.Provide(c.Context(), c.Agent, c.AcceptData, func(why string) { c.observer.Waiting(api.PhaseWaiting, why) }); err != nil {
			return err
		}
	}
	e, known := c.Roster.Get(c.Agent)
	if c.Images == nil || !c.Images.DryRun && c.Images.outdatedFor(e) {
		c.Images = c.NewImages(c.Op, ImageOptions{Upgrades: c.AvoidsDistrusted(), Unattended: c.Unattended || c.Scheduled}, e)
	}
	var err error
	c.followedFrom = nil
	switch {
	case c.Spec != nil && c.Spec.IsGateway() && e.Running() && e.Good != nil: // only an upgrade moves a running gateway to a new image
		c.Target = *e.Good
	case c.Spec != nil:
		c.Spec = c.specFor(e)
		c.Target, err = c.Images.forApply(c.Context(), e, *c.Spec, c.Incoming)
	case !known:
	case c.GoesBack():
		c.Target, err = c.RollbackTarget(e, c.back(e), c.wantsData() && c.Back.Before == "")
		c.Load = &checkpoints.Load{ID: c.Target.Checkpoint}
	case c.TargetsStoredSpec() && c.keepsRevision(e), c.StaysOnRevision() && e.Good != nil:
		c.Target = *e.Good
	case c.TargetsStoredSpec(), c.StaysOnRevision():
		c.Target, err = c.Images.Current(c.Context(), e)
		if err == nil && c.Target.Spec.Image != e.Spec.Image {
			c.followedFrom = &e.Spec
		}
	}
	c.Awaited = !e.Up() && c.graph().Awaited(c.Agent)
	c.markDistrusted()
	if err != nil {
		return err
	}
	return cmp.Or(c.keepRollback(e), c.chooseFiles())
}

// specFor returns the spec to store. As long as the file's tag is unchanged, the agent keeps a release that it has
// followed from that tag, and a new agent gets that of its service.
func (c *Change) specFor(e roster.Entry) *spec.Spec {
	if e.Agent == nil {
		return new(c.asWritten.Following(c.Roster.Followed(*c.asWritten)))
	}
	if e.Spec.FileImage != c.asWritten.Image {
		return c.asWritten
	}
	return new(c.asWritten.Following(e.Spec.Image))
}

// keepsRevision reports whether the agent stays on its revision whatever its tag names: because a later request
// chose that one, or because a dependency holds the next one back.
func (c *Change) keepsRevision(e roster.Entry) bool {
	return e.Good != nil && e.Good.Hash == e.Hash && (c.keepRevision || c.OvertakenBy(e.MadeBy))
}

// markDistrusted notes whether the target's image failed on another agent, for the requests that avoid such an image.
func (c *Change) markDistrusted() {
	c.Distrusted = c.AvoidsDistrusted() && c.Roster.Distrusted(c.Target.Image)
}

// targetOutdated reports whether the agent has changed under the change, so that its target must be chosen again.
func (c *Change) targetOutdated(e roster.Entry) bool {
	switch {
	case c.GoesBack():
		now, err := c.back(e).Target(c.Store, e.Agent)
		return err != nil || now.Key != c.Target.Key || now.Checkpoint != c.Target.Checkpoint
	case c.StaysOnRevision():
		return e.Good != nil && e.Good.Key != c.Target.Key
	case c.UndoesRollback:
		return !c.Spec.Equal(e.Spec)
	case c.followedFrom != nil:
		return !c.followedFrom.Equal(e.Spec) || c.Images.outdatedFor(e) || c.keepsRevision(e)
	case c.TargetsStoredSpec():
		return c.Target.Hash != e.Hash || c.Images.outdatedFor(e) || c.keepsRevision(e) && c.Target.Key != e.Good.Key
	}
	return c.Spec != nil && (c.Images.outdatedFor(e) || c.specFor(e).Image != c.Spec.Image)
}

// Preview decides from the roster's last observation. Only the decision under the lease is acted on.
func (c *Change) Preview() plan.Plan {
	_, decision := c.preview()
	return decision
}

func (c *Change) preview() (roster.Entry, plan.Plan) {
	e, known := c.Roster.Get(c.Agent)
	switch {
	case known:
	case c.found != nil:
		e = *c.found
	case c.Spec != nil:
		e.Agent = c.newAgent()
	default:
		return e, plan.Plan{}
	}
	return e, plan.Decide(e, c.Request.Request)
}

// AlreadyApplied reports whether there is nothing to store or do for a spec, by the roster's last observation.
// Doing nothing needs no lease, so a caller that has just listed the containers is spared a write and a second look.
func (c *Change) AlreadyApplied() bool {
	key := locks.StartKey(c.Agent)
	e, known := c.Roster.Get(c.Agent)
	return c.Spec != nil && known && !c.Op.Resumed && !c.HasEarlier() && c.Check() == nil && !c.Locks.Claimed(key) && !c.Locks.Held(key) &&
		e.Fallback == nil && !plan.NeedsRecovery(e, false) && plan.Decide(e, c.Request.Request).Outcome == api.Unchanged && c.Spec.Equal(e.Spec)
}

// back is how far the rollback goes.
func (c *Change) back(e roster.Entry) history.Back {
	if c.wantsData() {
		return c.withData(e, c.Back)
	}
	return c.Back
}

// RollbackTarget returns the revision that a rollback is for. With data, that must have been saved.
func (p *Path) RollbackTarget(e roster.Entry, back history.Back, data bool) (roster.Revision, error) {
	if data {
		back = p.withData(e, back)
	}
	target, err := back.Target(p.Store, e.Agent)
	if err != nil || !data {
		return target, err
	}
	switch _, err := p.Data.Parts(e.Spec.Name, target.Checkpoint); {
	case err == nil || p.HasOnlyFiles(e, target):
	case api.CodeOf(err) != api.NotFound: // its disk is absent, or it is damaged
		return target, err
	default:
		return target, api.Errorf(api.Invalid, "there is no checkpoint of the data that %s last had on that revision; "+
			"`drover checkpoint ls %[1]s` lists those that `drover checkpoint restore` can bring back", e.Spec.Name)
	}
	return target, nil
}
