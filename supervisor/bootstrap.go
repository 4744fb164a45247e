package supervisor

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// bootstraps holds, by agent, the text that waits for a fresh copy of it. Delivering it deletes it.
const bootstraps = store.Bucket[[]byte]("supervisor.bootstraps")

// resetWait bounds how long a collection waits for a reset command, which may itself be the collector.
const resetWait = 10 * time.Second

// Bootstrap hands the calling agent the text that waits for it, once.
func (r *Rollovers) Bootstrap(ctx context.Context, c api.Caller) (text string, found bool, err error) {
	if done, resetting := r.resetting.Load(c.Agent); resetting {
		select {
		case <-done.(chan struct{}):
		case <-time.After(resetWait):
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil { // the reset may have ended the collector
		return "", false, context.Cause(ctx)
	}
	_, err = r.path.db.UpdateOrHold(func(tx *store.Tx) error {
		stored, waiting, err := bootstraps.Get(tx, c.Agent)
		if text, found = string(stored), waiting; !waiting {
			return err
		}
		tx.After(r.path.roster.Notify)
		return bootstraps.Delete(tx, c.Agent)
	})
	return text, found, err
}
