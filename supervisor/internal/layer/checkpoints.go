package layer

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
)

// These calls are those of package checkpoints, with the files outside volumes added. In an export those come last, as
// ID/outside.json and under ID/outside/.

// Described lists each set with the checkpoint of its ID, or else by itself.
func (k *Keeper) Described(agent string) ([]api.Checkpoint, error) {
	list, err := k.Keeper.Described(agent)
	if err != nil || k.CheckFolder() != nil {
		return list, err
	}
	sets, damaged := k.sets(agent)
	for _, s := range sets {
		i := slices.IndexFunc(list, func(c api.Checkpoint) bool { return c.ID == s.ID })
		if i < 0 {
			if i = slices.IndexFunc(list, func(c api.Checkpoint) bool { return c.Damaged || c.CreatedAt.Before(s.CreatedAt) }); i < 0 {
				i = len(list)
			}
			list = slices.Insert(list, i, s.alone())
		}
		list[i] = s.addTo(list[i])
	}
	for _, id := range damaged {
		if !slices.ContainsFunc(list, func(c api.Checkpoint) bool { return c.ID == id }) {
			list = append(list, api.Checkpoint{ID: id, CreatedAt: tree.TimeOf(id), Paths: []string{}, Kept: true, Damaged: true})
		}
	}
	return list, nil
}

// OfRemoved returns the names of the agents that have been removed, and have left checkpoints.
func (k *Keeper) OfRemoved() (agents []string) {
	folders, _ := os.ReadDir(k.Dir) // without it, none is known
	for _, folder := range folders {
		if _, known := k.Roster.Get(folder.Name()); known || !folder.IsDir() || strings.HasPrefix(folder.Name(), ".") {
			continue
		}
		if left, _ := k.Described(folder.Name()); len(left) > 0 { // a folder that cannot be read is someone else's
			agents = append(agents, folder.Name())
		}
	}
	return agents
}

func (s Set) alone() api.Checkpoint {
	return api.Checkpoint{
		ID: s.ID, Reason: string(s.Reason), CreatedAt: s.CreatedAt, Image: s.Image, ImageID: s.Revision.Image, Kept: s.Kept,
		Note: "only files outside volumes", Paths: []string{},
	}
}

func (s Set) addTo(c api.Checkpoint) api.Checkpoint {
	c.OutsideFiles, c.Files, c.Bytes, c.AddedBytes = s.Files, c.Files+s.Files, c.Bytes+s.Bytes, c.AddedBytes+s.Bytes
	return c
}

// StandsAlone reports whether a checkpoint holds only files outside volumes.
func (k *Keeper) StandsAlone(agent, id string) bool {
	return k.exists(agent, id) && !k.HasVolumes(agent, id)
}

// Diff compares only volumes.
func (k *Keeper) Diff(ctx context.Context, agent, id, to string) (api.Diff, error) {
	for _, one := range []string{id, to} {
		if k.StandsAlone(agent, one) {
			return api.Diff{}, api.Errorf(api.Invalid, "%s holds only files outside volumes, which cannot be compared; `drover checkpoint export` has them", one)
		}
	}
	return k.Keeper.Diff(ctx, agent, id, to)
}

// Remove deletes a checkpoint with its set.
func (k *Keeper) Remove(ctx context.Context, actor, agent, id string) error {
	if k.StandsAlone(agent, id) {
		k.audit(actor, agent, string(api.Removed), id)
	} else if err := k.Keeper.Remove(ctx, actor, agent, id); err != nil || !k.exists(agent, id) {
		return err
	}
	return k.remove(agent, id)
}

func (k *Keeper) audit(actor, agent, outcome, id string) {
	k.Audit.Record(api.Entry{Actor: actor, Action: api.ActionData, Agent: agent, Outcome: outcome, Details: api.Details{Name: id}})
}

// Verify reads all of a checkpoint, and of its set.
func (k *Keeper) Verify(ctx context.Context, agent, id string) (found api.CheckpointVerdict, err error) {
	found = api.CheckpointVerdict{Checkpoint: id, Problems: []string{}}
	if !k.StandsAlone(agent, id) {
		if found, err = k.Keeper.Verify(ctx, agent, id); err != nil || !k.exists(agent, id) {
			return found, err
		}
	}
	s, _ := k.Find(agent, id) // without its manifest, its files match no checksum
	found.Files, found.Bytes = found.Files+s.Files, found.Bytes+s.Bytes
	if err = k.read(agent, s, func(*tar.Header, io.Reader) error { return ctx.Err() }); api.CodeOf(err) == api.CheckpointFailed {
		found.Damaged, found.Problems, err = found.Damaged+1, append(found.Problems, err.Error()), nil
	}
	return found, err
}

// Export writes a checkpoint and its set as one tar stream.
func (k *Keeper) Export(ctx context.Context, actor, agent, id string, out io.Writer) error {
	s, found := k.Find(agent, id)
	switch {
	case !found:
		return k.Keeper.Export(ctx, actor, agent, id, out)
	case !k.hasPart(agent, id):
		k.audit(actor, agent, api.DataExported, id)
	default:
		if err := k.Keeper.Export(ctx, actor, agent, id, &withoutTrailer{out: out}); err != nil {
			return err
		}
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	archive, top := tar.NewWriter(out), path.Join(id, folderName)
	write := func(h *tar.Header, content io.Reader) error {
		if err := archive.WriteHeader(h); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	if err := write(&tar.Header{Name: path.Join(id, manifestName), Size: int64(len(text)), Mode: 0o600, ModTime: s.CreatedAt}, bytes.NewReader(text)); err != nil {
		return err
	}
	// It is closed, since what is in it keeps its owner and its setuid bit.
	if err := archive.WriteHeader(&tar.Header{Name: top + "/", Typeflag: tar.TypeDir, Mode: 0o700, ModTime: s.CreatedAt}); err != nil {
		return err
	}
	if err := k.read(agent, s, func(h *tar.Header, content io.Reader) error { return write(renamed(h, top+h.Name), content) }); err != nil {
		return err
	}
	return archive.Close()
}

// withoutTrailer passes an archive on, but for the blocks that end it.
type withoutTrailer struct {
	out  io.Writer
	held []byte
}

func (w *withoutTrailer) Write(p []byte) (int, error) {
	w.held = append(w.held, p...)
	sure := len(w.held) - trailerSize
	if sure <= 0 {
		return len(p), nil
	}
	_, err := w.out.Write(w.held[:sure])
	w.held = append(w.held[:0], w.held[sure:]...)
	return len(p), err
}
