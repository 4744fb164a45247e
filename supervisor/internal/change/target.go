package change

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// ResolveTarget chooses the revision that the change is for, and makes sure that its image is here.
func (p *Path) ResolveTarget(c *Change) error {
	e, known := p.roster.Get(c.Agent)
	if c.Images == nil || !c.Images.DryRun && c.Images.outdatedFor(e) {
		c.Images = p.NewImages(c.Op, ImageOptions{}, e)
	}
	var err error
	switch {
	case c.Spec != nil:
		c.Target, err = c.Images.forApply(c.Context(), e, *c.Spec, c.Incoming)
	case !known:
	case c.GoesBack() && e.Previous == nil:
		return NothingToRollBackTo(c.Agent)
	case c.GoesBack() && c.Restores && e.Previous.Checkpoint == "":
		return NoDataToGoBackTo(c.Agent)
	case c.GoesBack():
		c.Target, c.Load = *e.Previous, &checkpoints.Load{ID: e.Previous.Checkpoint}
	case c.FollowsSpec() && c.keepsRevision(e), c.StaysOnRevision() && e.Good != nil:
		c.Target = *e.Good
	case c.FollowsSpec(), c.StaysOnRevision():
		c.Target, err = c.Images.Current(c.Context(), e)
	}
	c.Awaited = !e.Up() && p.graph(c).Awaited(c.Agent)
	p.markDistrusted(c)
	return err
}

// keepsRevision reports whether the agent stays on its revision whatever its tag names: because a later request
// chose that one, or because a dependency holds the next one back.
func (c *Change) keepsRevision(e roster.Entry) bool {
	return e.Good != nil && e.Good.Hash == e.Hash && (c.keepRevision || c.OvertakenBy(e.MadeBy))
}

// markDistrusted keeps an image that failed elsewhere from the changes in which nobody asked for it by name.
func (p *Path) markDistrusted(c *Change) {
	c.Distrusted = c.AvoidsDistrusted() && p.roster.Distrusted(c.Target.Image)
}

// targetOutdated reports whether the agent has changed under the change, so that its target must be chosen again.
func (c *Change) targetOutdated(e roster.Entry) bool {
	switch {
	case c.GoesBack():
		return e.Previous == nil || e.Previous.Key != c.Target.Key || e.Previous.Checkpoint != c.Target.Checkpoint
	case c.StaysOnRevision():
		return e.Good != nil && e.Good.Key != c.Target.Key
	case c.FollowsSpec():
		return c.Target.Hash != e.Hash || c.Images.outdatedFor(e) || c.keepsRevision(e) && c.Target.Key != e.Good.Key
	}
	return c.Spec != nil && c.Images.outdatedFor(e)
}

// Preview decides from the roster's last observation. Only the decision under the lease is acted on.
func (p *Path) Preview(c *Change) plan.Plan {
	_, decision := p.preview(c)
	return decision
}

func (p *Path) preview(c *Change) (roster.Entry, plan.Plan) {
	e, known := p.roster.Get(c.Agent)
	switch {
	case known:
	case c.Spec != nil:
		e.Agent = c.newAgent()
	default:
		return e, plan.Plan{}
	}
	return e, plan.Decide(e, c.Request)
}

// AlreadyApplied reports whether there is nothing to store or do for a spec, by the roster's last observation.
// Doing nothing needs no lease, so a caller that has just listed the containers is spared a write and a second look.
func (p *Path) AlreadyApplied(c *Change) bool {
	key := locks.StartKey(c.Agent)
	e, known := p.roster.Get(c.Agent)
	return c.Spec != nil && known && !c.Op.Resumed && !c.Contested() && c.Check() == nil && !p.locks.Claimed(key) && !p.locks.Held(key) &&
		e.Fallback == nil && len(plan.Recover(e, false).Steps) == 0 && plan.Decide(e, c.Request).Outcome == api.Unchanged && c.Spec.Equal(e.Spec)
}

// NothingToRollBackTo is the error for an agent that has no previous revision.
func NothingToRollBackTo(name string) error {
	return api.Errorf(api.Invalid, "%s has run only one revision, so there is nothing to roll back to", name)
}
