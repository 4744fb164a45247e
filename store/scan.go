package store

import (
	"iter"
	"strings"

	bolt "go.etcd.io/bbolt"
)

// Range selects keys. The zero value selects all of them, in ascending order.
type Range struct {
	Prefix     string
	After      string // exclusive, in the scan's direction; empty to begin at the end
	Descending bool
}

// afterAll sorts after every key that a caller will make.
var afterAll = strings.Repeat("\xff", 64)

// start is the key at which a scan begins. It need not exist.
func (r Range) start() string {
	switch {
	case !r.Descending:
		return max(r.Prefix, r.After)
	case r.After == "":
		return r.Prefix + afterAll
	default:
		return min(r.Prefix+afterAll, r.After)
	}
}

func (r Range) precedes(a, b string) bool { return a != b && (a < b) != r.Descending }

// scan merges the file's records with the changes that lie over them.
func (tx *Tx) scan(bucket string, r Range) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		over := tx.writes
		if tx.writable {
			over = over.clone()
		}
		emit := func(key string, value []byte) bool {
			return strings.HasPrefix(key, r.Prefix) && (key == r.After || value == nil || yield(key, value))
		}
		key, value, next := seek(tx.file.Bucket([]byte(bucket)), r)
		for c := range over.from(bucket, r.start(), r.Descending) {
			for ; key != nil && r.precedes(string(key), c.key); key, value = next() {
				if !emit(string(key), value) {
					return
				}
			}
			if string(key) == c.key {
				key, value = next()
			}
			if !emit(c.key, c.value) {
				return
			}
		}
		for key != nil && emit(string(key), value) {
			key, value = next()
		}
	}
}

// seek returns the file's first record at or beyond r's start, and the step to the following one.
func seek(bucket *bolt.Bucket, r Range) (key, value []byte, next func() ([]byte, []byte)) {
	if bucket == nil {
		return nil, nil, nil
	}
	cursor := bucket.Cursor()
	key, value = cursor.Seek([]byte(r.start()))
	switch {
	case !r.Descending:
		return key, value, cursor.Next
	case key == nil:
		key, value = cursor.Last()
	case string(key) != r.start():
		key, value = cursor.Prev()
	}
	return key, value, cursor.Prev
}
