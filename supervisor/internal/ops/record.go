package ops

import (
	"encoding/json"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// All three buckets are keyed by the operation's ID.
const (
	records  = store.Bucket[Record]("ops.records")
	results  = store.Bucket[api.Result]("ops.results")       // where a result has bulky parts that listings leave out
	requests = store.Bucket[json.RawMessage]("ops.requests") // of unfinished operations
)

// Record is what is stored about an operation.
type Record struct {
	api.Operation
	Seq       uint64     `json:"seq"`
	Creator   string     `json:"creator"`
	Sender    string     `json:"sender,omitempty"` // the creator's name, if that is an agent
	Force     bool       `json:"force,omitempty"`
	DryRun    bool       `json:"dry_run,omitempty"`
	Cancelled *api.Error `json:"cancelled,omitempty"` // asked for, so that a resumed operation does not carry on
	Bytes     int        `json:"bytes,omitempty"`     // of a finished message and its reply, while they are kept

	ended bool // its last write is under way
}

// brief returns the record without a run's rows, a message's text or a failed container's logs.
func (r Record) brief() Record {
	if run := r.Result.Run; run != nil {
		r.Result.Run = &api.Run{Counts: run.Counts, DryRun: run.DryRun, Upgrade: run.Upgrade, Agents: []api.Row{}, Remaining: []api.Row{}}
		r.Result.Brief = api.BriefOf(run.Agents)
	}
	r.Result.Exchange, r.Result.Logs = nil, ""
	return r
}

func (r Record) put(tx *store.Tx) error {
	if r.Result.Run != nil || r.Result.Exchange != nil || r.Result.Logs != "" {
		if err := results.Put(tx, r.ID, r.Result); err != nil {
			return err
		}
	}
	return records.Put(tx, r.ID, r.brief())
}

func load(tx *store.Tx, id string) (Record, bool, error) {
	record, found, err := records.Get(tx, id)
	if !found {
		return record, false, err
	}
	result, bulky, err := results.Get(tx, id)
	if bulky {
		record.Result = result
	}
	return record, true, err
}

// Summary is the part of a record that listings filter on. One is in memory for each stored operation.
type Summary struct {
	Seq      uint64
	ID       string
	Kind     api.Kind
	Agent    string
	Creator  string
	Sender   string
	Bytes    int
	State    api.OpState
	forAgent bool // it asks something of its agent, which may therefore see it
	Idle     bool // a run that was dry or had nothing to do
}

// Summary returns the record's summary.
func (r Record) Summary() Summary {
	run := r.Result.Run
	idle := run != nil && (run.DryRun || run.Total == 0 && r.State == api.OpSucceeded)
	return Summary{
		Seq: r.Seq, ID: r.ID, Kind: r.Kind, Agent: r.Agent, Creator: r.Creator, Sender: r.Sender, Bytes: r.Bytes,
		State: r.State, forAgent: r.Result.Roll != nil, Idle: idle,
	}
}

// Get returns an operation, finished or not.
func (r *Runner) Get(id string) (record Record, found bool, err error) {
	if op := r.Op(id); op != nil {
		return op.Record(), true, nil
	}
	err = r.db.View(func(tx *store.Tx) (err error) {
		record, found, err = load(tx, id)
		return err
	})
	return record, found, err
}

// List returns, newest first and in brief, up to limit operations that match and are older than before (0: any).
func (r *Runner) List(before uint64, limit int, match func(Summary) bool) ([]Record, error) {
	var page []Record
	var stored []int // places in page that are to be read from the store
	r.mu.Lock()
	for _, s := range slices.Backward(r.index) {
		if len(page) == limit {
			break
		}
		if before != 0 && s.Seq >= before {
			continue
		}
		if op := r.live[s.ID]; op != nil {
			if record := op.Record(); match(record.Summary()) {
				page = append(page, record.brief())
			}
		} else if match(s) {
			stored = append(stored, len(page))
			page = append(page, Record{Operation: api.Operation{ID: s.ID}})
		}
	}
	r.mu.Unlock()

	err := r.db.View(func(tx *store.Tx) (err error) {
		for _, i := range stored {
			if page[i], _, err = records.Get(tx, page[i].ID); err != nil {
				return err
			}
		}
		return nil
	})
	return slices.DeleteFunc(page, func(record Record) bool { return record.ID == "" }), err
}

// ActorOf returns who asked for an operation, or "" if that is no longer known.
func (r *Runner) ActorOf(id string) string {
	record, _, _ := r.Get(id) // one that cannot be read has no actor
	return record.Actor
}
