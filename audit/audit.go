// Package audit keeps the log of who asked for what, and what came of it.
//
// Each entry holds the hash of the one before, and is written in the transaction of the change that it
// records. Readers see only entries that are synced, so a crash never reuses a seq that someone has read.
package audit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks/wake"
	"github.com/drover/drover/store"
)

const defaultKeep = 1_000_000

// Options configure a Log.
type Options struct {
	Log  zerolog.Logger
	Keep int // how many entries are kept, oldest dropped first; zero for 1,000,000
}

// Log is the audit log of one store. It is safe for concurrent use.
type Log struct {
	db   *store.DB
	log  zerolog.Logger
	keep uint64

	last    atomic.Uint64 // the newest seq that was appended, whether synced or held in memory
	synced  atomic.Uint64 // the newest seq that Head has seen to be synced
	changed wake.Signal

	windowOpened wake.Signal
	heldBy       map[string]int // by agent: its entries that wait for the store; used only inside transactions

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open continues the store's chain. Until it is closed, the log records the store's own outages.
func Open(db *store.DB, opts Options) (*Log, error) {
	l := &Log{db: db, log: opts.Log, keep: defaultKeep, heldBy: map[string]int{}}
	if opts.Keep > 0 {
		l.keep = uint64(opts.Keep)
	}
	c, err := l.chain()
	if err != nil {
		return nil, fmt.Errorf("open the audit log: %w", err)
	}
	l.last.Store(c.Last.Seq)
	l.synced.Store(c.Last.Seq)
	if c.Dropped > 0 { // the last process ended before it could record the count
		l.recordAvailable()
	}
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.running.Go(func() { l.watchStore(ctx) })
	l.running.Go(func() { l.watchWindows(ctx) })
	if c.length() > l.keep {
		l.running.Go(func() { l.shrink(ctx) })
	}
	return l, nil
}

// Close ends the log's background work. Close the store after it.
func (l *Log) Close() {
	l.stop()
	l.running.Wait()
}

// Append adds e to the chain inside the caller's transaction, and fills in its Seq, Time, Prev and Hash.
// While the store cannot be written, entries past a limit are counted instead of kept.
// The repeats of an agent's own alerts, and of the expiry of its busy holds, are folded as by AppendRepeating.
func (l *Log) Append(tx *store.Tx, e api.Entry) error {
	if agentCanRepeat(e) {
		return l.AppendRepeating(tx, e)
	}
	if e.Action == api.ActionAttention {
		if err := l.closeAgentsWindow(tx, e); err != nil {
			return err
		}
	}
	return l.write(tx, e)
}

func (l *Log) write(tx *store.Tx, e api.Entry) error {
	c, _, err := chains.Get(tx, chainKey)
	if err != nil {
		return err
	}
	switch {
	case e.Action == api.ActionStore && e.Outcome == api.Available:
		e.Details.Dropped, c.Dropped = c.Dropped, 0
	case !l.hasRoom(e, c):
		c.Dropped += 1 + e.Details.Dropped
		return chains.Put(tx, chainKey, c)
	}
	l.countHeld(tx, e)
	e.Seq, e.Time, e.Prev = c.Last.Seq+1, time.Now().UTC(), c.Last.Hash
	if e.Hash, err = hashOf(e); err != nil {
		return err
	}
	if err := entries.Put(tx, seqKey(e.Seq), e); err != nil {
		return err
	}
	if err := index(tx, e); err != nil {
		return err
	}
	tx.After(func() {
		l.last.Store(e.Seq)
		if l.Head() == e.Seq {
			l.changed.Notify()
		}
	})
	c.Last = link{e.Seq, e.Hash}
	if err := l.trim(tx, &c, 1); err != nil {
		return err
	}
	return chains.Put(tx, chainKey, c)
}

// Record appends e in a transaction of its own, which is held in memory if the store cannot be written.
func (l *Log) Record(e api.Entry) { l.record(e, l.Append) }

func (l *Log) record(e api.Entry, add func(*store.Tx, api.Entry) error) {
	if _, err := l.db.UpdateOrHold(func(tx *store.Tx) error { return add(tx, e) }); err != nil {
		l.log.Error().Err(err).Str("action", e.Action).Str("agent", e.Agent).Msg("an audit entry was lost")
	}
}

// Head returns the seq of the newest entry that is synced, or zero if there is none.
func (l *Log) Head() uint64 {
	last := l.last.Load() // read before Health: if the store is healthy afterwards, this entry is synced
	for {
		synced := l.synced.Load()
		if last <= synced || !l.db.Health().OK {
			return synced
		}
		l.synced.CompareAndSwap(synced, last)
	}
}

// Changed returns a channel that is closed when more entries are synced.
func (l *Log) Changed() <-chan struct{} { return l.changed.Next() }
