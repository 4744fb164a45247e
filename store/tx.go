package store

import (
	"errors"
	"fmt"

	bolt "go.etcd.io/bbolt"
)

var errReadOnly = errors.New("store: a write inside View")

// Tx is one caller's transaction. It is valid only until the function that was given it returns.
type Tx struct {
	file     *bolt.Tx
	writes   writes
	writable bool
	wrote    bool
	after    []func()
	undo     []func()
}

// After runs fn once this transaction is synced or held: in commit order, before Update returns and
// before the next batch begins. fn must not block or write to the store.
func (tx *Tx) After(fn func()) { tx.after = append(tx.after, fn) }

// Undo runs fn if this transaction fails or is refused, newest first. fn must not block or write to the store.
func (tx *Tx) Undo(fn func()) { tx.undo = append(tx.undo, fn) }

// Restored reports whether the file came from Restore and ClearRestored has not been called since.
func (tx *Tx) Restored() bool { return tx.get(metaBucket, restoredKey) != nil }

// ClearRestored removes the mark that Restore left.
func (tx *Tx) ClearRestored() { tx.remove(metaBucket, restoredKey) }

func (tx *Tx) get(bucket, key string) []byte {
	if value, changed := tx.writes.get(bucket, key); changed {
		return value
	}
	return tx.stored(bucket, key)
}

func (tx *Tx) stored(bucket, key string) []byte {
	if b := tx.file.Bucket([]byte(bucket)); b != nil {
		return b.Get([]byte(key))
	}
	return nil
}

// put refuses here what bbolt would refuse at the commit, where it would fail the whole batch.
func (tx *Tx) put(bucket, key string, value []byte) error {
	switch {
	case !tx.writable:
		return errReadOnly
	case bucket == "" || key == "" || len(key) > bolt.MaxKeySize:
		return fmt.Errorf("store: bucket %q cannot take a key of %d bytes", bucket, len(key))
	}
	tx.writes.set(change{bucket, key, value})
	tx.wrote = true
	return nil
}

// remove leaves no trace of a record that never reached the file, so such records do not fill a backlog.
func (tx *Tx) remove(bucket, key string) {
	if !tx.writable || tx.get(bucket, key) == nil {
		return
	}
	if tx.stored(bucket, key) == nil {
		tx.writes.forget(bucket, key)
	} else {
		tx.writes.set(change{bucket: bucket, key: key})
	}
	tx.wrote = true
}
