package drain

import (
	"context"
	"time"

	"github.com/drover/drover/internal/tasks"
)

const (
	checkEvery = time.Second // how often a drain checks that drover itself is responsive
	minFreeze  = time.Second // a check that is this late shows that it was not
)

// awaitDeadline returns nil at the turn's deadline. It moves that by any time in which drover was frozen or its
// store was stalled, since an agent could not have said then that it was done.
func (t *Turn) awaitDeadline(ctx context.Context) error {
	for last := time.Now(); last.Before(t.Deadline); {
		pause := min(t.Deadline.Sub(last), checkEvery)
		if err := tasks.Sleep(ctx, pause); err != nil {
			return err
		}
		t.op.AwaitStore()
		now := time.Now()
		if silence := now.Sub(last); silence > pause+minFreeze {
			t.drain.mu.Lock()
			t.Deadline = t.Deadline.Add(silence)
			t.drain.mu.Unlock()
			t.drain.Roster.Notify()
		}
		last = now
	}
	return nil
}
