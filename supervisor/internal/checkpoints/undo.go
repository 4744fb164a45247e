package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/checkpoint"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

// undoTries is how often a worker may break before a restore counts as one that cannot begin.
const undoTries = 3

// Undo describes a change whose new container is being given up.
type Undo struct {
	roster.Entry
	Container string            // the new one
	Ran       *engine.Container // the same, if it has run and is still there
	Operation string
	Only      []string // the names of the sources to restore; nil means all
	// Watched says that the container failed a gate that drover watched, so that its volumes hold nobody else's work.
	Watched bool
	Report  func(doing string)
}

// Undo gives a stopped agent the data that was saved for the new container, or finishes the restore that the marker
// names. It returns nil if there is neither. A restore that cannot begin is a result, since the old container can
// still start on the data as it is. One that has begun and cannot finish fails with api.RestoreFailed.
func (k *Keeper) Undo(u Undo) (*api.Restored, error) {
	agent := u.Spec.Name
	if err := k.CheckFolder(); err != nil && (usesCheckpoints(u.Entry) || u.Restoring != "") {
		if u.Unproven != nil { // the marker may name it
			k.Roster.ShowData(agent, roster.Data{HasCheckpoints: true, Restoring: u.Unproven.Checkpoint})
		}
		return nil, api.Errorf(api.RestoreFailed, "%s is kept down, because its data may be half restored: %v", agent, err)
	}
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
	k.scheduleUpkeep(agent, u.Operation)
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
	w, err := k.start(ctx, job{agent: agent, sources: from.Sources, caps: checkpoint.CapsToRestore, writes: true})
	if err != nil {
		return api.Restored{}, err
	}
	defer w.close()
	subject := Subject{Entry: u.Entry, Next: u.Spec}
	exclude := subject.settings().Exclude
	req := checkpoint.RestoreRequest{ID: id, EndOn: id, Exclude: exclude, Skip: allBut(from.Sources, u.Only), Displaced: u.info()}
	mustKeep := w.mounts
	if u.Watched {
		mustKeep = slices.DeleteFunc(slices.Clone(w.mounts), func(m checkpoint.Mount) bool {
			if !m.HostFolder {
				req.MayLose = append(req.MayLose, m.Name)
			}
			return !m.HostFolder || slices.Contains(req.Skip, m.Name)
		})
	}
	exclude = slices.Concat(from.Exclude, exclude)
	displaced, err := w.keepDisplaced(u, w.mounts, exclude)
	if cannotKeep(err) && len(mustKeep) < len(w.mounts) {
		displaced, err = w.keepDisplaced(u, mustKeep, exclude)
	}
	if cannotKeep(err) {
		return api.Restored{}, &failure{api.Errorf(api.CheckpointFailed, "what it would replace cannot be kept, and may be someone's work (%v)", err), err}
	}
	if err != nil {
		return api.Restored{}, err
	}
	req.Held = []string{displaced}
	for _, m := range k.List(agent) { // an earlier restore may have written any of them
		req.Held = append(req.Held, m.ID)
	}
	restored, err := w.restore(ctx, subject, req, progress(u.Report, "restoring the data of "+agent))
	restored.Displaced = displaced
	return restored, err
}

func cannotKeep(err error) bool {
	return errors.Is(err, checkpoint.ErrNoRoom) || errors.Is(err, checkpoint.ErrTooDeep)
}

// info describes a copy of what the new container leaves.
func (u Undo) info() checkpoint.Info {
	info := checkpoint.Info{Reason: checkpoint.ReasonDisplaced, Kept: !u.Watched}
	if u.Ran != nil {
		info.ImageID, info.SpecHash = u.Ran.ImageID, u.Ran.Labels[roster.LabelSpec]
	}
	if u.Failure != nil && u.Failure.Container == u.Container {
		info.Image = u.Failure.Image
	}
	return info
}

// keepDisplaced saves what a failed container wrote, before a restore replaces it. It saves that only once, and never
// saves data that is half restored. The restore itself saves whatever this copy lacks.
func (w *worker) keepDisplaced(u Undo, mounts []checkpoint.Mount, exclude []string) (id string, err error) {
	k, info := w.keeper, u.info()
	if id := k.find(w.agent, func(m checkpoint.Manifest) bool { return m.OnceKey == u.Container && u.Container != "" }); id != "" {
		return id, nil
	}
	if len(mounts) == 0 || k.Roster.Data(w.agent).Restoring != "" || u.Ran != nil && u.Ran.StartedAt.IsZero() {
		return "", nil
	}
	info.OnceKey = u.Container
	err = w.do(context.Background(), progress(u.Report, "keeping what the new container of "+w.agent+" wrote"), func(ctx context.Context, show func(checkpoint.Progress)) error {
		saved, err := w.Save(ctx, checkpoint.SaveRequest{Mounts: mounts, Exclude: exclude, Reserve: checkpoint.LastReserve}, info, show)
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
	if err := k.CheckFolder(); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(k.Folder(agent), checkpoint.MarkerName)); err != nil {
		return err
	}
	k.record(actor, agent, operation, api.DataAccepted, id)
	return k.readMarker(agent)
}
