package roster

import (
	"context"
	"time"

	"github.com/drover/drover/supervisor/internal/tasks"
)

const (
	cleanupPause = time.Second      // between rounds, so that a run's many changes cost one
	cleanupRetry = 10 * time.Minute // for an image that someone else's container still needs
)

// RemoveOldImages removes images once no agent runs them or keeps them for rollback, until ctx ends.
func (r *Roster) RemoveOldImages(ctx context.Context) {
	tried := map[string]time.Time{}
	for {
		changed := r.Changed()
		for tag, at := range tried {
			if time.Since(at) > cleanupRetry {
				delete(tried, tag)
			}
		}
		for _, tag := range r.unneeded() {
			if _, lately := tried[tag]; lately || !r.Status().OK {
				continue
			}
			if gone, err := r.removeTag(ctx, tag); !gone {
				tried[tag] = time.Now()
				r.log.Debug().Err(err).Str("image", tag).Msg("an old image stays for now")
			}
		}
		select {
		case <-changed:
		case <-time.After(cleanupRetry):
		case <-ctx.Done():
		}
		if tasks.Sleep(ctx, cleanupPause) != nil {
			return
		}
	}
}
