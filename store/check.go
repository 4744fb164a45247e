package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var errDamaged = errors.New("damaged, or not a drover database")

func damaged(path string, cause any) error {
	return fmt.Errorf("%s is %w (%v)", path, errDamaged, cause)
}

// check reads the whole file without writing to it, and returns its header.
func check(path string) (head header, err error) {
	if info, err := os.Stat(path); err != nil {
		return head, openError(path, err)
	} else if info.Size() == 0 { // bbolt would take it for a new one
		return head, damaged(path, "it is truncated to nothing")
	}
	err = inspect(path, false, func(tx *bolt.Tx) error {
		info, err := os.Stat(path) // again, now that no writer can grow it
		if err != nil {
			return openError(path, err)
		}
		if info.Size() < tx.Size() {
			return damaged(path, fmt.Sprintf("it is truncated to %d of %d bytes", info.Size(), tx.Size()))
		}
		head, err = readHeader(path, tx)
		return err
	})
	if err != nil {
		return head, err
	}
	return head, inspect(path, true, func(tx *bolt.Tx) error {
		// One sequential read: after a reboot the checks would otherwise fetch each page from the disk by itself.
		if _, err := tx.WriteTo(io.Discard); err != nil {
			return damaged(path, err)
		}
		// bbolt's own check comes last: it runs on a goroutine whose faults are fatal.
		for _, check := range []func(*bolt.Tx) error{checkExtents, checkRecords, checkTree} {
			if err := check(tx); err != nil {
				return damaged(path, err)
			}
		}
		return nil
	})
}

// inspect reads a file that may be damaged. bbolt trusts its pages: a bad one makes it panic, or read
// beyond its memory map, even inside Open.
func inspect(path string, withFreelist bool, fn func(*bolt.Tx) error) (err error) {
	var opened *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(path, cause)
			_ = syscall.Flock(int(opened.Fd()), syscall.LOCK_UN) // fails unless Open panicked, and so kept the lock
		}
	}()
	file, err := bolt.Open(path, 0, &bolt.Options{
		ReadOnly: true, Timeout: lockWait, PreLoadFreelist: withFreelist,
		OpenFile: func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
			opened, err = os.OpenFile(name, flag, mode)
			return opened, err
		},
	})
	if errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, fs.ErrPermission) {
		return openError(path, err)
	} else if err != nil {
		return damaged(path, err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	return file.View(fn)
}

// checkExtents finds a page that claims to run past the end of the file.
func checkExtents(tx *bolt.Tx) error {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ { // the first two are the header
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type != "free" {
			id += page.OverflowCount
		}
		if id >= pages {
			return fmt.Errorf("page %d cannot be read", page.ID)
		}
	}
	return nil
}

// checkRecords reads every record, and looks it up too, which reads the keys that lead to it.
func checkRecords(tx *bolt.Tx) error {
	return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
		var last []byte
		finder := bucket.Cursor()
		return bucket.ForEach(func(key, value []byte) error {
			found, _ := finder.Seek(key)
			if len(key) > bolt.MaxKeySize || !bytes.Equal(found, key) || bytes.Compare(last, key) >= 0 || !json.Valid(value) {
				return fmt.Errorf("a record of %.40q cannot be read", name)
			}
			last = key
			return nil
		})
	})
}

func checkTree(tx *bolt.Tx) (first error) {
	for problem := range tx.Check(bolt.WithKVStringer(lengthOnly{})) {
		if first == nil {
			first = problem
		}
	}
	return first
}

// lengthOnly describes a bad key or value without reading it.
type lengthOnly struct{}

func (lengthOnly) KeyToString(b []byte) string     { return fmt.Sprintf("<%d bytes>", len(b)) }
func (l lengthOnly) ValueToString(b []byte) string { return l.KeyToString(b) }
