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
	metaBucket  = "store"
	formatKey   = "format"
	instanceKey = "instance"
	restoredKey = "restored"

	lockWait = time.Second
)

// header is what a file says about itself. It is zero for a file whose creation was cut off before it held anything.
type header struct {
	format   int
	instance string
}

// openFile checks the file before it opens it for writing, and gives a new one its header.
func openFile(path string) (*bolt.DB, header, error) {
	var head header
	_, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) {
		if head, err = check(path); errors.Is(err, errDamaged) {
			return nil, head, fmt.Errorf("%w. It was left untouched: run `drover restore BACKUP`, or move it away to begin with no agents", err)
		} else if err != nil {
			return nil, head, err
		}
	}
	file, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, NoStatistics: true})
	if err != nil {
		return nil, head, openError(path, err)
	}
	if head.instance == "" {
		if head, err = writeHeader(file); err != nil {
			return nil, head, errors.Join(fmt.Errorf("create %s: %w", path, err), file.Close())
		}
	}
	return file, head, nil
}

// writeHeader gives a new file its format and instance ID, unless another process got there first.
func writeHeader(file *bolt.DB) (head header, err error) {
	err = file.Update(func(tx *bolt.Tx) error {
		if head, err = readHeader(file.Path(), tx); err != nil || head.instance != "" {
			return err
		}
		meta, err := tx.CreateBucket([]byte(metaBucket))
		if err != nil {
			return err
		}
		head = header{format: format, instance: strings.ToLower(rand.Text())}
		return errors.Join(putFormat(meta), meta.Put([]byte(instanceKey), fmt.Appendf(nil, "%q", head.instance)))
	})
	if err != nil {
		return head, err
	}
	return head, syncDir(file.Path())
}

// readHeader refuses a file that is not drover's, or is of a newer format.
func readHeader(path string, tx *bolt.Tx) (head header, err error) {
	if first, _ := tx.Cursor().First(); first == nil {
		return head, nil
	}
	meta := tx.Bucket([]byte(metaBucket))
	if meta == nil || json.Unmarshal(meta.Get([]byte(formatKey)), &head.format) != nil || head.format < 1 {
		return head, damaged(path, "it has no format version")
	}
	if head.format > format {
		return head, fmt.Errorf("%s has format %d, newer than this drover's %d. It was left untouched: upgrade drover to use it", path, head.format, format)
	}
	if json.Unmarshal(meta.Get([]byte(instanceKey)), &head.instance) != nil || head.instance == "" {
		return head, damaged(path, "it has no instance ID")
	}
	return head, nil
}

func openError(path string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errHeld(path)
	}
	return fmt.Errorf("open the database %s: %w", path, err)
}

// ErrHeld means that a running drover has the file.
var ErrHeld = errors.New("in use by another drover")

func errHeld(path string) error {
	return fmt.Errorf("%s is %w: stop that one first, or give this one its own --data-dir", path, ErrHeld)
}

// syncDir makes the name of the file at path survive a power cut.
func syncDir(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
