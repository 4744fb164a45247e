// Package ops stores operations and runs them. An operation is stored before it begins, resumes at the
// next boot if it is cut off, and ends in one function, whatever happens to it.
package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks/wake"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
)

const (
	defaultKeep = 10_000
	defaultRoom = 10_000
)

// ErrShutdown is the cause with which operations are left for the next boot.
var ErrShutdown = errors.New("drover is shutting down")

// Kind is how operations of one kind are run.
type Kind struct {
	FailOpen    bool // it is admitted while the store cannot be written
	Urgent      bool // it is never refused for room
	StaysQueued bool // Run itself moves it from queued to running
	RunsToEnd   bool // no caller may cancel it, unless it is still pending
	// Enter is called in the order of admission, and again in that order at boot. It joins queues, and must
	// not block or write. For a pending operation it is called once more when that is confirmed.
	Enter func(*Op)
	Run   func(context.Context, *Op) error
}

// Runner holds every operation.
type Runner struct {
	Room int // how many may run at once

	db            *store.DB
	audit         *audit.Log
	log           zerolog.Logger
	keep          int
	kinds         map[api.Kind]Kind
	ctx           context.Context
	stop          context.CancelCauseFunc
	wg            sync.WaitGroup
	changed       wake.Signal
	storeAnswered atomic.Pointer[time.Time] // see Op.AwaitStore

	mu      sync.Mutex
	live    map[string]*Op
	queued  map[string]*pool // unfinished operations, by the agent that they are for
	index   []Summary        // by Seq
	seq     uint64
	running pool
	kept    pool // finished operations
	replies pool // their messages and replies, in bytes
	audited map[string]auditWindow
}

// Open reads the stored operations. It keeps that many finished ones, or the default for zero.
func Open(db *store.DB, auditLog *audit.Log, log zerolog.Logger, keep int) (*Runner, error) {
	r := &Runner{
		Room: defaultRoom, db: db, audit: auditLog, log: log, keep: cmp.Or(keep, defaultKeep),
		kinds: map[api.Kind]Kind{}, live: map[string]*Op{}, queued: map[string]*pool{}, audited: map[string]auditWindow{},
	}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	err := db.View(func(tx *store.Tx) error {
		err := records.Scan(tx, store.Range{}, func(_ string, record Record) bool {
			r.index = append(r.index, record.Summary())
			return true
		})
		if err != nil {
			return err
		}
		slices.SortFunc(r.index, func(a, b Summary) int { return cmp.Compare(a.Seq, b.Seq) })
		for _, s := range r.index {
			r.seq = s.Seq
			if s.State.Final() {
				r.count(s, 1)
			} else if err := r.reload(tx, s.ID); err != nil {
				return err
			}
		}
		return nil
	})
	return r, err
}

func (r *Runner) reload(tx *store.Tx, id string) error {
	record, _, err := load(tx, id)
	if err != nil {
		return err
	}
	op := r.newOp(record)
	op.Resumed = true
	if record.Cancelled != nil {
		op.cancel(record.Cancelled)
	}
	r.live[id] = op
	r.queueOf(op.Agent).add(op.sender, 1)
	op.request, _, err = requests.Get(tx, id)
	return err
}

func (r *Runner) newOp(record Record) *Op {
	op := &Op{
		Scope: NewScope(r.ctx), ID: record.ID, Kind: record.Kind, Agent: record.Agent, runner: r, record: record, sender: record.Sender,
		claims:    map[string]*locks.Claim{},
		confirmed: make(chan struct{}), begun: make(chan struct{}), done: make(chan struct{}),
	}
	fields := r.log.With().Str("operation", op.ID).Str("kind", string(op.Kind))
	if op.Agent != "" {
		fields = fields.Str("agent", op.Agent)
	}
	op.Log = fields.Logger()
	return op
}

// Register says how to run a kind. All kinds are registered before EnterAll.
func (r *Runner) Register(name api.Kind, kind Kind) { r.kinds[name] = kind }

// Abandon fails the operations that the last process left unfinished.
func (r *Runner) Abandon(cause error) {
	for _, op := range r.unfinished(all) {
		r.finish(op, cause)
	}
}

// EnterAll gives the operations that the last process left unfinished their places again, in order.
func (r *Runner) EnterAll() {
	for _, op := range r.unfinished(all) {
		r.enter(op)
	}
}

// Resume then runs them.
func (r *Runner) Resume() {
	for _, op := range r.unfinished(all) {
		op.Log.Info().Msg("resuming")
		r.wg.Go(func() { r.runAndFinish(op) })
	}
}

func all(*Op) bool { return true }

// Close leaves unfinished operations for the next boot, and waits until they have let go.
func (r *Runner) Close() {
	r.mu.Lock()
	r.stop(ErrShutdown)
	r.mu.Unlock()
	r.wg.Wait()
}

// Changed is closed when any operation next changes.
func (r *Runner) Changed() <-chan struct{} { return r.changed.Next() }

// Op returns an unfinished operation, or nil.
func (r *Runner) Op(id string) *Op {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.live[id]
}

// Live returns the unfinished operations of one kind, oldest first.
func (r *Runner) Live(kind api.Kind) []*Op {
	return r.unfinished(func(op *Op) bool { return op.Kind == kind })
}

func (r *Runner) unfinished(match func(*Op) bool) []*Op {
	r.mu.Lock()
	var found []*Op
	for _, op := range r.live {
		if match(op) {
			found = append(found, op)
		}
	}
	r.mu.Unlock()
	slices.SortFunc(found, func(a, b *Op) int { return cmp.Compare(a.Seq(), b.Seq()) })
	return found
}
