package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

// undoTries is how often a worker may break before a restore counts as one that cannot begin.
const undoTries = 3

// Undo describes a change whose new container is being given up.
type Undo struct {
	roster.Entry
	Record *roster.Record
	Ran    *engine.Container // the new one, if it is still there
	Only   []string          // the names of the sources to restore; with none, the data is only saved
	// Watched says that the container failed a gate that drover watched, so that its volumes hold nobody else's work.
	Watched bool
	Begun   bool         // an earlier restore may have written
	Begin   func() error // is called before this one does
	Report  func(doing string)
}

// Undo gives a stopped agent the data that was saved for its new container. A restore that cannot begin is a result,
// since the old container can still start on the data as it is. One that may have begun and cannot finish fails with
// api.RestoreFailed.
func (k *Keeper) Undo(u Undo) (api.Restored, error) {
	agent, id := u.Spec.Name, u.member().Checkpoint
	restored, err := k.undo(&u)
	for try := 1; try < undoTries && needsNewWorker(err); try++ {
		restored, err = k.undo(&u)
	}
	// A worker that could not be ended may yet write.
	if unsure := cmp.Or(k.EndStrayWorkers(context.Background(), agent), k.CheckFolder()); unsure != nil || errors.Is(err, engine.ErrUnknown) {
		return restored, errors.Join(err, unsure)
	}
	cause := ops.WithoutEngineText(ops.ErrorOf(err))
	if err != nil && u.Begun {
		k.Log.Error().Err(err).Str("agent", agent).Msg("a restore cannot finish")
		return restored, api.Errorf(api.RestoreFailed, "%s is kept down, because its data is only half restored to the checkpoint %s (%v). "+
			"drover keeps trying; `drover start %[1]s --accept-data` starts it on the data as it is", agent, id, cause)
	}
	if err != nil {
		restored.Checkpoint, restored.Failed, restored.Notes = id, true, append(restored.Notes, cause.Message)
	}
	if restored.Failed && len(u.Only) > 0 {
		k.record(api.System, agent, u.Record.Operation, string(api.Failed), id)
	} else if len(u.Only) > 0 {
		k.record(api.System, agent, u.Record.Operation, api.DataRestored, id)
	}
	return restored, nil
}

func (k *Keeper) undo(u *Undo) (api.Restored, error) {
	ctx, agent, id := context.Background(), u.Spec.Name, u.member().Checkpoint // never cancelled, since that would leave the data half restored
	from, err := k.Get(agent, id)
	if err != nil {
		return api.Restored{}, err
	}
	w, err := k.start(ctx, job{agent: agent, sources: from.Sources, caps: tree.CapsToRestore, writes: true})
	if err != nil {
		return api.Restored{}, err
	}
	defer w.close()
	subject := Subject{Entry: u.Entry, Next: u.Spec}
	for _, name := range u.Record.Agents() {
		if e, known := k.Roster.Get(name); known && name != agent {
			subject.Mates = append(subject.Mates, Subject{Entry: e, Next: e.Spec})
		}
	}
	exclude := subject.settings().Exclude
	req := tree.RestoreRequest{ID: id, Exclude: exclude, Skip: allBut(from.Sources, u.Only), Displaced: u.info()}
	mustKeep := w.mounts
	if u.Watched {
		mustKeep = slices.DeleteFunc(slices.Clone(w.mounts), func(m tree.Mount) bool {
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
	if err != nil || len(u.Only) == 0 && !u.Begun {
		return api.Restored{Checkpoint: id, Displaced: displaced, Failed: true, Spared: err == nil}, err
	}
	req.Held = []string{displaced}
	for _, m := range k.List(agent) { // an earlier restore may have written any of them
		req.Held = append(req.Held, m.ID)
	}
	if err := u.Begin(); err != nil {
		return api.Restored{}, err
	}
	restored, err := w.restore(ctx, subject, req, progress(u.Report, "restoring the data of "+agent))
	if _, clean := errors.AsType[untouched](err); !clean {
		u.Begun = true
	}
	restored.Displaced = displaced
	return restored, err
}

func cannotKeep(err error) bool {
	return errors.Is(err, tree.ErrNoRoom) || errors.Is(err, tree.ErrTooDeep)
}

func (u Undo) member() roster.Member { return u.Record.Member(u.Spec.Name) }

// info describes a copy of what the new container leaves.
func (u Undo) info() tree.Info {
	info := tree.Info{Reason: tree.ReasonDisplaced, Kept: !u.Watched}
	if u.Ran != nil {
		info.ImageID, info.SpecHash = u.Ran.ImageID, u.Ran.Labels[roster.LabelSpec]
	}
	if u.Failure != nil && u.Failure.Container == u.member().New {
		info.Image = u.Failure.Image
	}
	return info
}

// keepDisplaced saves what a failed container wrote, before a restore replaces it. It saves that only once, and never
// saves data that is half restored. The restore itself saves whatever this copy lacks.
func (w *worker) keepDisplaced(u *Undo, mounts []tree.Mount, exclude []string) (id string, err error) {
	k, info := w.keeper, u.info()
	alone := len(u.Record.Members) == 1
	if info.OnceKey = u.member().New; !alone { // a member that keeps its container has the same one in each change
		info.OnceKey, info.SharedID, info.Group = u.Record.ID, u.Record.Displaced, u.Record.Agents()
		info.Parts = slices.DeleteFunc(u.Record.Agents(), func(name string) bool { return u.Record.Member(name).NoData })
	}
	if id := k.find(w.agent, func(m tree.Manifest) bool { return m.OnceKey == info.OnceKey && m.OnceKey != "" }); id != "" {
		return id, nil
	}
	if len(mounts) == 0 || u.Begun || alone && u.Ran != nil && u.Ran.StartedAt.IsZero() {
		return "", nil
	}
	err = w.do(context.Background(), progress(u.Report, "keeping what the new container of "+w.agent+" wrote"), func(ctx context.Context, show func(tree.Progress)) error {
		saved, err := w.Save(ctx, tree.SaveRequest{Mounts: mounts, Exclude: exclude, Reserve: tree.LastReserve}, info, show)
		id = saved.ID
		return err
	})
	return id, err
}

// GaveUp records that a person has given up a restore.
func (k *Keeper) GaveUp(op *ops.Op, agent, id string) {
	k.record(op.Record().Actor, agent, op.ID, api.DataAccepted, id)
}
