package checkpoints

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
)

// withWorker runs a worker for one call.
func (k *Keeper) withWorker(ctx context.Context, j job, call func(context.Context, *worker, func(tree.Progress)) error) error {
	w, err := k.start(ctx, j)
	if err != nil {
		return err
	}
	defer w.close()
	return w.do(ctx, nil, func(ctx context.Context, show func(tree.Progress)) error { return call(ctx, w, show) })
}

// untilNotEvicted repeats a comparison each time that its worker has had to make way for a change.
func untilNotEvicted(ctx context.Context, compare func() error) error {
	for {
		if err := compare(); !errors.Is(err, errEvicted) || ctx.Err() != nil {
			return err
		}
	}
}

// Diff compares a checkpoint with another or, if to is empty, with the live data.
func (k *Keeper) Diff(ctx context.Context, agent, id, to string) (api.Diff, error) {
	all := api.Diff{From: id, To: to, Changes: []api.FileChange{}}
	parts, err := k.Parts(agent, id)
	for _, name := range parts {
		e, known := k.Roster.Get(name)
		if !known {
			return all, roster.NoSuchAgent(name)
		}
		diff, err := k.diffPart(ctx, e, id, to)
		if err != nil {
			return all, err
		}
		all.Added, all.Removed, all.Modified = all.Added+diff.Added, all.Removed+diff.Removed, all.Modified+diff.Modified
		for _, c := range diff.Changes {
			c.Path = placeFor(agent, name, c.Path)
			all.Changes = append(all.Changes, c)
		}
		for _, path := range diff.NotCompared {
			all.NotCompared = append(all.NotCompared, placeFor(agent, name, path))
		}
	}
	return all, err
}

func (k *Keeper) diffPart(ctx context.Context, e roster.Entry, id, to string) (api.Diff, error) {
	subject, j := Subject{Entry: e, Next: e.Spec}, job{agent: e.Spec.Name, caps: tree.CapsToRead, evictable: true}
	from, err := k.Get(j.agent, id)
	if to == "" {
		j.sources = subject.stillMounted(from.Sources)
	} else if err == nil {
		_, err = k.Get(j.agent, to)
	}
	if err != nil {
		return api.Diff{}, err
	}
	var result tree.DiffResult
	err = untilNotEvicted(ctx, func() error {
		return k.withWorker(ctx, j, func(ctx context.Context, w *worker, show func(tree.Progress)) (err error) {
			result, err = w.Diff(ctx, tree.DiffRequest{ID: id, To: to, Mounts: w.mounts, Exclude: subject.settings().Exclude}, show)
			return err
		})
	})
	diff := api.Diff{From: id, To: to, FileCounts: countsOf(result.Changes), Changes: []api.FileChange{}, NotCompared: pathsOf(result.NotCompared)}
	for _, c := range result.List {
		diff.Changes = append(diff.Changes, api.FileChange{Path: asText(c.Path), Action: string(c.Action), Kind: string(c.Kind), OldSize: c.OldSize, NewSize: c.NewSize})
	}
	return diff, err
}

// asText quotes a path that JSON could not hold.
func asText(path string) string {
	if !utf8.ValidString(path) {
		return strconv.Quote(path)
	}
	return path
}

// Export writes a checkpoint as a tar stream.
func (k *Keeper) Export(ctx context.Context, actor, agent, id string, out io.Writer) error {
	if _, err := k.Get(agent, id); err != nil {
		if parts, _ := k.holders(agent, id); parts != nil && !slices.Contains(parts, agent) {
			return api.Errorf(api.Invalid, "the data in %s is that of %s, in the group of %s; export it from there", id, strings.Join(parts, " and "), agent)
		}
		return err
	}
	k.record(actor, agent, "", api.DataExported, id)
	return k.withWorker(ctx, job{agent: agent, caps: tree.CapsToRead, evictable: true}, func(ctx context.Context, w *worker, show func(tree.Progress)) error {
		// A reader that has stalled must not keep a restore waiting, so the worker writes to a pipe that ends with ctx.
		from, into := io.Pipe()
		copied := make(chan error, 1)
		go func() {
			_, err := io.Copy(out, reportingReader{from, show})
			copied <- errors.Join(err, from.CloseWithError(err))
		}()
		stop := context.AfterFunc(ctx, func() { _ = into.CloseWithError(context.Cause(ctx)) }) // it never fails
		defer stop()
		err := w.Export(ctx, id, into)
		_ = into.CloseWithError(err) // it never fails
		w.close()
		return errors.Join(err, <-copied)
	})
}

// reportingReader counts each read as progress.
type reportingReader struct {
	io.Reader
	show func(tree.Progress)
}

func (r reportingReader) Read(p []byte) (int, error) {
	r.show(tree.Progress{})
	return r.Reader.Read(p)
}

// Remove deletes a checkpoint with all its parts, unless a change that is under way may have to go back to it.
func (k *Keeper) Remove(ctx context.Context, actor, agent, id string) error {
	parts, err := k.holders(agent, id)
	for _, name := range parts {
		if _, gone := k.Get(name, id); err != nil || api.CodeOf(gone) == api.NotFound {
			continue
		}
		err = k.withWorker(ctx, job{agent: name, caps: tree.CapsToRemove}, func(ctx context.Context, w *worker, _ func(tree.Progress)) error {
			if m, _ := k.Get(name, id); slices.ContainsFunc(append(m.Group, name), func(member string) bool { return k.inUse(member)[id] }) {
				return api.Errorf(api.LeaseHeld, "a change of %s that is under way may have to go back to %s; try again once it has ended", agent, id)
			}
			return w.remove(ctx, actor, id)
		})
	}
	return err
}

func (w *worker) remove(ctx context.Context, actor, id string) error {
	err := w.Remove(ctx, id)
	if err == nil && w.agent != backupFolder {
		w.keeper.record(actor, w.agent, "", string(api.Removed), id)
	}
	return err
}

// inUse returns the checkpoints that a recovery or a second try may need.
func (k *Keeper) inUse(agent string) map[string]bool {
	data := k.Roster.Data(agent)
	needed := map[string]bool{data.Marker: true}
	if data.Record != nil {
		needed[data.Record.Member(agent).Checkpoint] = true
	}
	e, known := k.Roster.Get(agent)
	if known && e.Unproven != nil {
		needed[e.Unproven.Checkpoint] = true
	}
	if known && e.Failure != nil && e.Failure.SecondTry != nil {
		needed[e.Failure.SecondTry.Checkpoint] = true
	}
	if known && e.Probation != nil && e.Probation.Failed.Reached() {
		needed[e.Probation.Back.Checkpoint] = true
	}
	return needed
}
