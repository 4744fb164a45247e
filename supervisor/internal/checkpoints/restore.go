package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/checkpoint"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

// undoTries is how often a worker may break before a restore counts as one that cannot begin.
const undoTries = 3

// restore writes a checkpoint over the data, except what other containers can write now. Unless it is a dry run, it
// ends by removing the marker.
func (w *worker) restore(ctx context.Context, e roster.Entry, req checkpoint.RestoreRequest, show func(checkpoint.Progress)) (api.Restored, error) {
	k := w.keeper
	from, err := k.Get(w.agent, req.ID)
	restored := api.Restored{Checkpoint: req.ID, TakenAt: from.CreatedAt.UTC(), DryRun: req.DryRun}
	if err != nil {
		return restored, err
	}
	req.Mounts = w.mounts
	if req.Skip, restored.Notes, err = k.sharedSources(ctx, e, from.Sources); err != nil {
		return restored, err
	}
	var result checkpoint.RestoreResult
	err = w.do(ctx, show, func(ctx context.Context, show func(checkpoint.Progress)) (err error) {
		result, err = w.Restore(ctx, req, show)
		if err != nil || req.DryRun {
			return err
		}
		return w.ClearMarker(ctx)
	})
	if errors.Is(err, checkpoint.ErrNoRoom) { // here that is the agent's disk, not the checkpoints'
		err = &failure{api.Errorf(api.CheckpointFailed, "the disk that holds the data of %s has no room for the restore", w.agent), checkpoint.ErrNoRoom}
	}
	restored.FileCounts, restored.LeftAlone = countsOf(result.Changes), pathsOf(slices.Concat(result.Skipped, result.Missing))
	restored.Failed = err == nil && len(result.Restored) == 0 && len(restored.LeftAlone) > 0
	if err == nil && req.DryRun {
		err = refuseLoad(w, result, restored)
	}
	for _, missing := range result.Missing {
		restored.Notes = append(restored.Notes, fmt.Sprintf("%s was left out: its source, %s, is gone or no longer mounted", missing.Target, missing.Name))
	}
	if result.Blocked > 0 {
		restored.Notes = append(restored.Notes, fmt.Sprintf("%d files did not come back, since folders of those names hold something that is excluded", result.Blocked))
	}
	return restored, errors.Join(err, k.readMarker(w.agent))
}

