package store

import (
	"encoding/json"
	"fmt"
)

// Bucket names a sorted set of JSON records of one type. It is created by its first write.
type Bucket[T any] string

// Get returns the record under key. A record that cannot be read is an error, never "not found".
func (b Bucket[T]) Get(tx *Tx, key string) (value T, found bool, err error) {
	raw := tx.get(string(b), key)
	if raw == nil {
		return value, false, nil
	}
	value, err = b.decode(key, raw)
	return value, err == nil, err
}

// Put stores value under key, which must not be empty.
func (b Bucket[T]) Put(tx *Tx, key string, value T) error {
	raw, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("store: encode record %q of %s: %w", key, b, err)
	}
	return tx.put(string(b), key, raw)
}

// Delete removes the record under key, if there is one.
func (b Bucket[T]) Delete(tx *Tx, key string) error {
	if !tx.writable {
		return errReadOnly
	}
	tx.remove(string(b), key)
	return nil
}

// Scan visits the records in r, in the order of their keys, until visit returns false.
// visit may write; the scan sees the records as they were when it began.
func (b Bucket[T]) Scan(tx *Tx, r Range, visit func(key string, value T) (more bool)) error {
	for key, raw := range tx.scan(string(b), r) {
		value, err := b.decode(key, raw)
		if err != nil || !visit(key, value) {
			return err
		}
	}
	return nil
}

func (b Bucket[T]) decode(key string, raw []byte) (value T, err error) {
	if err := json.Unmarshal(raw, &value); err != nil {
		return value, fmt.Errorf("store: record %q of %s is damaged: %w", key, b, err)
	}
	return value, nil
}
