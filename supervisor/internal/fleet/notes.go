package fleet

import (
	"slices"

	"github.com/drover/drover/internal/tasks"
)

// noteAhead looks at the ports of the agents that wait for a slot, one at a time. Each look costs a worker, and the engine
// has nothing else to do during a canary's gate. An agent that comes after another is left for its own turn, since that
// other's change may alter how it answers. The returned function waits until every item has been passed.
func (r *run) noteAhead(items []*item) (wait func()) {
	items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.done || !it.notes || it.isGrouped() || len(it.after) > 0 })
	passed := make(chan struct{})
	go func() {
		defer close(passed)
		bug := tasks.Guard(r.op.Log, func() error {
			for _, it := range items {
				it.noteAhead()
			}
			return nil
		})
		if bug != nil {
			r.abort(bug)
		}
	}()
	return func() { <-passed }
}

func (it *item) noteAhead() {
	select {
	case it.inHand <- struct{}{}:
		defer func() { <-it.inHand }()
	default: // its own change has begun
		return
	}
	r := it.run
	if e, known := r.Roster.Get(it.Agent); known && r.ctx.Err() == nil {
		r.Path.Swap.NoteAhead(r.ctx, r.op.ID, e)
	}
}
