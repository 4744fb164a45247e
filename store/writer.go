package store

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/api"
)

const (
	maxBatch   = 1000
	retryEvery = time.Second
)

// request is one caller's transaction and, once done is closed, its result.
type request struct {
	fn      func(*Tx) error
	mayHold bool
	done    chan struct{}

	tx          Tx
	afterStrict bool // it ran after a write in its batch that must be synced, and may have read it
	held        bool
	err         error
	panicked    any
}

func (db *DB) submit(r *request) (held bool, err error) {
	r.done = make(chan struct{})
	select {
	case db.requests <- r:
	case <-db.closing:
		return false, errClosed()
	}
	<-r.done
	if r.panicked != nil {
		panic(r.panicked)
	}
	return r.held, r.err
}

// write is the only goroutine that changes the file.
func (db *DB) write() {
	defer close(db.stopped)
	var retry <-chan time.Time
	for {
		select {
		case first := <-db.requests:
			db.runBatch(db.nextBatch(first))
		case <-retry:
			retry = nil
			db.runBatch(nil)
		case <-db.closing:
			db.runBatch(nil)
			return
		}
		if retry == nil && db.backlog.Load() != nil {
			retry = time.After(retryEvery)
		}
	}
}

// nextBatch takes the requests that are waiting, with no delay. Those that may be held go before the strict
// ones, which must be synced. If the commit fails only the first kind is kept, so it must not read the second's writes.
func (db *DB) nextBatch(r *request) []*request {
	var holds, strict []*request
	for r != nil {
		if r.mayHold {
			holds = append(holds, r)
		} else {
			strict = append(strict, r)
		}
		r = nil
		if len(holds)+len(strict) < maxBatch {
			select {
			case r = <-db.requests:
			default:
			}
		}
	}
	return append(holds, strict...)
}

// runBatch runs a batch and commits it together with the backlog. An empty batch is a retry of the backlog.
func (db *DB) runBatch(batch []*request) {
	defer func() {
		for _, r := range batch {
			close(r.done)
		}
	}()
	if len(batch) == 0 && db.backlog.Load() == nil {
		return
	}
	file, err := db.beginWrite()
	if err != nil {
		for _, r := range batch {
			r.err = err
		}
		return
	}
	held := db.backlog.Load()
	all := newWrites()
	if held != nil {
		all = held.writes
	}
	holdable, strict := all, false
	for _, r := range batch {
		r.afterStrict = strict
		all = db.run(r, file, all)
		if r.mayHold {
			holdable = all
		} else if r.err == nil && r.tx.wrote {
			strict = true
		}
	}

	var commitErr error
	switch {
	case held == nil && all.size == 0:
		rollBack(file)
	case held != nil && held.writes.size > eagerBacklog && len(batch) > 0:
		db.backlog.Store(&backlog{writes: holdable, baseTx: held.baseTx})
		rollBack(file)
		commitErr = db.errUnavailable()
	default:
		commitErr = db.commit(file, all, holdable)
	}
	db.runHooks(batch, commitErr)
}

func (db *DB) beginWrite() (*bolt.Tx, error) {
	if err := db.migrate(); err != nil {
		return nil, err
	}
	file, err := db.file.Begin(true)
	if err != nil {
		return nil, api.Errorf(api.StoreUnavailable, "%s cannot be used: %v; restart drover", db.path, err)
	}
	return file, nil
}

// run gives a caller a private copy of the batch's writes, and returns those that the next caller builds on.
func (db *DB) run(r *request, file *bolt.Tx, before writes) writes {
	r.tx = Tx{file: file, writes: before.clone(), writable: true}
	db.catchPanic(r, func() { r.err = r.fn(&r.tx) })
	if r.err == nil && r.mayHold && db.backlog.Load() != nil && r.tx.writes.size > max(before.size, maxBacklog) {
		r.err = db.errUnavailable()
	}
	if r.err != nil {
		db.undo(r)
		return before
	}
	return r.tx.writes
}

// runHooks runs the hooks of the callers whose fn succeeded. Undoing goes newest first across the batch too.
func (db *DB) runHooks(batch []*request, commitErr error) {
	for _, r := range slices.Backward(batch) {
		if commitErr != nil && r.err == nil && !r.mayHold {
			r.err = commitErr
			db.undo(r)
		} else if commitErr != nil && r.afterStrict {
			r.err = commitErr // its own error may have been caused by a write that is now undone
		}
	}
	for _, r := range batch {
		if r.err == nil {
			r.held = commitErr != nil && r.tx.wrote
			for _, after := range r.tx.after {
				db.catchPanic(r, after)
			}
		}
	}
}

func (db *DB) undo(r *request) {
	for _, undo := range slices.Backward(r.tx.undo) {
		db.catchPanic(r, undo)
	}
}

// catchPanic runs a caller's code, and keeps its panic for the caller's own goroutine.
func (db *DB) catchPanic(r *request, code func()) {
	defer func() {
		if value := recover(); value != nil {
			r.panicked, r.err = value, fmt.Errorf("panic: %v", value)
			db.opts.Log.Error().Bytes("stack", debug.Stack()).Msg("a transaction panicked")
		}
	}()
	code()
}
