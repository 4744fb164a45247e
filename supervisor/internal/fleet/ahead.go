package fleet

import (
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/tasks"
)

const (
	// mostAhead is how many waiting agents are copied. Each keeps its worker for a short while.
	mostAhead = 16
	// aheadAtOnce leaves room for the copies of the agents whose turn it is.
	aheadAtOnce = 2
)

// workAhead prepares the agents that wait for a slot, since the engine has little else to do during a canary's gate. It
// looks at all their ports, and copies the data of the first few. Later copies would only slow the starts of agents that
// are down. An agent that comes after another is left for its own turn, since that other's change may alter it.
// The returned function waits until every item has been passed.
func (r *run) workAhead(items []*item) (wait func()) {
	items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.done || it.isGrouped() || len(it.after) > 0 })
	passed := make(chan struct{})
	go func() {
		defer close(passed)
		for _, it := range items {
			it.unlessBegun(it.noteAhead)
		}
		var copies errgroup.Group
		copies.SetLimit(aheadAtOnce)
		for _, it := range items[:min(len(items), 1+mostAhead)] { // the first is the canary
			copies.Go(func() error { it.unlessBegun(it.copyAhead); return nil })
		}
		_ = copies.Wait() // none fails
	}()
	return func() {
		<-passed
		for _, it := range items {
			it.Close() // the run may never have reached it
		}
	}
}

func (it *item) unlessBegun(do func()) {
	select {
	case it.inHand <- struct{}{}:
		defer func() { <-it.inHand }()
	default:
		return
	}
	if it.run.ctx.Err() != nil {
		return
	}
	if bug := tasks.Guard(it.Op.Log, func() error { do(); return nil }); bug != nil {
		it.run.abort(bug)
	}
}

func (it *item) noteAhead() {
	if e, known := it.Roster.Get(it.Agent); known && it.notes {
		it.Swap.NoteAhead(it.run.ctx, it.Op.ID, e)
	}
}

func (it *item) copyAhead() {
	if !it.looksBusy() { // or the copy would be old by its turn
		it.CopyAhead()
	}
}
