package drain

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	pausedEvery = 250 * time.Millisecond // how often a paused agent's holds are looked at
	pausedSlack = 15 * time.Second       // the least time that such a hold keeps, and what an extension adds
)

// keepPausedHolds keeps paused agents' holds from expiring. Their tasks are not over, and they cannot extend the holds
// themselves.
func (d *Drain) keepPausedHolds() {
	var left map[string]time.Duration // by key: what each hold had left when its agent was paused
	d.Tasks.Loop(pausedEvery, func(_ context.Context, next *tasks.Next) {
		next.On(d.Roster.Changed())
		paused := slices.DeleteFunc(d.Roster.All(), func(e roster.Entry) bool { return !e.Paused() })
		if left = d.extendHolds(paused, left); len(paused) > 0 {
			next.In(0)
		}
	})
}

func (d *Drain) extendHolds(paused []roster.Entry, before map[string]time.Duration) map[string]time.Duration {
	d.extending.Lock()
	defer d.extending.Unlock()
	left := map[string]time.Duration{}
	for _, e := range paused {
		for hold, lease := range d.Locks.Busy(e.Spec.Name) {
			want, known := before[lease.Key]
			if !known {
				want = min(max(time.Until(lease.ExpiresAt), pausedSlack), api.MaxTTL-pausedSlack)
			}
			left[lease.Key] = want
			if time.Until(lease.ExpiresAt) < want {
				// An extension works without the disk. If it fails all the same, the next round tries again.
				_, _ = d.Locks.SetBusy(e.Spec.Name, hold, e.Named.ID, want+pausedSlack)
			}
		}
	}
	return left
}
