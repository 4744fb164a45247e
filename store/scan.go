package store

import (
	"iter"
	"strings"
)

// Range selects keys. The zero value selects all of them.
type Range struct {
	Prefix string
	After  string // exclusive; empty to begin with the first
}

// scan merges the file's records with the changes that are not yet in it.
func (tx *Tx) scan(bucket string, r Range) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		pending := tx.writes
		if tx.writable {
			pending = pending.clone()
		}
		emit := func(key string, value []byte) bool {
			return strings.HasPrefix(key, r.Prefix) && (key == r.After || value == nil || yield(key, value))
		}
		start := max(r.Prefix, r.After)
		key, value, next := tx.seek(bucket, start)
		for c := range pending.from(bucket, start) {
			for ; key != nil && string(key) < c.key; key, value = next() {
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

// seek returns the file's first record at or beyond start, and a function that returns each following one.
func (tx *Tx) seek(bucket, start string) (key, value []byte, next func() ([]byte, []byte)) {
	b := tx.file.Bucket([]byte(bucket))
	if b == nil {
		return nil, nil, nil
	}
	cursor := b.Cursor()
	key, value = cursor.Seek([]byte(start))
	return key, value, cursor.Next
}
