package fleet

import (
	"fmt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// An apply tries a rejected image again, but not on a second agent: the one on which it failed is the canary.
// Unless the image passes there, the others need --retry.

// doubtful reports whether an apply would move the agent to an image that has failed somewhere and passed nowhere.
// An agent that does not exist yet has nothing to lose.
func (it *item) doubtful() bool {
	r := it.run
	_, known := r.Roster.Get(it.Agent)
	return r.applies && !it.Retry && (known || it.Takeover) && it.image != "" && r.Roster.Distrusted(it.image)
}

func (it *item) failedBefore() bool {
	e, known := it.run.Roster.Get(it.Agent)
	return known && e.RejectsImage(it.image)
}

// orderByRejections has the agents on which an image failed go before the others that move to it.
func (r *run) orderByRejections() {
	var canaries, others []*item
	for _, it := range r.items {
		switch {
		case it.done || !it.doubtful():
		case it.failedBefore():
			canaries = append(canaries, it)
		default:
			others = append(others, it)
		}
	}
	for _, it := range others {
		for _, canary := range canaries {
			if canary.image == it.image {
				it.waitFor(canary)
			}
		}
	}
}

// unprovenError is why the others are skipped.
type unprovenError struct{ error }

func (e unprovenError) Unwrap() error { return e.error }

// spareFromRejected refuses a doubtful image to all agents but its canary.
func (it *item) spareFromRejected() error {
	if !it.doubtful() || it.failedBefore() {
		return nil
	}
	return unprovenError{api.Errorf(api.GateFailed, "%s was left as it is: its new image failed or was rolled back on %s, and has not passed there since; "+
		"mend the image, or try it on the others with --retry", it.Agent, it.run.rejecter(it.image))}
}

func (r *run) rejecter(image string) string {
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
	case !tries && e.Rejects(target) && decision.Has(plan.Start):
		return "its newer revision failed a gate or was rolled back, so it would keep the one that it has; --retry tries that again"
	case !tries:
		return ""
	case rolledBack && e.Rejects(target):
		return "it was rolled back from this revision, and this would undo that rollback"
	case e.Rejects(target):
		return "this revision failed its gate before, and would be tried again"
	case it.run.Roster.Distrusted(target.Image):
		return fmt.Sprintf("its new image failed or was rolled back on %s, and has passed nowhere since", it.run.rejecter(target.Image))
	}
	return ""
}
