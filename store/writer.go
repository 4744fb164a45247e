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

	tx        Tx
	sawOthers bool // it ran after a write of its batch that cannot be held
	held      bool
	err       error
	panicked  any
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
			db.serve(db.gather(first))
		case <-retry:
			retry = nil
			db.serve(nil)
		case <-db.closing:
			db.serve(nil)
			return
		}
		if retry == nil && db.backlog.Load() != nil {
			retry = time.After(retryEvery)
		}
	}
}

// gather takes the requests that are waiting, with no delay. Those that may be held go first: if the
// commit fails they stand while the others do not, so they must not have read what the others wrote.
func (db *DB) gather(r *request) []*request {
	var holds, others []*request
	for r != nil {
		if r.mayHold {
			holds = append(holds, r)
		} else {
			others = append(others, r)
		}
		if r = nil; len(holds)+len(others) < maxBatch {
			select {
			case r = <-db.requests:
			default:
			}
		}
	}
	return append(holds, others...)
}

// serve runs a batch and commits it together with the backlog. An empty batch is a retry of the backlog.
func (db *DB) serve(batch []*request) {
	defer func() {
		for _, r := range batch {
			close(r.done)
		}
	}()
	file, err := db.file.Begin(true)
	if err != nil {
		for _, r := range batch {
			r.err = api.Errorf(api.StoreUnavailable, "%s cannot be used: %v; restart drover", db.path, err)
		}
		return
	}
	held := db.backlog.Load()
	all := newWrites()
	if held != nil {
		all = held.writes
	}
	holdable, others := all, false
	for _, r := range batch {
		r.sawOthers = others
		if all = db.run(r, file, all); r.mayHold {
			holdable = all
		} else if r.err == nil && r.tx.wrote {
			others = true
		}
	}

	var refusal error
	switch {
	case held == nil && all.size == 0:
		rollBack(file)
	case held != nil && held.writes.size > eagerBacklog && len(batch) > 0:
		db.backlog.Store(&backlog{writes: holdable, over: held.over})
		rollBack(file)
		refusal = db.errUnavailable()
	default:
		refusal = db.commit(file, all, holdable)
	}
	db.settle(batch, refusal)
}

// run gives a caller a private copy of the batch's writes, and returns those that the next caller builds on.
func (db *DB) run(r *request, file *bolt.Tx, before writes) writes {
	r.tx = Tx{file: file, writes: before.clone(), writable: true}
	db.guard(r, func() { r.err = r.fn(&r.tx) })
	if r.err == nil && r.mayHold && db.backlog.Load() != nil && r.tx.writes.size > max(before.size, maxBacklog) {
		r.err = db.errUnavailable()
	}
	if r.err != nil {
		db.undo(r)
		return before
	}
	return r.tx.writes
}

// settle runs the hooks of the callers whose fn succeeded. Undoing goes newest first across the batch too.
func (db *DB) settle(batch []*request, refusal error) {
	for _, r := range slices.Backward(batch) {
		if refusal != nil && r.err == nil && !r.mayHold {
			r.err = refusal
			db.undo(r)
		} else if refusal != nil && r.sawOthers {
			r.err = refusal // its own error may rest on a write that never stood
		}
	}
	for _, r := range batch {
		if r.err == nil {
			r.held = refusal != nil && r.tx.wrote
			for _, after := range r.tx.after {
				db.guard(r, after)
			}
		}
	}
}

func (db *DB) undo(r *request) {
	for _, undo := range slices.Backward(r.tx.undo) {
		db.guard(r, undo)
	}
}

// guard runs a caller's code, and keeps its panic for the caller's own goroutine.
func (db *DB) guard(r *request, code func()) {
	defer func() {
		if value := recover(); value != nil {
			r.panicked, r.err = value, fmt.Errorf("panic: %v", value)
			db.opts.Log.Error().Bytes("stack", debug.Stack()).Msg("a transaction panicked")
		}
	}()
	code()
}
