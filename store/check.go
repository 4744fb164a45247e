package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var errDamaged = errors.New("damaged, or not a drover database")

func damaged(path string, cause any) error {
	return fmt.Errorf("%s is %w (%v)", path, errDamaged, cause)
}

// check reads the whole file without writing to it, and returns its instance ID.
// That is empty for a file whose creation was cut off before it held anything.
func check(path string) (instance string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", openError(path, err)
	}
	if info.Size() == 0 { // bbolt would take it for a new one
		return "", damaged(path, "it is truncated to nothing")
	}
	file, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, fs.ErrPermission) {
		return "", openError(path, err)
	} else if err != nil {
		return "", damaged(path, err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	// bbolt trusts its pages: a bad one makes it panic, or read beyond its memory map.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(path, cause)
		}
	}()
	err = file.View(func(tx *bolt.Tx) error {
		if info, err = os.Stat(path); err != nil { // again, now that no writer can grow it
			return openError(path, err)
		}
		if info.Size() < tx.Size() {
			return damaged(path, fmt.Sprintf("it is truncated to %d of %d bytes", info.Size(), tx.Size()))
		}
		if instance, err = readStamp(path, tx); err != nil {
			return err
		}
		if err := checkPages(tx); err != nil {
			return damaged(path, err)
		}
		return nil
	})
	return instance, err
}

func readStamp(path string, tx *bolt.Tx) (instance string, err error) {
	if first, _ := tx.Cursor().First(); first == nil {
		return "", nil
	}
	var version int
	meta := tx.Bucket([]byte(metaBucket))
	if meta == nil || json.Unmarshal(meta.Get([]byte(formatKey)), &version) != nil || version < 1 {
		return "", damaged(path, "it has no format version")
	}
	if version > format {
		return "", fmt.Errorf("%s has format %d, newer than this drover's %d. It was left untouched: upgrade drover to use it", path, version, format)
	}
	if json.Unmarshal(meta.Get([]byte(instanceKey)), &instance) != nil || instance == "" {
		return "", damaged(path, "it has no instance ID")
	}
	return instance, nil
}

// checkPages reads every record first, since bbolt's own check runs on a goroutine whose faults are fatal.
func checkPages(tx *bolt.Tx) error {
	err := tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
		var last []byte
		return bucket.ForEach(func(key, value []byte) error {
			if bytes.Compare(last, key) >= 0 || !json.Valid(value) {
				return fmt.Errorf("a record of %.40q cannot be read", name)
			}
			last = key
			return nil
		})
	})
	if err != nil {
		return err
	}
	for problem := range tx.Check() {
		if err == nil {
			err = problem
		}
	}
	return err
}
