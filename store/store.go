// Package store keeps drover's state in one bbolt file.
//
// One goroutine commits whatever is waiting in one transaction, so concurrent callers share a sync.
// While the file cannot be written, the writes made with UpdateOrHold wait in memory and every reader sees them.
// Other packages own the buckets and their records: this one knows none of them.
package store

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"
	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks/wake"
)

// Options configure a DB. The zero value is usable.
type Options struct {
	Log zerolog.Logger
	// Commit, if set, wraps each commit to the file. If it fails without calling commit, nothing is written.
	Commit func(commit func() error) error
}

// DB is an open store. It is safe for concurrent use.
type DB struct {
	file     *bolt.DB
	path     string
	instance string
	format   int // the file's; used only by the writer's goroutine
	opts     Options

	requests chan *request
	closing  chan struct{}
	stopped  chan struct{}
	close    func() error

	backlog    atomic.Pointer[backlog] // nil while the file can be written
	lastOutage atomic.Pointer[api.Health]
	changed    wake.Signal
}

// Open opens the store at path, and creates it if there is no such file. A file that is damaged, has a
// newer format or is held by another process is refused by name and left untouched.
//
// A file of an older format is migrated by the first Update or UpdateOrHold, which keeps a copy of it as
// path.formatN. While that cannot be done, both fail with api.StoreUnavailable.
func Open(path string, opts Options) (*DB, error) {
	file, head, err := openFile(path)
	if err != nil {
		return nil, err
	}
	if opts.Commit == nil {
		opts.Commit = func(commit func() error) error { return commit() }
	}
	db := &DB{
		file: file, path: path, instance: head.instance, format: head.format, opts: opts,
		requests: make(chan *request), closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	db.lastOutage.Store(&api.Health{OK: true})
	db.close = sync.OnceValue(db.shutDown)
	go db.write()
	return db, nil
}

// Close tries the held writes once more and closes the file. It fails with api.StoreUnavailable if they are lost.
func (db *DB) Close() error { return db.close() }

func (db *DB) shutDown() error {
	close(db.closing)
	<-db.stopped
	if err := db.file.Close(); err != nil {
		return fmt.Errorf("close %s: %w", db.path, err)
	}
	if held := db.backlog.Load(); held != nil && held.writes.size > 0 {
		return api.Errorf(api.StoreUnavailable, "the changes that waited in memory are lost: %s", db.LastOutage().Error)
	}
	return nil
}

// Instance returns the random ID that the store was given when it was created.
func (db *DB) Instance() string { return db.instance }

// View runs fn on a snapshot that includes held writes. Keep fn short, and do not write to the store
// from it: the file cannot grow while a snapshot is open.
func (db *DB) View(fn func(*Tx) error) error {
	held := db.backlog.Load() // before the snapshot, which therefore is never older than the backlog
	file, err := db.file.Begin(false)
	if err != nil {
		return errClosed()
	}
	defer rollBack(file)
	tx := &Tx{file: file}
	if held != nil && held.baseTx == file.ID() { // a newer snapshot already includes the backlog
		tx.writes = held.writes
	}
	return fn(tx)
}

// Update runs fn once, as a transaction, and returns when its writes are synced. If they cannot be, it
// fails with api.StoreUnavailable. An error or a panic of fn undoes fn's writes alone and reaches the
// caller as it is, except that the error becomes api.StoreUnavailable if fn could see a write that was
// then refused. fn runs on the writer's goroutine, so it must not block or call Update.
func (db *DB) Update(fn func(*Tx) error) error {
	_, err := db.submit(&request{fn: fn})
	return err
}

// UpdateOrHold is Update, but fails open: writes that cannot be synced are held in memory, where they
// count as made, and are tried again each second. It fails with api.StoreUnavailable only if the store
// is closed or cannot be migrated, or if 64 MiB are held and fn would add to them.
func (db *DB) UpdateOrHold(fn func(*Tx) error) (held bool, err error) {
	return db.submit(&request{fn: fn, mayHold: true})
}

// Health says whether the last commit succeeded. While it is OK, every accepted write is synced.
func (db *DB) Health() api.Health {
	if db.backlog.Load() == nil {
		return api.Health{OK: true}
	}
	return db.LastOutage()
}

// LastOutage is the Health of the present or latest outage, or OK if there has been none.
// It lets a watcher report an outage that ended before it looked.
func (db *DB) LastOutage() api.Health { return *db.lastOutage.Load() }

// Changed returns a channel that is closed when Health next changes.
func (db *DB) Changed() <-chan struct{} { return db.changed.Next() }

func errClosed() error {
	return api.Errorf(api.StoreUnavailable, "drover is shutting down; try again once it is back")
}

// rollBack ends a transaction. Its only error says that the transaction has ended already.
func rollBack(file *bolt.Tx) { _ = file.Rollback() }
