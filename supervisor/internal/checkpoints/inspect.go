package checkpoints

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Sync returns once all that has been written to the sources is on disk.
func (k *Keeper) Sync(ctx context.Context, agent string, sources []tree.Source) error {
	return k.withWorker(ctx, job{agent: agent, sources: sources, caps: tree.CapsToRead}, syncMounts)
}

// Sync is Keeper.Sync for what the draft covers. It starts no worker if the draft still has one.
func (d *Draft) Sync(ctx context.Context) error {
	if d.sources == nil {
		return nil
	}
	if w := d.worker; w != nil && w.resume() {
		err := w.do(ctx, nil, func(ctx context.Context, show func(tree.Progress)) error { return syncMounts(ctx, w, show) })
		if w.rest(); !needsNewWorker(err) {
			return err
		}
	}
	return d.keeper.Sync(ctx, d.agent, d.sources)
}

func syncMounts(ctx context.Context, w *worker, _ func(tree.Progress)) error {
	return w.Sync(ctx, w.mounts)
}

// LastWrite returns the newest modification time of anything in the sources.
func (k *Keeper) LastWrite(ctx context.Context, agent string, sources []tree.Source) (at time.Time, err error) {
	err = k.withWorker(ctx, job{agent: agent, sources: sources, caps: tree.CapsToRead}, func(ctx context.Context, w *worker, show func(tree.Progress)) (err error) {
		at, err = w.LastWrite(ctx, w.mounts, show)
		return err
	})
	return at, err
}

// ChangedDatabases returns the names of a checkpoint's sources in which a SQLite database has changed since.
func (k *Keeper) ChangedDatabases(ctx context.Context, e roster.Entry, id string) (names []string, err error) {
	from, err := k.Get(e.Spec.Name, id)
	if err != nil {
		return nil, err
	}
	j := job{agent: e.Spec.Name, sources: from.Sources, caps: tree.CapsToRead}
	err = k.withWorker(ctx, j, func(ctx context.Context, w *worker, show func(tree.Progress)) error {
		result, err := w.Diff(ctx, tree.DiffRequest{ID: id, Mounts: w.mounts, Exclude: Subject{Entry: e, Next: e.Spec}.settings().Exclude, Limit: 1}, show)
		names = result.Databases
		return err
	})
	return names, err
}

// Verify reads all of a checkpoint. Damage is a result, not an error.
func (k *Keeper) Verify(ctx context.Context, agent, id string) (api.CheckpointVerdict, error) {
	all := api.CheckpointVerdict{Checkpoint: id, Problems: []string{}}
	parts, err := k.holders(agent, id)
	for _, name := range parts {
		part, err := k.verifyPart(ctx, name, id)
		if api.CodeOf(err) == api.NotFound {
			part.Damaged, part.Problems = 1, []string{"its part is gone"}
		} else if err != nil {
			return all, err
		}
		all.Files, all.Bytes, all.Damaged, all.WithoutChecksum = all.Files+part.Files, all.Bytes+part.Bytes, all.Damaged+part.Damaged, all.WithoutChecksum+part.WithoutChecksum
		for _, problem := range part.Problems {
			all.Problems = append(all.Problems, placeFor(agent, name, problem))
		}
	}
	return all, err
}

func (k *Keeper) verifyPart(ctx context.Context, agent, id string) (api.CheckpointVerdict, error) {
	found := api.CheckpointVerdict{Checkpoint: id, Problems: []string{}}
	if _, err := k.Get(agent, id); errors.Is(err, tree.ErrDamaged) {
		found.Damaged, found.Problems = 1, []string{"its manifest cannot be read"}
		return found, nil
	} else if err != nil {
		return found, err
	}
	var result tree.VerifyResult
	err := untilNotEvicted(ctx, func() error {
		return k.withWorker(ctx, job{agent: agent, caps: tree.CapsToRead, evictable: true}, func(ctx context.Context, w *worker, show func(tree.Progress)) (err error) {
			result, err = w.Verify(ctx, id, show)
			return err
		})
	})
	found.Files, found.Bytes, found.WithoutChecksum, found.Damaged = result.Files, result.Bytes, result.Unsummed, result.Damaged
	found.Problems = append(found.Problems, result.Problems...)
	return found, err
}

// What every tar archive has near its start.
const (
	tarMagic   = "ustar"
	tarMagicAt = 257
)

// Import makes a checkpoint of an export. Each copy in it is for the mount that the agent has at the same place.
func (k *Keeper) Import(ctx context.Context, actor string, e roster.Entry, archive io.Reader) (api.Checkpoint, error) {
	buffered := bufio.NewReader(archive)
	if start, _ := buffered.Peek(tarMagicAt + len(tarMagic)); !bytes.HasSuffix(start, []byte(tarMagic)) { // any error has cut it short
		return api.Checkpoint{}, api.Invalidf("body", "it is not a tar archive; send what `drover checkpoint export` wrote, and unpack it first if it is compressed")
	}
	sources, err := k.sources(ctx, Subject{Entry: e, Next: e.Spec})
	if err != nil {
		return api.Checkpoint{}, err
	}
	var (
		m       tree.Manifest
		copying sync.WaitGroup
	)
	defer copying.Wait() // only once the worker is gone
	j := job{agent: e.Spec.Name, caps: tree.CapsToCopy, evictable: true}
	err = k.withWorker(ctx, j, func(ctx context.Context, w *worker, show func(tree.Progress)) (err error) {
		// A sender that has stalled must not keep a restore waiting, so the worker reads a pipe that ends with ctx.
		from, into := io.Pipe()
		copying.Go(func() {
			_, err := io.Copy(into, reportingReader{buffered, show})
			_ = into.CloseWithError(err) // it never fails
		})
		stop := context.AfterFunc(ctx, func() { _ = into.CloseWithError(context.Cause(ctx)) }) // it never fails
		defer stop()
		m, err = w.Import(ctx, tree.ImportRequest{Sources: sources}, from)
		_ = from.Close() // it never fails
		return err
	})
	k.scheduleUpkeep(j.agent, "")
	if err != nil {
		return api.Checkpoint{}, err
	}
	k.record(actor, j.agent, "", api.DataImported, m.ID)
	return Describe(m), nil
}
