package checkpoints

import (
	"context"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/worker/tree"
)

// ChangedSince reports whether a file in those mounts, logs aside, has changed since that time. They need not be covered.
func (k *Keeper) ChangedSince(ctx context.Context, agent string, mounts []engine.Mount, since time.Time) (changed bool, err error) {
	var sources []tree.Source
	for _, m := range mounted(mounts) {
		if !tree.IsLog(m.Target) {
			sources = append(sources, tree.Source{Name: nameOf(m), Target: m.Target})
		}
	}
	err = k.withWorker(ctx, job{agent: agent, sources: sources, caps: tree.CapsToRead}, func(ctx context.Context, w *worker, show func(tree.Progress)) (err error) {
		changed, err = w.ChangedSince(ctx, w.mounts, since, show)
		return err
	})
	return changed, err
}
