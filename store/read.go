package store

import (
	"encoding/json"

	bolt "go.etcd.io/bbolt"
)

// Read checks a file that no drover holds, such as a backup, and runs fn on it. The file is not written.
func Read(path string, fn func(*Tx) error) error {
	if head, err := check(path); err != nil {
		return err
	} else if head.instance == "" {
		return damaged(path, "it holds nothing")
	}
	return inspect(path, false, func(file *bolt.Tx) error { return fn(&Tx{file: file}) })
}

// Instance is DB.Instance, for a file that is given to Read.
func (tx *Tx) Instance() (id string) {
	_ = json.Unmarshal(tx.get(metaBucket, instanceKey), &id) // checked when the file was opened
	return id
}
