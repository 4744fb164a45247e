// Package locks grants leases: locks that expire. Each grant has a fence, a number higher than any before it.
//
// There are three kinds. A client's lease is taken over the API. A claim is a lease that drover takes for one of its
// own operations. A busy hold is a lease by which an agent says that it is working.
//
// A lease is a record in the store, and every decision about it is made inside a transaction. An index in memory
// holds the committed records, to time their expiry and answer reads. A client's lease is granted only once it is
// synced. Claims and busy holds "fail open": they are granted from memory while the store cannot be written.
package locks

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks/wake"
	"github.com/drover/drover/store"
)

const defaultTTL = 30 * time.Second

// Options configure a Manager.
type Options struct {
	Log zerolog.Logger
	TTL time.Duration // of drover's own claims; zero for 30 s
	// Audit, if set, records these in their own transaction: a lease that is forced or broken, a client that takes
	// or releases one of drover's keys, and the expiry of such a lease or of a busy hold.
	Audit func(*store.Tx, api.Entry) error
}

// Manager holds the leases of one store. It is safe for concurrent use.
type Manager struct {
	db       *store.DB
	opts     Options
	boot     string // tells this process's records from earlier ones
	restored bool   // the store came from a backup, and this is its first boot
	clock    clock

	// Used only inside transactions, which never overlap.
	fence   uint64            // the last one granted
	fenceOf map[string]uint64 // finds a key's record
	leases  pool              // clients' leases

	mu      sync.Mutex // taken inside transactions, so never held across one
	index   index
	queues  map[string]*waitQueue // by key
	waiters pool                  // clients, in all queues
	tickets uint64                // the last ticket; tickets order claims and clients by arrival
	due     []string              // keys whose timer has fired

	changed, busyChanged, expired wake.Signal

	done    <-chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open takes over the store's leases. Clients keep theirs. The claims of the last process are dropped at
// once: the store's file lock proves that it is dead.
func Open(db *store.DB, opts Options) (*Manager, error) {
	opts.TTL = cmp.Or(opts.TTL, defaultTTL)
	ctx, stop := context.WithCancel(context.Background())
	m := &Manager{
		db: db, opts: opts, boot: rand.Text()[:10], clock: clock{start: time.Now()},
		leases:  newPool(api.MaxLeases, "100,000 live leases", "release some, or give them a shorter TTL"),
		waiters: newPool(api.MaxWaiters, "10,000 waiters", "try again later"),
		fenceOf: map[string]uint64{}, index: newIndex(), queues: map[string]*waitQueue{}, done: ctx.Done(), stop: stop,
	}
	if _, err := db.UpdateOrHold(m.load); err != nil {
		m.Close()
		return nil, err // it names the file or the record at fault
	}
	m.running.Go(m.deleteExpired)
	m.running.Go(m.refreshClaims)
	m.running.Go(m.watchForGaps)
	return m, nil
}

func (m *Manager) load(tx *store.Tx) (err error) {
	m.restored = tx.Restored()
	if m.fence, _, err = fences.Get(tx, fenceKey); err != nil {
		return err
	}
	scanErr := records.Scan(tx, store.Range{}, func(storedAt string, r record) bool {
		if r.Own {
			err = records.Delete(tx, storedAt)
		} else {
			m.track(&r)
			m.updateIndex(r.Key, &r)
		}
		return err == nil
	})
	return cmp.Or(scanErr, err)
}

// Close refuses the waiting clients and ends the background work. It releases nothing.
// Close the store after it.
func (m *Manager) Close() {
	m.stop()
	m.running.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.index.entries.Values() {
		s.timer.Stop()
	}
}

// Changed returns a channel that is closed when a lease is next granted, ends, or gains or loses a waiter.
func (m *Manager) Changed() <-chan struct{} { return m.changed.Next() }

// The outcomes of api.ActionLock.
const (
	outcomeAcquired = "acquired"
	outcomeReleased = "released"
	outcomeForced   = "forced"
	outcomeBroken   = "broken"
	outcomeExpired  = "expired"
)

func (m *Manager) audit(tx *store.Tx, actor, outcome, key, owner string) error {
	if m.opts.Audit == nil {
		return nil
	}
	_, agent, _ := parseKey(key)
	return m.opts.Audit(tx, api.Entry{
		Actor: actor, Action: api.ActionLock, Agent: agent, Outcome: outcome,
		Details: api.Details{Key: key, Owner: owner, Force: outcome == outcomeForced || outcome == outcomeBroken},
	})
}
