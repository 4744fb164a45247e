package drain

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/tasks"
)

const (
	pausedEvery = 250 * time.Millisecond // how often a paused agent's holds are looked at
	pausedSlack = 15 * time.Second       // the least time that such a hold keeps, and what an extension adds
)

// KeepPausedHolds keeps paused agents' holds from expiring, until ctx ends. Their tasks are not over, and they cannot
// extend the holds themselves.
func (d *Drain) KeepPausedHolds(ctx context.Context) {
	var left map[string]time.Duration // by key: what each hold had left when its agent was paused
	for {
		changed := d.roster.Changed()
		paused := slices.DeleteFunc(d.roster.All(), func(e roster.Entry) bool { return !e.Paused() })
		left = d.extendHolds(paused, left)
		if tasks.Sleep(ctx, pausedEvery) != nil {
			return
		}
		if len(paused) == 0 {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

func (d *Drain) extendHolds(paused []roster.Entry, before map[string]time.Duration) map[string]time.Duration {
	d.extending.Lock()
	defer d.extending.Unlock()
	left := map[string]time.Duration{}
	for _, e := range paused {
		for hold, lease := range d.locks.Busy(e.Spec.Name) {
			want, known := before[lease.Key]
			if !known {
				want = min(max(time.Until(lease.ExpiresAt), pausedSlack), api.MaxTTL-pausedSlack)
			}
			left[lease.Key] = want
			if time.Until(lease.ExpiresAt) < want {
				// An extension works without the disk. If it fails all the same, the next round tries again.
				_, _ = d.locks.SetBusy(e.Spec.Name, hold, e.Named.ID, want+pausedSlack)
			}
		}
	}
	return left
}
