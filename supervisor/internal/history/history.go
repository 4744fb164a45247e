// Package history keeps what an agent has run: its last revisions, in the store, and the last output of its
// replaced containers, in files. It owns the revisions in the agent's record, decides what a rollback goes back to,
// and changes no container.
package history

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// keptRevisions is how many of an agent's revisions are remembered.
const keptRevisions = 10

const revisions = store.Bucket[[]Entry]("history.revisions") // by agent, oldest first

// Entry is one revision. Its Checkpoint is set once it has ended.
type Entry struct {
	roster.Revision
	Number    int        `json:"number"`
	Shown     string     `json:"shown"` // its version, as results name it
	Changed   []string   `json:"changed,omitempty"`
	Actor     string     `json:"actor,omitempty"`
	Operation string     `json:"operation,omitempty"`
	At        time.Time  `json:"at,omitzero"`
	Ended     api.Ending `json:"ended"`
	EndedAt   time.Time  `json:"ended_at,omitzero"`
}

// Maker is the operation that made a container.
type Maker struct{ Operation, Actor string }

// Read returns an agent's revisions, oldest first. For one that has none stored, they come from its record.
func Read(tx *store.Tx, a *roster.Agent) ([]Entry, error) {
	list, found, err := revisions.Get(tx, a.Spec.Name)
	if found || err != nil {
		return list, err
	}
	if a.Previous != nil {
		list = add(list, Entry{Revision: *a.Previous, Ended: api.EndReplaced}, nil)
	}
	if a.Good != nil {
		list = add(list, Entry{Revision: *a.Good, Operation: a.MadeBy, Ended: api.EndCurrent}, a.Previous)
	}
	return list, nil
}

func add(list []Entry, e Entry, before *roster.Revision) []Entry {
	e.Number = 1
	if len(list) > 0 {
		e.Number = list[len(list)-1].Number + 1
	}
	_, e.Shown = Versions(before, e.Revision)
	if before != nil {
		e.Changed = spec.Changed(before.Spec, e.Spec)
	}
	list = append(list, e)
	if len(list) > keptRevisions { // many failed tries must not push out the revision that runs
		oldest := slices.IndexFunc(list, func(e Entry) bool { return e.Ended != api.EndCurrent })
		list = slices.Delete(list, oldest, oldest+1)
	}
	return list
}

// Forget drops the revisions of an agent that is being removed.
func Forget(tx *store.Tx, agent string) error { return revisions.Delete(tx, agent) }

// Describe returns a revision as clients see it.
func (e Entry) Describe() api.Revision {
	r := api.Revision{
		Number: e.Number, Image: e.Spec.Image, ImageID: e.Image, Version: e.Shown, Digest: digestOf(e.Revision),
		Changed: append([]string{}, e.Changed...), Actor: e.Actor, Operation: e.Operation, Ended: e.Ended, Checkpoint: e.Checkpoint,
	}
	if !e.At.IsZero() {
		r.CreatedAt = &e.At
	}
	if !e.EndedAt.IsZero() {
		r.EndedAt = &e.EndedAt
	}
	return r
}
