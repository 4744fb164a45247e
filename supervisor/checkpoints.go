package supervisor

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/layer"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

const maxNote = 2000

// Checkpoints saves, compares and restores copies of agents' data.
type Checkpoints struct {
	agents *Agents
	keeper *layer.Keeper
}

// List returns an agent's checkpoints, newest first. It reads only the checkpoint folder.
func (k *Checkpoints) List(name string) ([]api.Checkpoint, error) {
	owner, err := k.owner(name)
	if err != nil {
		return nil, err
	}
	return k.keeper.Described(owner)
}

// Create takes a checkpoint, with no restart.
func (k *Checkpoints) Create(c api.Caller, name string, req api.CheckpointRequest) (api.Operation, error) {
	e, err := k.findWithEngine(name)
	if err != nil {
		return api.Operation{}, err
	}
	if len(req.Note) > maxNote {
		return api.Operation{}, api.Errorf(api.TooLarge, "note: it is limited to %d bytes", maxNote)
	}
	return k.keeper.Submit(c, e.Spec.Name, req.Note)
}

// Restore replaces an agent's container with one on a checkpoint's data, and undoes that if it does not come up.
func (k *Checkpoints) Restore(c api.Caller, name, id string, req api.RestoreRequest) (api.Operation, error) {
	e, err := k.findWithEngine(name)
	if err != nil {
		return api.Operation{}, err
	}
	if _, err := k.keeper.Parts(e.Spec.Name, id); err != nil && !k.keeper.StandsAlone(e.Spec.Name, id) {
		return api.Operation{}, err
	}
	load := &checkpoints.Load{ID: id}
	for _, name := range req.Paths {
		if !path.IsAbs(name) {
			return api.Operation{}, api.Invalidf("paths", "%q is not an absolute path in the container, such as /data/config.json", name)
		}
		load.Paths = append(load.Paths, path.Clean(name))
	}
	return k.agents.fleet.SubmitOne(c, api.KindRestore, e.Spec, fleet.Action{ActRequest: api.ActRequest{Force: req.Force, DryRun: req.DryRun}, Load: load}, nil)
}

// Diff compares a checkpoint with another or, if to is empty, with the live data.
func (k *Checkpoints) Diff(ctx context.Context, name, id, to string) (api.Diff, error) {
	e, err := k.findWithEngine(name)
	if err != nil {
		return api.Diff{}, err
	}
	return k.keeper.Diff(ctx, e.Spec.Name, id, to)
}

// Export writes a checkpoint to w as a tar stream. If there is no such checkpoint, it writes nothing.
func (k *Checkpoints) Export(ctx context.Context, c api.Caller, name, id string, w io.Writer) error {
	owner, err := k.owner(name)
	if err := cmp.Or(err, k.agents.Roster.NeedEngine()); err != nil {
		return err
	}
	return k.keeper.Export(ctx, c.Name, owner, id, w)
}

// Import makes a checkpoint of what Export wrote.
func (k *Checkpoints) Import(ctx context.Context, c api.Caller, name string, archive io.Reader) (api.Checkpoint, error) {
	e, err := k.findWithEngine(name)
	if err != nil {
		return api.Checkpoint{}, err
	}
	return k.keeper.Import(ctx, c.Name, e, archive)
}

// Verify reads all of a checkpoint, and compares it with its list of files.
func (k *Checkpoints) Verify(ctx context.Context, name, id string) (api.CheckpointVerdict, error) {
	owner, err := k.owner(name)
	if err := cmp.Or(err, k.agents.Roster.NeedEngine()); err != nil {
		return api.CheckpointVerdict{}, err
	}
	return k.keeper.Verify(ctx, owner, id)
}

// Delete removes a checkpoint.
func (k *Checkpoints) Delete(ctx context.Context, c api.Caller, name, id string) error {
	owner, err := k.owner(name)
	if err := cmp.Or(err, k.agents.Roster.NeedEngine()); err != nil {
		return err
	}
	return k.keeper.Remove(ctx, c.Name, owner, id)
}

// owner returns the full name of an agent, or of a removed one that has left checkpoints.
func (k *Checkpoints) owner(name string) (string, error) {
	if _, known := k.agents.Roster.Get(name); known {
		return name, nil
	}
	removed := k.keeper.OfRemoved()
	if slices.Contains(removed, name) {
		return name, nil
	}
	e, err := k.agents.Roster.Find(name)
	switch {
	case err == nil:
		return e.Spec.Name, nil
	case api.CodeOf(err) == api.NotFound && removed != nil:
		return "", api.Errorf(api.NotFound, "%s. These agents have been removed, and have left checkpoints: %s", ops.ErrorOf(err).Message, strings.Join(removed, ", "))
	}
	return "", err
}

// findWithEngine finds an agent, and fails if the engine is unreachable. Workers run on the engine.
func (k *Checkpoints) findWithEngine(name string) (roster.Entry, error) {
	e, err := k.agents.Roster.Find(name)
	return e, cmp.Or(err, k.agents.Roster.NeedEngine())
}
