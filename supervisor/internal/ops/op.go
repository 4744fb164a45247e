package ops

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
)

const answerValidFor = 500 * time.Millisecond

// Op is an unfinished operation.
type Op struct {
	*Scope
	ID      string
	Kind    api.Kind
	Agent   string
	Log     zerolog.Logger
	Resumed bool            // an earlier process admitted it
	Logins  api.Credentials // never stored, so a resumed operation has none

	runner    *Runner
	sender    string        // the agent that asked for it, if any
	confirmed chan struct{} // closed when it is no longer pending
	begun     chan struct{} // closed when the runner has taken it
	done      chan struct{}

	mu         sync.Mutex
	record     Record
	request    json.RawMessage
	claims     map[string]*locks.Claim
	atEnd      []func()
	waiters    int
	lastWaited time.Time
}

// Record returns the operation as it stands.
func (o *Op) Record() Record {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.record.clone()
}

// Done is closed once the operation has ended, or has been left for the next boot.
func (o *Op) Done() <-chan struct{} { return o.done }

// AddWaiter notes that a client waits for the operation's end, until leave is called.
func (o *Op) AddWaiter() (leave func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiters++
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.waiters, o.lastWaited = o.waiters-1, time.Now()
	}
}

// Awaited reports whether a client waits for the operation's end, or seems to be between two calls that do.
func (o *Op) Awaited() bool {
	const betweenCalls = 2 * time.Second
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.waiters > 0 || time.Since(o.lastWaited) < betweenCalls
}

// Request decodes what the operation was asked, which is stored as data so that it can resume.
func Request[T any](o *Op) (request T, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	err = json.Unmarshal(o.request, &request)
	return request, err
}

// SetRequest stores the request again, with whatever a resumed operation must know of its progress.
func (o *Op) SetRequest(tx *store.Tx, request any) error {
	raw, err := json.Marshal(request)
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	before := o.request
	o.request = raw
	tx.Undo(func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.request = before
	})
	return requests.Put(tx, o.ID, raw)
}

// Update changes what clients see. It is stored by the next Save, or at the end.
func (o *Op) Update(change func(*Record)) {
	o.mu.Lock()
	defer o.runner.changed.Notify()
	defer o.mu.Unlock()
	change(&o.record)
}

// Say tells clients what the operation is doing.
func (o *Op) Say(progress string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.record.Progress != progress {
		o.record.Progress = progress
		o.runner.changed.Notify()
	}
}

// Note adds a remark to the operation's result.
func (o *Op) Note(format string, args ...any) {
	o.Update(func(r *Record) { r.Result.Notes = append(r.Result.Notes, fmt.Sprintf(format, args...)) })
}

// Save stores the record, with a change that clients see once the write stands.
func (o *Op) Save(tx *store.Tx, change func(*Record)) error {
	record := o.Record()
	if record.ended {
		return api.Errorf(api.NotPending, "%s has already ended", o.ID)
	}
	change(&record)
	tx.After(func() { o.Update(change) })
	return record.put(tx)
}

// Commit writes even while the store is failing. The write then waits in memory, and the operation is degraded.
func (o *Op) Commit(fn func(*store.Tx) error) error {
	held, err := o.runner.db.UpdateOrHold(fn)
	if held {
		o.Degrade()
	}
	return err
}

// AwaitStore returns once the store's writer is seen to answer, so it lasts as long as that is stalled.
// All operations share one answer for a moment.
func (o *Op) AwaitStore() {
	r := o.runner
	if last := r.storeAnswered.Load(); last != nil && time.Since(*last) < answerValidFor {
		return
	}
	_, _ = r.db.UpdateOrHold(func(*store.Tx) error { return nil }) // it writes nothing, and a refusal is an answer too
	r.storeAnswered.Store(new(time.Now()))
}

// Degrade notes that the operation goes on without the store, and warns once.
func (o *Op) Degrade() {
	o.Update(func(r *Record) {
		if !r.Degraded {
			r.Degraded = true
			o.Log.Warn().Msg("the store cannot be written; the operation goes on, and its records wait in memory")
		}
	})
}

// Keep hands a claim to the operation, which releases it as it ends, however it ends.
func (o *Op) Keep(key locks.Key, claim *locks.Claim) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.claims[key.String()] = claim
}

// Claim returns a claim that was given to Keep, or nil.
func (o *Op) Claim(key locks.Key) *locks.Claim {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.claims[key.String()]
}

// AtEnd has fn called as the operation lets go of what it holds, however it ends. fn must not block or write.
func (o *Op) AtEnd(fn func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.atEnd = append(o.atEnd, fn)
}

// Seq numbers operations in the order of their admission, across boots.
func (o *Op) Seq() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.record.Seq
}

// SaveCancel stores that the operation was cancelled, so that it does not carry on after a crash.
func (o *Op) SaveCancel(tx *store.Tx, cause *api.Error) error {
	err := o.Save(tx, func(r *Record) { r.Cancelled = cause })
	if api.CodeOf(err) == api.NotPending { // it has ended already
		return nil
	}
	return err
}

// Cancellable reports whether a caller may still ask for the operation to be cancelled.
func (o *Op) Cancellable() bool { return !o.runner.kinds[o.Kind].RunsToEnd || o.Pending() }

func (r Record) clone() Record {
	if run := r.Result.Run; run != nil {
		r.Result.Run = new(*run)
		r.Result.Agents, r.Result.Remaining = append([]api.Row{}, run.Agents...), append([]api.Row{}, run.Remaining...)
	}
	if r.Result.Exchange != nil {
		r.Result.Exchange = new(*r.Result.Exchange)
	}
	if r.Result.Roll != nil {
		r.Result.Roll = new(*r.Result.Roll)
	}
	r.Result.Notes = slices.Clip(r.Result.Notes)
	return r
}

// Pending reports whether the operation still waits to be confirmed.
func (o *Op) Pending() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.record.State == api.OpPending && !o.PastCancelPoint() && o.ctx.Err() == nil
}

// LogFor returns the operation's logger for what it does to one agent.
func (o *Op) LogFor(agent string) zerolog.Logger {
	if o.Agent != "" {
		return o.Log
	}
	return o.Log.With().Str("agent", agent).Logger()
}

// SetResult makes what became of one agent the operation's result, after the notes that it has. It returns err.
func (o *Op) SetResult(result api.Change, err error) error {
	o.Update(func(r *Record) {
		result.Notes = append(r.Result.Notes, result.Notes...)
		r.Result.Change = result
	})
	return err
}
