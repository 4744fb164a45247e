package roster

import (
	"context"
	"maps"
	"time"

	"github.com/drover/drover/internal/tasks"
)

const (
	cleanupPause = time.Second      // between rounds, so that a run's many changes cost one
	cleanupRetry = 10 * time.Minute // for an image that someone else's container still needs
)

// RemoveOldImages starts a loop that removes images once no agent runs them or keeps them for rollback.
func (r *Roster) RemoveOldImages(group *tasks.Group) {
	tried := map[string]time.Time{}
	group.Loop(cleanupPause, func(ctx context.Context, next *tasks.Next) {
		next.On(r.Changed())
		next.In(cleanupRetry)
		maps.DeleteFunc(tried, func(_ string, at time.Time) bool { return time.Since(at) > cleanupRetry })
		for _, tag := range r.unneeded() {
			if _, lately := tried[tag]; lately || !r.Status().OK {
				continue
			}
			if gone, err := r.removeTag(ctx, tag); !gone {
				tried[tag] = time.Now()
				r.log.Debug().Err(err).Str("image", tag).Msg("an old image stays for now")
			}
		}
	})
}
