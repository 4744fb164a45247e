package layer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Import makes a checkpoint of an export, and a set of the files outside volumes that it ends with.
func (k *Keeper) Import(ctx context.Context, actor string, e roster.Entry, export io.Reader) (imported api.Checkpoint, err error) {
	agent, buffered := e.Spec.Name, bufio.NewReader(export)
	start, _ := buffered.Peek(blockSize) // any error has cut it short
	first, unreadable := tar.NewReader(bytes.NewReader(start)).Next()
	var got staged
	if unreadable == nil && idOf(first) != "" {
		archive := tar.NewReader(buffered)
		if _, err = archive.Next(); err == nil {
			got, err = k.stage(agent, idOf(first), archive)
		}
		if err == nil {
			imported = got.alone()
			k.audit(actor, agent, api.DataImported, got.ID)
		}
	} else {
		from, into := io.Pipe()
		var staging errgroup.Group
		staging.Go(func() (err error) {
			got, err = k.stageBehind(agent, buffered, into)
			_ = into.CloseWithError(err) // it never fails
			return err
		})
		imported, err = k.Keeper.Import(ctx, actor, e, from)
		_ = from.Close() // it never fails
		if own := staging.Wait(); !errors.Is(own, io.ErrClosedPipe) {
			err = cmp.Or(own, err)
		}
	}
	if got.temp == "" {
		return imported, err
	}
	defer func() { _ = os.RemoveAll(got.temp) }() // the next process removes what stays
	if err != nil {
		return api.Checkpoint{}, err
	}
	got.ID = imported.ID
	return got.addTo(imported), k.publish(agent, got.temp, got.Set)
}

// staged is an imported set that is not yet published.
type staged struct {
	Set
	temp string
}

// idOf returns the checkpoint's ID if an export's set begins with that entry, or else "".
func idOf(h *tar.Header) string {
	if id, name, _ := strings.Cut(h.Name, "/"); name == manifestName && tree.IsID(id) {
		return id
	}
	return ""
}

// stageBehind passes an export on up to its set, and stages that. What it passes on ends only once the set has proved whole.
// An export that cannot be read is passed on as it is, for the worker to refuse.
func (k *Keeper) stageBehind(agent string, export io.Reader, into io.Writer) (staged, error) {
	var held bytes.Buffer
	passing := &struct{ io.Writer }{&held}
	archive := tar.NewReader(io.TeeReader(export, passing))
	for {
		h, err := archive.Next()
		if err == nil && idOf(h) != "" {
			padding := held.Next(held.Len() % blockSize) // of the entry before
			passing.Writer = io.Discard
			got, err := k.stage(agent, idOf(h), archive)
			if err == nil {
				_, err = into.Write(append(padding, make([]byte, trailerSize)...))
			}
			return got, err
		}
		if _, cut := held.WriteTo(into); cut != nil {
			return staged{}, cut
		}
		if passing.Writer = into; err == nil {
			_, err = io.Copy(io.Discard, archive)
		}
		if err != nil {
			_, err = io.Copy(into, export)
			return staged{}, err
		}
		passing.Writer = &held
	}
}

// stage reads a set from its manifest on. Of that it believes only what the files bear out, and the time and the image.
func (k *Keeper) stage(agent, id string, archive *tar.Reader) (got staged, err error) {
	var claimed Set
	if err := json.NewDecoder(io.LimitReader(archive, 1<<20)).Decode(&claimed); err != nil {
		return got, api.Errorf(api.Invalid, "the archive's %s cannot be read: %v", manifestName, err)
	}
	if k.exists(agent, id) || k.hasPart(agent, id) {
		return got, cmp.Or[error](k.CheckFolder(), api.Errorf(api.Invalid, "%s already has the checkpoint %s", agent, id))
	}
	got.Set = Set{ID: id, CreatedAt: claimed.CreatedAt, Reason: tree.ReasonManual, Kept: true, Image: claimed.Image, Contents: claimed.Contents}
	if got.temp, err = k.begin(agent); err != nil {
		return got, err
	}
	w, err := newWriter(got.temp)
	if err != nil {
		return got, err
	}
	switch err = errors.Join(readEntries(archive, path.Join(id, folderName)+"/", claimed.Contents, w.add), w.close()); {
	case errors.Is(err, errDamaged):
		err = api.Errorf(api.Invalid, "the archive's files from outside volumes cannot be used: %v", err)
	case err != nil:
		err = api.Errorf(api.CheckpointFailed, "the archive's files from outside volumes cannot be stored: %v", err)
	}
	return got, err
}
