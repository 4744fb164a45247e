package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/api"
)

// Backup writes a consistent copy of the file to w. Held writes are not in it.
// The copy is staged beside the file, so that a slow reader keeps no snapshot open.
func (db *DB) Backup(w io.Writer) error {
	return db.WithCopy(func(staged *io.SectionReader) error {
		_, err := io.Copy(w, staged)
		return err
	})
}

// WithCopy gives use the copy that Backup writes.
func (db *DB) WithCopy(use func(*io.SectionReader) error) error {
	staged, err := db.stage()
	if err != nil {
		return api.Errorf(api.StoreUnavailable, "a backup needs room for a copy of %s: %v; free some space on that disk, then try again", db.path, err)
	}
	info, err := staged.Stat()
	if err == nil {
		err = use(io.NewSectionReader(staged, 0, info.Size()))
	}
	return errors.Join(err, staged.Close())
}

// stage copies the file to one that has no name, and so leaves nothing behind.
func (db *DB) stage() (*os.File, error) {
	staged, err := os.CreateTemp(filepath.Dir(db.path), ".backup-*")
	if err != nil {
		return nil, err
	}
	err = errors.Join(os.Remove(staged.Name()), db.file.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(io.NewOffsetWriter(staged, 0))
		return err
	}))
	if err != nil {
		return nil, errors.Join(err, staged.Close())
	}
	return staged, nil
}

// ReplacedSuffix and a time are added to the name of the file that a restore replaces.
const ReplacedSuffix = ".before-restore-"

// Restore checks the backup, then puts a copy of it at path, marked as restored (see Tx.Restored).
// It returns the name under which it kept the file that was there, if any. No drover may hold that file.
// The copy keeps the backup's format, so the drover that made the backup can still open it.
//
// The amendments are made to the copy before it is put in place.
func Restore(backup, path string, amendments ...func(*Tx) error) (kept string, err error) {
	if err := Read(backup, func(*Tx) error { return nil }); err != nil {
		return "", fmt.Errorf("nothing was restored: %w", err)
	}
	switch old, err := os.Open(path); {
	case err == nil:
		defer func() { _ = old.Close() }() // only read, and held for its lock
		if syscall.Flock(int(old.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			return "", fmt.Errorf("nothing was restored: %w", errHeld(path))
		}
		kept = path + ReplacedSuffix + time.Now().UTC().Format("20060102T150405.000000Z")
	case !errors.Is(err, fs.ErrNotExist):
		return "", err
	}

	fresh := path + ".restoring"
	defer func() { _ = os.Remove(fresh) }() // gone already, unless a step failed
	if err := copyMarked(backup, fresh, amendments); err != nil {
		return "", fmt.Errorf("nothing was restored: copy %s: %w", backup, err)
	}
	// Link, then rename: path always names a file, so a boot never creates an empty store there.
	if kept != "" {
		if err := os.Link(path, kept); err != nil {
			return "", fmt.Errorf("nothing was restored: %w", err)
		}
	}
	if err := os.Rename(fresh, path); err != nil {
		return "", fmt.Errorf("nothing was restored: %w", err)
	}
	return kept, syncDir(path)
}

func copyMarked(backup, path string, amendments []func(*Tx) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	source, err := bolt.Open(backup, 0, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return err
	}
	err = source.View(func(tx *bolt.Tx) error { return tx.CopyFile(path, 0o600) })
	if err := errors.Join(err, source.Close()); err != nil {
		return err
	}
	file, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait})
	if err != nil {
		return err
	}
	err = file.Update(func(tx *bolt.Tx) error { // its sync covers the copy too
		amended := &Tx{file: tx, writes: newWrites(), writable: true}
		for _, amend := range amendments {
			if err := amend(amended); err != nil {
				return err
			}
		}
		_, err := amended.writes.applyTo(tx)
		return errors.Join(err, tx.Bucket([]byte(metaBucket)).Put([]byte(restoredKey), []byte("true")))
	})
	return errors.Join(err, file.Close(), GiveToDirOwner(path))
}

// GiveToDirOwner lets a service's own user open a file that root restored for it.
func GiveToDirOwner(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	var dir syscall.Stat_t
	if err := syscall.Stat(filepath.Dir(path), &dir); err != nil {
		return err
	}
	return os.Chown(path, int(dir.Uid), int(dir.Gid))
}
