package tree

import (
	"context"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// checkAhead reads an older checkpoint's small files on another core, ahead of the walk that will link to them. The walk
// reads for itself whatever has not been found whole by the time that it gets there.
type checkAhead struct {
	whole   sync.Map // by keyOf
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func startCheckAhead(ctx context.Context, checkpoint, folder, base string) *checkAhead {
	ctx, cancel := context.WithCancel(ctx)
	c := &checkAhead{cancel: cancel}
	c.running.Go(func() {
		copies, silent := cursor{top: base}, &meter{ctx: ctx, report: func(Progress) {}}
		defer copies.close()
		_ = readList(checkpoint, func(r record) error { // after an error, the rest is left to the walk
			if r.folder != folder || r.sum == noSum || r.size > spanSize { // a large file is read on several cores anyway
				return ctx.Err()
			}
			e, err := copies.lookUp(r.names())
			if sum, _ := sumOf(silent, e); sum == r.sum {
				c.whole.Store(xxhash.Sum64String(r.path), nil)
			}
			return err
		})
	})
	return c
}

func (c *checkAhead) stop() {
	c.cancel()
	c.running.Wait()
}

// foundWhole is asked once for each file. It accepts nil.
func (c *checkAhead) foundWhole(key uint64) (found bool) {
	if c != nil {
		_, found = c.whole.LoadAndDelete(key)
	}
	return found
}
