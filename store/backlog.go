package store

import (
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/api"
)

const (
	// Up to this size, each batch tries to commit the backlog. Past it only the timer does, so that
	// callers do not each pay for a large commit that will fail.
	eagerBacklog = 1 << 20
	// A backlog keeps only the last value of each key, and records are capped by their owners,
	// so this is a last resort.
	maxBacklog = 64 << 20
)

// backlog holds the writes that were accepted but are not synced. Once published it does not change.
type backlog struct {
	writes writes
	baseTx int // the ID of the file's transaction that they apply to
}

// commit writes all to the file. If that fails, holdable becomes the backlog and api.StoreUnavailable is returned.
func (db *DB) commit(file *bolt.Tx, all, holdable writes) error {
	id := file.ID()
	var previous []change
	err := db.opts.Commit(func() (err error) {
		if previous, err = all.applyTo(file); err != nil {
			return err
		}
		return file.Commit()
	})
	rollBack(file)
	if err == nil {
		if db.backlog.Swap(nil) != nil {
			db.opts.Log.Info().Str("path", db.path).Msg("the store can be written again")
			db.changed.Notify()
		}
		return nil
	}

	held := &backlog{writes: holdable, baseTx: id - 1}
	if db.fileShows(id) {
		// Only the last sync failed, so the file shows the refused writes. Put the old values in the
		// backlog: that hides them now, and erases them with the next commit.
		held = &backlog{writes: holdable.clone(), baseTx: id}
		for _, old := range previous {
			if _, accepted := holdable.get(old.bucket, old.key); !accepted {
				held.writes.set(old)
			}
		}
	}
	if db.backlog.Load() == nil {
		db.lastOutage.Store(&api.Health{
			Error: fmt.Sprintf("%s cannot be written: %v", db.path, err),
			Since: new(time.Now().UTC()),
		})
		db.opts.Log.Error().Err(err).Str("path", db.path).Msg("the store cannot be written; trying again each second")
		defer db.changed.Notify()
	}
	db.backlog.Store(held)
	return db.errUnavailable()
}

// fileShows reports whether the file shows the transaction with that ID.
func (db *DB) fileShows(id int) bool {
	file, err := db.file.Begin(false)
	if err != nil {
		return true // unknown; writing the old values again is harmless either way
	}
	defer rollBack(file)
	return file.ID() == id
}

func (db *DB) errUnavailable() error {
	return api.Errorf(api.StoreUnavailable, "%s; free some space on that disk, then try again", db.LastOutage().Error)
}
