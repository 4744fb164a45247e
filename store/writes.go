package store

import (
	"bytes"
	"iter"

	"github.com/tidwall/btree"
	bolt "go.etcd.io/bbolt"
)

// change is a record's new value, or its deletion if the value is nil.
type change struct {
	bucket, key string
	value       []byte
}

func (c change) size() int {
	const overhead = 64
	return overhead + len(c.key) + len(c.value)
}

// writes is a sorted set of changes that are not yet in the file. bbolt has no savepoints, so each caller in a
// batch writes to its own copy of this set. A copy costs almost nothing, and dropping it undoes that caller's writes.
// The zero value is empty, and can only be read.
type writes struct {
	tree *btree.BTreeG[change]
	size int // roughly its bytes in memory
}

func newWrites() writes {
	less := func(a, b change) bool { return a.bucket < b.bucket || a.bucket == b.bucket && a.key < b.key }
	return writes{tree: btree.NewBTreeGOptions(less, btree.Options{Degree: 4, NoLocks: true})}
}

func (w writes) clone() writes { return writes{w.tree.Copy(), w.size} }

func (w writes) get(bucket, key string) (value []byte, changed bool) {
	if w.size == 0 {
		return nil, false
	}
	c, changed := w.tree.Get(change{bucket: bucket, key: key})
	return c.value, changed
}

func (w *writes) set(c change) {
	if old, replaced := w.tree.Set(c); replaced {
		w.size -= old.size()
	}
	w.size += c.size()
}

func (w *writes) forget(bucket, key string) {
	if old, found := w.tree.Delete(change{bucket: bucket, key: key}); found {
		w.size -= old.size()
	}
}

// from yields a bucket's changes, beginning at that key or the next.
func (w writes) from(bucket, key string) iter.Seq[change] {
	return func(yield func(change) bool) {
		if w.size == 0 {
			return
		}
		w.tree.Ascend(change{bucket: bucket, key: key}, func(c change) bool { return c.bucket == bucket && yield(c) })
	}
}

// applyTo makes the changes in the file's transaction, and returns the changes that would reverse them.
func (w writes) applyTo(file *bolt.Tx) (previous []change, err error) {
	previous = make([]change, 0, w.tree.Len())
	var bucket *bolt.Bucket
	var name string
	w.tree.Scan(func(c change) bool {
		if c.bucket != name {
			if bucket, err = file.CreateBucketIfNotExists([]byte(c.bucket)); err != nil {
				return false
			}
			name, bucket.FillPercent = c.bucket, 0.9 // the large buckets grow at their end
		}
		key := []byte(c.key)
		previous = append(previous, change{c.bucket, c.key, bytes.Clone(bucket.Get(key))})
		if c.value == nil {
			err = bucket.Delete(key)
		} else {
			err = bucket.Put(key, c.value)
		}
		return err == nil
	})
	return previous, err
}
