package tree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// removeTree removes an entry and everything under it. It holds one folder open however deep the tree is, so that no
// tree can keep a restore from finishing.
func removeTree(ctx context.Context, top entry) error {
	if !top.exists() {
		return nil
	}
	if !top.isFolder() {
		return top.unlink()
	}
	type level struct {
		inode inode
		names []string // what is left to remove, the last first
	}
	at, err := top.openFolder()
	if err != nil {
		return err
	}
	defer func() { at.close() }()
	names, err := at.names()
	for levels := []level{{top.inode, names}}; err == nil; {
		here := &levels[len(levels)-1]
		name := ".."
		if len(here.names) > 0 {
			name = here.names[len(here.names)-1]
		} else if len(levels) == 1 {
			return top.unlink()
		}
		e, lookErr := lookUp(int(at), name)
		switch {
		case lookErr != nil:
			return lookErr
		case name == "..":
			if levels = levels[:len(levels)-1]; e.inode != levels[len(levels)-1].inode {
				return errChanged // moved elsewhere, so this is not the way back
			}
			err = at.enter(e)
		case e.mountPoint:
			return os.NewSyscallError("remove", unix.EBUSY)
		default:
			if err = e.unlink(); err == nil {
				here.names = here.names[:len(here.names)-1]
			} else if e.isFolder() && os.IsExist(err) { // not empty
				if err = at.enter(e); err == nil {
					names, err = at.names()
					levels = append(levels, level{e.inode, names})
				}
			}
		}
		if err == nil {
			err = ctx.Err()
		}
	}
	return err
}

// enter closes a folder and opens another in its place.
func (h *handle) enter(e entry) error {
	next, err := e.openFolder()
	h.close()
	*h = next
	return err
}

// removePath is removeTree for a path of the worker's own.
func removePath(ctx context.Context, path string) error {
	top, err := lookUp(unix.AT_FDCWD, path)
	if err != nil {
		return err
	}
	return removeTree(ctx, top)
}

// removeCheckpoint renames a checkpoint first, so that a cut leaves no half of one.
func removeCheckpoint(meter *meter, dir, id string) error {
	if err := checkExists(dir, id); err != nil {
		return err
	}
	doomed, heirs := filepath.Join(dir, tempPrefix+id), heirsOf(meter, dir, id)
	if err := os.Rename(filepath.Join(dir, id), doomed); err != nil {
		return err
	}
	if err := syncFolder(dir); err != nil {
		return err
	}
	err := removePath(meter.ctx, doomed)
	for _, heir := range heirs { // only now is there room on a full disk
		_ = writeManifest(filepath.Join(dir, heir.ID), heir) // the old one stays whole, and only its count is low
	}
	return err
}

// sweep removes every unfinished tree but the one at spare.
func sweep(ctx context.Context, dir, spare string) error {
	entries, err := os.ReadDir(dir)
	if os.IsNotExist(err) {
		return nil
	}
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); err == nil && tempPattern.MatchString(e.Name()) && path != spare {
			err = removePath(ctx, path)
		}
	}
	return err
}

func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
