package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
)

// restore writes a checkpoint over the data, except what it must leave alone.
func (w *worker) restore(ctx context.Context, s Subject, req tree.RestoreRequest, show func(tree.Progress)) (api.Restored, error) {
	k := w.keeper
	from, err := k.Get(w.agent, req.ID)
	restored := api.Restored{Checkpoint: req.ID, TakenAt: from.CreatedAt.UTC(), DryRun: req.DryRun}
	if err == nil {
		restored.Notes, err = w.narrow(ctx, s, from, &req)
	}
	if err != nil {
		return restored, untouched{err}
	}
	var result tree.RestoreResult
	err = w.do(ctx, show, func(ctx context.Context, show func(tree.Progress)) (err error) {
		result, err = w.Restore(ctx, req, show)
		return err
	})
	if errors.Is(err, tree.ErrNoRoom) {
		err = &failure{api.Errorf(api.CheckpointFailed, "there is no room for the restore, on the disk that holds the data of %s or in %s", w.agent, k.Dir), tree.ErrNoRoom}
	}
	restored.FileCounts, restored.LeftAlone = countsOf(result.Changes), pathsOf(slices.Concat(result.Skipped, result.Missing))
	restored.Failed = err == nil && len(result.Restored) == 0 && len(restored.LeftAlone) > 0
	if err == nil && req.DryRun {
		err = refuseLoad(w, result, restored)
	}
	for _, path := range result.Deleted.List {
		if req.DryRun {
			restored.WouldDelete = append(restored.WouldDelete, asText(path))
		}
	}
	restored.AlsoDisplaced = result.Partial
	restored.Notes = append(restored.Notes, notesOn(result, req.DryRun)...)
	restored.Undid = api.Duration(time.Since(from.CreatedAt).Round(time.Second))
	if err != nil && result.Untouched {
		err = untouched{err}
	}
	return restored, err
}

// untouched is the error of a restore that is known to have written nothing.
type untouched struct{ error }

func (u untouched) Unwrap() error { return u.error }

// narrow gives a request its mounts, and skips the sources that other containers can write now. For a restore by hand it
// also leaves out what is no longer covered. It returns a line on each source that it skips.
func (w *worker) narrow(ctx context.Context, s Subject, from tree.Manifest, req *tree.RestoreRequest) (notes []string, err error) {
	h, err := w.keeper.host(ctx, Subject{Entry: s.Entry, Mates: s.Mates})
	if err != nil {
		return nil, err
	}
	req.Mounts = slices.Clone(w.mounts)
	var uncovered []spec.Skipped
	if s.Load != nil {
		var today []tree.Source
		today, uncovered = s.coveredToday(h)
		req.Mounts = nil
		for _, m := range w.mounts {
			if i := slices.IndexFunc(today, func(source tree.Source) bool { return source.Name == m.Name }); i >= 0 {
				req.Mounts = append(req.Mounts, tree.Mount{Source: today[i], At: m.At})
			}
		}
	}
	if h, err = w.keeper.withRunning(ctx, s, h); err != nil {
		return nil, err
	}
	for _, source := range from.Sources {
		reason := h.whyShared(s.Spec, source)
		if !slices.ContainsFunc(req.Mounts, func(m tree.Mount) bool { return m.Name == source.Name }) {
			reason = cmp.Or(reason, whySkipped(uncovered, source))
		}
		if reason != "" {
			req.Skip, notes = append(req.Skip, source.Name), append(notes, strings.Join(pathsOf([]tree.Source{source}), ", ")+" was left alone: "+reason)
		}
	}
	return notes, nil
}

// allBut returns the names of the sources that only leaves out. A nil list leaves out none.
func allBut(sources []tree.Source, only []string) (names []string) {
	for _, source := range sources {
		if only != nil && !slices.Contains(only, source.Name) {
			names = append(names, source.Name)
		}
	}
	return names
}

// load restores the subject's checkpoint.
func (w *worker) load(ctx context.Context, s Subject, req tree.RestoreRequest, show func(tree.Progress)) (api.Restored, error) {
	req.ID, req.Paths, req.Exclude, req.Skip = s.Load.ID, s.Load.Paths, s.settings().Exclude, allBut(w.sources, s.Load.Only)
	return w.restore(ctx, s, req, show)
}

// refuseLoad fails a restore by hand that would do nothing, or that would leave out a bind which the agent still has.
func refuseLoad(w *worker, result tree.RestoreResult, restored api.Restored) error {
	for _, missing := range result.Missing {
		if slices.ContainsFunc(w.sources, func(s tree.Source) bool { return s.Name == missing.Name }) {
			return api.Errorf(api.Invalid, "%s, which %s mounts at %s, no longer exists on the host; make an empty folder or file there, and restore again",
				missing.Name, w.agent, missing.Target)
		}
	}
	if restored.Failed {
		return api.Errorf(api.Invalid, "nothing of %s can be restored now: %s", w.agent,
			cmp.Or(strings.Join(restored.Notes, "; "), "it no longer mounts what the checkpoint holds"))
	}
	return nil
}

func countsOf(c tree.Changes) api.FileCounts {
	return api.FileCounts{Added: c.Added, Removed: c.Removed, Modified: c.Modified}
}

// DryRun says what a load would do to the data as it is now.
func (k *Keeper) DryRun(ctx context.Context, s Subject, report func(string)) (restored api.Restored, err error) {
	from, err := k.Get(s.Spec.Name, s.Load.ID)
	if err != nil {
		return api.Restored{}, err
	}
	sources, err := k.sources(ctx, s)
	if err != nil {
		return api.Restored{}, err
	}
	sources = slices.DeleteFunc(sources, func(now tree.Source) bool {
		return !slices.ContainsFunc(from.Sources, func(saved tree.Source) bool { return saved.Name == now.Name })
	})
	err = untilNotEvicted(ctx, func() error {
		w, err := k.start(ctx, job{agent: s.Spec.Name, sources: sources, caps: tree.CapsToRead, evictable: true})
		if err != nil {
			return err
		}
		defer w.close()
		restored, err = w.load(ctx, s, tree.RestoreRequest{DryRun: true}, progress(report, "comparing the data of "+s.Spec.Name))
		return err
	})
	return restored, err
}
