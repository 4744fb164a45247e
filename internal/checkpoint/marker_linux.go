package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// The marker is a symbolic link because a short one takes no block. So it can be set on a disk that the failed release
// has filled, which is when the restore is needed most.

func setMarker(dir, id string) error {
	if _, err := Read(dir, id); err != nil {
		return err
	}
	if old, err := ReadMarker(dir); err != nil || old != id {
		temp := filepath.Join(dir, tempPrefix+MarkerName)
		if err := removeIfThere(temp); err != nil {
			return err
		}
		if err := os.Symlink(id, temp); err != nil {
			return err
		}
		if err := os.Rename(temp, filepath.Join(dir, MarkerName)); err != nil {
			return err
		}
	}
	return syncFolder(dir)
}

func clearMarker(dir string) error {
	if err := removeIfThere(filepath.Join(dir, MarkerName)); err != nil {
		return err
	}
	if err := syncFolder(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
