package fleet

import (
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// An apply tries an image that failed its gate again, but not on a second agent: the one on which it failed is the canary.
// Unless the image passes there, the others need --retry.

// imageDistrusted reports whether an apply would move the agent to an image that has failed somewhere and passed
// nowhere. It is false for an agent that has never had a container, which has nothing to lose.
func (it *item) imageDistrusted() bool {
	r := it.run
	e, known := r.Roster.Get(it.Agent)
	runsIt := known && e.Good != nil && e.Good.Image == it.image
	isNew := !it.Takeover && (!known || e.Container == "" && e.Named == nil)
	return r.req.Applies() && !it.Retry && !runsIt && !isNew && it.image != "" && r.Roster.Distrusted(it.image)
}

func (it *item) failedBefore() bool {
	return slices.ContainsFunc(it.unit, func(member *item) bool {
		e, known := it.run.Roster.Get(member.Agent)
		return known && e.RejectsImage(it.image)
	})
}

// distrustedError is why an agent is skipped when its image has not passed on the canary.
type distrustedError struct{ error }

func (e distrustedError) Unwrap() error { return e.error }

// spareFromRejected refuses a distrusted image to all agents but its canary.
func (it *item) spareFromRejected() error {
	if !it.imageDistrusted() || it.failedBefore() {
		return nil
	}
	return distrustedError{api.Errorf(api.GateFailed, "%s was left as it is: its new image failed or was rolled back on %s, and has not passed there since; "+
		"mend the image, or try it on the others with --retry", it.Agent, it.run.agentThatRejected(it.image))}
}

func (r *run) agentThatRejected(image string) string {
	for _, e := range r.Roster.All() {
		if e.RejectsImage(image) {
			return e.Spec.Name
		}
	}
	return "another agent"
}

// rejectionNote is a dry run's line on a revision that has been rejected, if it needs one.
func (it *item) rejectionNote(e roster.Entry, decision plan.Plan) string {
	target := it.Target.Key
	tries := decision.Has(plan.Create) && decision.Target.Key == target
	rolledBack := e.Previous != nil && e.Good != nil &&
		(e.Previous.Key == target || e.Previous.Image == target.Image && e.Good.Image != target.Image)
	switch {
	case it.UndoesRollback:
		return "it was rolled back from what its file asks for; --retry installs that again"
	case !tries && e.Rejects(target) && decision.Has(plan.Start):
		return "its newer revision failed a gate or was rolled back, so it would keep the one that it has; --retry tries that again"
	case !tries:
		return ""
	case rolledBack && e.Rejects(target):
		return "it was rolled back from this revision, and this would undo that rollback"
	case e.Rejects(target):
		return "this revision failed its gate before, and would be tried again"
	case it.run.Roster.Distrusted(target.Image):
		return fmt.Sprintf("its new image failed or was rolled back on %s, and has passed nowhere since", it.run.agentThatRejected(target.Image))
	}
	return ""
}
