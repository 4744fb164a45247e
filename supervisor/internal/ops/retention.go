package ops

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

var droppedNote = fmt.Sprintf("its text and its reply were dropped to make room: drover keeps the newest %d MiB of them", api.MaxKeptReplies>>20)

// measure notes how much of the store a message and its reply take.
func (r *Record) measure() error {
	if r.Result.Exchange == nil {
		return nil
	}
	stored, err := json.Marshal(r.Result.Exchange)
	r.Bytes = len(stored)
	return err
}

// count adds a finished operation to what is kept, or with -1 takes it away.
func (r *Runner) count(s Summary, sign int) {
	r.kept.add(s.Sender, sign)
	r.replies.add(s.Sender, sign*s.Bytes)
}

// applyRetention notes an operation's final state, and drops the oldest finished operations and replies beyond their caps.
// An agent that is past its share loses its own oldest entries first.
func (r *Runner) applyRetention(tx *store.Tx, record Record) error {
	r.mu.Lock()
	i, listed := slices.BinarySearchFunc(r.index, record.Seq, func(s Summary, seq uint64) int { return cmp.Compare(s.Seq, seq) })
	if listed && !r.index[i].State.Final() {
		r.index[i] = record.Summary()
		r.count(r.index[i], 1)
	}
	operations, replies := r.surplusOperations(record), r.surplusReplies(record)
	r.mu.Unlock()

	for _, id := range operations {
		if err := errors.Join(records.Delete(tx, id), results.Delete(tx, id)); err != nil {
			return err
		}
	}
	for _, id := range replies {
		if err := dropReply(tx, id); err != nil {
			return err
		}
	}
	return nil
}

// oldest returns the place of the oldest finished operation that matches, or -1. It is never the one that has
// just ended, whose caller has yet to read it.
func (r *Runner) oldest(ended Record, sender string, match func(Summary) bool) int {
	return slices.IndexFunc(r.index, func(s Summary) bool {
		return s.State.Final() && s.ID != ended.ID && (sender == "" || s.Sender == sender) && match(s)
	})
}

// surplusOperations takes operations out of the index, and returns their IDs. The newest always stays, because
// the next boot numbers operations from it.
func (r *Runner) surplusOperations(ended Record) (ids []string) {
	dropOldest := func(sender string) bool {
		i := r.oldest(ended, sender, func(s Summary) bool { return s.Seq != r.index[len(r.index)-1].Seq })
		if i >= 0 {
			ids = append(ids, r.index[i].ID)
			r.count(r.index[i], -1)
			r.index = slices.Delete(r.index, i, i+1)
		}
		return i >= 0
	}
	if agent := r.kept.overShare(r.keep, ended.Sender); agent != "" {
		dropOldest(agent)
	}
	for r.kept.used > r.keep {
		if !dropOldest("") {
			break
		}
	}
	return ids
}

// surplusReplies does the same for replies. One that was stored without its size is never among them.
func (r *Runner) surplusReplies(ended Record) (ids []string) {
	for {
		agent := r.replies.overShare(api.MaxKeptReplies, ended.Sender)
		if agent == "" && r.replies.used <= api.MaxKeptReplies {
			return ids
		}
		i := r.oldest(ended, agent, func(s Summary) bool { return s.Bytes > 0 })
		if i < 0 {
			return ids
		}
		s := &r.index[i]
		r.replies.add(s.Sender, -s.Bytes)
		s.Bytes, ids = 0, append(ids, s.ID)
	}
}

func dropReply(tx *store.Tx, id string) error {
	record, found, err := records.Get(tx, id)
	if !found {
		return err
	}
	record.Bytes, record.Result.Notes = 0, append(record.Result.Notes, droppedNote)
	return errors.Join(records.Put(tx, id, record), results.Delete(tx, id))
}
