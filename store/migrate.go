package store

import (
	"errors"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/api"
)

// format is the version of the file's layout. A drover refuses a file of a higher one.
//
// Each format reads the records of those before it. The number rises when the last release would misread what is now
// stored: it would drop the fields that it does not know, fail an unfinished operation of a new kind, or recover a cut-off
// upgrade by starting the old container on migrated data.
const format = 3

// migrate raises an older file to this format, and keeps a copy of it as it was, for going back to the older drover.
// It runs before the first write and not in Open, so that a command which only reads changes nothing.
//
// The copy is whole and synced before the one transaction that changes the file. After a crash at any point the file is
// either migrated and has its copy, or is unchanged and is migrated at the next start.
func (db *DB) migrate() error {
	if db.format == format {
		return nil
	}
	kept := fmt.Sprintf("%s.format%d", db.path, db.format)
	if err := db.copyTo(kept); err != nil {
		return api.Errorf(api.StoreUnavailable, "%s has format %d, and drover must keep a copy of it before raising that to %d: %v. "+
			"It was left untouched: make room for a copy on that disk, then try again", db.path, db.format, format, err)
	}
	err := db.opts.Commit(func() error {
		return db.file.Update(func(tx *bolt.Tx) error { return putFormat(tx.Bucket([]byte(metaBucket))) })
	})
	if err != nil {
		return api.Errorf(api.StoreUnavailable, "%s cannot be raised from format %d to %d: %v. Free some space on that disk, then try again",
			db.path, db.format, format, err)
	}
	db.opts.Log.Info().Int("from", db.format).Int("to", format).Str("copy", kept).
		Msg("the database has a new format; to go back to the older drover, restore the copy")
	db.format = format
	return nil
}

func putFormat(meta *bolt.Bucket) error { return meta.Put([]byte(formatKey), fmt.Append(nil, format)) }

// copyTo replaces the file at path with a synced copy of the store, in one step.
func (db *DB) copyTo(path string) error {
	partial, err := os.OpenFile(path+".partial", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }() // gone already, unless a step failed
	err = db.file.View(func(tx *bolt.Tx) error {
		if _, err := tx.WriteTo(partial); err != nil {
			return err
		}
		return partial.Sync()
	})
	if err := errors.Join(err, partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	return errors.Join(GiveToDirOwner(path), syncDir(path))
}
