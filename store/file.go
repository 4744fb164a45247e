package store

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	format = 1 // the version of the file's layout

	metaBucket  = "store"
	formatKey   = "format"
	instanceKey = "instance"
	restoredKey = "restored"

	lockWait = time.Second
)

// openFile checks the file before it opens it for writing, and gives a new one its format and instance ID.
func openFile(path string) (file *bolt.DB, instance string, err error) {
	_, err = os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) {
		if instance, err = check(path); errors.Is(err, errDamaged) {
			return nil, "", fmt.Errorf("%w. It was left untouched: run `drover restore BACKUP`, or move it away to begin with no agents", err)
		} else if err != nil {
			return nil, "", err
		}
	}
	if file, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, NoStatistics: true}); err != nil {
		return nil, "", openError(path, err)
	}
	if instance == "" {
		if instance, err = writeMeta(file); err != nil {
			return nil, "", errors.Join(fmt.Errorf("create %s: %w", path, err), file.Close())
		}
	}
	return file, instance, nil
}

// writeMeta gives a new file its format and instance ID, unless another process got there first.
func writeMeta(file *bolt.DB) (instance string, err error) {
	err = file.Update(func(tx *bolt.Tx) error {
		if meta := tx.Bucket([]byte(metaBucket)); meta != nil {
			return json.Unmarshal(meta.Get([]byte(instanceKey)), &instance)
		}
		meta, err := tx.CreateBucket([]byte(metaBucket))
		if err != nil {
			return err
		}
		instance = strings.ToLower(rand.Text())
		return errors.Join(
			meta.Put([]byte(formatKey), fmt.Append(nil, format)),
			meta.Put([]byte(instanceKey), fmt.Appendf(nil, "%q", instance)),
		)
	})
	if err != nil {
		return "", err
	}
	return instance, syncDir(file.Path())
}

func openError(path string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errHeld(path)
	}
	return fmt.Errorf("open the database %s: %w", path, err)
}

func errHeld(path string) error {
	return fmt.Errorf("%s is in use by another drover: stop that one first, or give this one its own --data-dir", path)
}

// syncDir makes the name of the file at path survive a power cut.
func syncDir(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
