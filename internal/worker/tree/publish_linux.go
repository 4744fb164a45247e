package tree

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

// newTree makes the folder in which a checkpoint is built.
func newTree(dir string, room *room) (string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	if err := room.take(4 * blockSize); err != nil {
		return "", err
	}
	path, err := os.MkdirTemp(dir, tempPrefix)
	if err != nil {
		return "", err
	}
	// The copies keep their owners and modes, so this folder is all that keeps the host's users from running a setuid
	// file, or from reading the secrets of whichever user has their ID in the container.
	if err := os.Mkdir(filepath.Join(path, dataName), 0o700); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, nil
}

// publish syncs a tree, and makes it the newest checkpoint by one rename. It gives the manifest an ID if it has none.
func publish(ctx context.Context, dir, tree string, m Manifest) (Manifest, error) {
	if m.ID = cmp.Or(m.ID, m.SharedID); m.ID == "" {
		m.ID = freeID(dir, m.CreatedAt)
	}
	m.Sequence = 1
	if older, _ := List(dir); len(older) > 0 { // one that cannot be read has no place in the order
		m.Sequence = older[0].Sequence + 1
	}
	for _, step := range []func() error{
		func() error { return writeManifest(tree, m) },
		func() error { return os.Chmod(tree, 0o755) },
		func() error { return syncFileSystem(tree) },
		ctx.Err,
		func() error { return os.Rename(tree, filepath.Join(dir, m.ID)) },
		func() error { return syncFolder(dir) },
	} {
		if err := step(); err != nil {
			return Manifest{}, err
		}
	}
	return m, nil
}

// writeManifest replaces a checkpoint's manifest by a rename.
func writeManifest(checkpoint string, m Manifest) error {
	temp := filepath.Join(checkpoint, tempPrefix+manifestName)
	err := writeFile(temp, 0o644, func(w io.Writer) error {
		text := json.NewEncoder(w)
		text.SetIndent("", "  ")
		return text.Encode(m)
	})
	if err != nil {
		return err
	}
	return os.Rename(temp, filepath.Join(checkpoint, manifestName))
}

func freeID(dir string, at time.Time) string {
	for {
		if id := NewID(at); checkExists(dir, id) != nil {
			return id
		}
	}
}