// refuseLoad fails a restore by hand that would do nothing, or that would leave out a bind which the agent still has.
func refuseLoad(w *worker, result checkpoint.RestoreResult, restored api.Restored) error {
	for _, missing := range result.Missing {
		if slices.ContainsFunc(w.sources, func(s checkpoint.Source) bool { return s.Name == missing.Name }) {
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

func countsOf(c checkpoint.Changes) api.FileCounts {
	return api.FileCounts{Added: c.Added, Removed: c.Removed, Modified: c.Modified}
}

// Undo describes a change whose new container is being given up.
type Undo struct {
	roster.Entry
	Container string            // the new one
	Ran       *engine.Container // the same, if it has run and is still there
	Operation string
	Report    func(doing string)
}

// Undo gives a stopped agent the data that was saved for the new container, or finishes the restore that the marker
// names. It returns nil if there is neither. A restore that cannot begin is a result, since the old container can
// still start on the data as it is. One that has begun and cannot finish fails with api.RestoreFailed.
func (k *Keeper) Undo(u Undo) (*api.Restored, error) {
	agent := u.Spec.Name
	id := cmp.Or(k.Roster.Data(agent).Restoring, k.SavedFor(agent, u.Container))
	if id == "" && u.Unproven != nil && u.Unproven.Container == u.Container {
		id = u.Unproven.Checkpoint // it is gone or damaged, and the result must say so
	}
	if id == "" {
		return nil, nil
	}
	restored, err := k.undo(u, id)
	for try := 1; try < undoTries && needsNewWorker(err); try++ {
		restored, err = k.undo(u, id)
	}
	if err == nil {
		outcome := api.DataRestored
		if restored.Failed {
			outcome = string(api.Failed)
		}
		k.record(api.System, agent, u.Operation, outcome, id)
		return &restored, nil
	}
	// A worker that could not be ended may yet write the marker.
	if unsure := cmp.Or(k.EndStrayWorkers(context.Background(), agent), k.readMarker(agent)); unsure != nil || errors.Is(err, engine.ErrUnknown) {
		return nil, errors.Join(err, unsure)
	}
	cause := ops.WithoutEngineText(ops.ErrorOf(err))
	if k.Roster.Data(agent).Restoring != "" {
		k.Log.Error().Err(err).Str("agent", agent).Msg("a restore cannot finish")
		return nil, api.Errorf(api.RestoreFailed, "%s is kept down, because its data is only half restored to the checkpoint %s (%v). "+
			"drover keeps trying; `drover start %[1]s --accept-data` starts it on the data as it is", agent, id, cause)
	}
	k.record(api.System, agent, u.Operation, string(api.Failed), id)
	restored.Checkpoint, restored.Failed, restored.Notes = id, true, append(restored.Notes, cause.Message)
	return &restored, nil
}

func (k *Keeper) undo(u Undo, id string) (api.Restored, error) {
	ctx, agent := context.Background(), u.Spec.Name // never cancelled, since that would leave the data half restored
	from, err := k.Get(agent, id)
	if err != nil {
		return api.Restored{}, err
	}
	w, err := k.start(ctx, job{agent: agent, sources: from.Sources, caps: checkpoint.CapsToCopy, writes: true})
	if err != nil {
		return api.Restored{}, err
	}
	defer w.close()
	exclude := Subject{Entry: u.Entry, Next: u.Spec}.settings().Exclude
	displaced, notKept := w.keepDisplaced(u, slices.Concat(from.Exclude, exclude))
	if needsNewWorker(notKept) || errors.Is(notKept, engine.ErrUnknown) {
		return api.Restored{}, notKept
	}
	restored, err := w.restore(ctx, u.Entry, checkpoint.RestoreRequest{ID: id, EndOn: id, Exclude: exclude}, progress(u.Report, "restoring the data of "+agent))
	restored.Displaced = displaced
	if notKept != nil {
		restored.Notes = append(restored.Notes, "what the new container wrote could not be kept: "+notKept.Error())
	}
	return restored, err
}

// keepDisplaced saves what a failed container wrote, before a restore replaces it. It saves that only once, and never
// saves data that is half restored.
func (w *worker) keepDisplaced(u Undo, exclude []string) (id string, err error) {
	k := w.keeper
	info := checkpoint.Info{Reason: checkpoint.ReasonDisplaced, OnceKey: u.Container}
	if id := k.find(w.agent, func(m checkpoint.Manifest) bool { return m.OnceKey == u.Container && u.Container != "" }); id != "" {
		return id, nil
	}
	if k.Roster.Data(w.agent).Restoring != "" || u.Ran != nil && u.Ran.StartedAt.IsZero() {
		return "", nil
	}
	if u.Ran != nil {
		info.ImageID, info.SpecHash = u.Ran.ImageID, u.Ran.Labels[roster.LabelSpec]
	}
	if u.Failure != nil && u.Failure.Container == u.Container {
		info.Image = u.Failure.Image
	}
	k.scheduleRetention(w.agent, u.Operation)
	err = w.do(context.Background(), progress(u.Report, "keeping what the new container of "+w.agent+" wrote"), func(ctx context.Context, show func(checkpoint.Progress)) error {
		saved, err := w.Save(ctx, checkpoint.SaveRequest{Mounts: w.mounts, Exclude: exclude}, info, show)
		id = saved.ID
		return err
	})
	return id, err
}

// AcceptData gives up an unfinished restore. It needs no worker, since that may be just what does not work.
func (k *Keeper) AcceptData(actor, agent, operation string) error {
	id := k.Roster.Data(agent).Restoring
	if id == "" {
		return nil
	}
	if err := os.Remove(filepath.Join(k.Folder(agent), checkpoint.MarkerName)); err != nil {
		return err
	}
	k.record(actor, agent, operation, api.DataAccepted, id)
	return k.readMarker(agent)
}

// DryRun says what a load would do to the data as it is now.
func (k *Keeper) DryRun(ctx context.Context, s Subject, report func(string)) (restored api.Restored, err error) {
	from, err := k.Get(s.Spec.Name, s.Load.ID)
	if err != nil {
		return api.Restored{}, err
	}
	req := checkpoint.RestoreRequest{ID: s.Load.ID, Paths: s.Load.Paths, Exclude: s.settings().Exclude, DryRun: true}
	err = untilNotEvicted(ctx, func() error {
		w, err := k.start(ctx, job{agent: s.Spec.Name, sources: s.stillMounted(from.Sources), caps: checkpoint.CapsToRead, evictable: true})
		if err != nil {
			return err
		}
		defer w.close()
		restored, err = w.restore(ctx, s.Entry, req, progress(report, "comparing the data of "+s.Spec.Name))
		return err
	})
	return restored, err
}

// Sentence says in words what a restore did. It completes "its data …".
func Sentence(r api.Restored) string {
	if r.Failed {
		return "could not be restored to the checkpoint " + r.Checkpoint + ", and is as the new container left it"
	}
	text := "was restored to the checkpoint " + r.Checkpoint
	if len(r.LeftAlone) > 0 {
		text += ", except " + strings.Join(r.LeftAlone, ", ")
	}
	if r.Displaced != "" {
		text += ", and the data that this replaced is in the checkpoint " + r.Displaced
	}
	return text
}
