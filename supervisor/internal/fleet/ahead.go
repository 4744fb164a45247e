package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/drover/drover/internal/tasks"
)

// workAhead prepares the agents that wait for a slot, since the engine has little else to do during a gate. It looks at
// all their ports, and copies the data of the next few. An agent that comes after another is left for its own turn, since
// that other's change may alter it. The returned function ends that work.
func (r *run) workAhead(items []*item) (stop func()) {
	items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.done || it.isGrouped() || len(it.after) > 0 })
	ctx, cancel := context.WithCancel(r.ctx)
	copied := make(chan struct{}, 2*cmp.Or(r.req.Parallel, DefaultParallel)) // each keeps a worker for a short while
	var wg sync.WaitGroup
	wg.Go(func() {
		for _, it := range items {
			it.unlessBegun(it.noteAhead)
		}
		for _, it := range items {
			select {
			case copied <- struct{}{}:
			case <-ctx.Done():
				return
			}
			it.unlessBegun(it.copyAhead)
			wg.Go(func() {
				select {
				case <-it.begun:
				case <-ctx.Done():
				}
				<-copied
			})
		}
	})
	return func() {
		cancel()
		wg.Wait()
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
