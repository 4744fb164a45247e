package heal

import (
	"time"

	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// histories are keyed by the agent's ID, so that nothing carries over to a new agent of that name.
const histories = store.Bucket[history]("heal.histories")

// history is what must outlast a restart of drover: an agent's recent crashes, and a job's failed runs.
type history struct {
	Revision roster.Key `json:"revision"`
	Crashes  []crash    `json:"crashes,omitempty"`  // the latest, oldest first
	LastExit time.Time  `json:"last_exit,omitzero"` // the last one that was audited, in the engine's time

	FailedRuns int         `json:"failed_runs,omitempty"` // in a row
	LastFailed roster.Life `json:"last_failed,omitzero"`
}

type crash struct {
	At  time.Time     `json:"at"`
	Ran time.Duration `json:"ran"`
}

func (h *Healer) loadHistories() {
	err := h.Store.View(func(tx *store.Tx) error {
		return histories.Scan(tx, store.Range{}, func(id string, past history) bool {
			h.histories[id] = past
			return true
		})
	})
	if err != nil {
		h.Log.Error().Err(err).Msg("earlier crashes cannot be read, so they are counted anew")
	}
}

// historyOf leaves out what happened on another revision.
func (h *Healer) historyOf(e roster.Entry) history {
	if past := h.histories[e.ID]; past.Revision == revisionOf(e) {
		return past
	}
	return history{Revision: revisionOf(e)}
}

// remember stores an agent's history, in one transaction with whatever follows from it.
func (h *Healer) remember(e roster.Entry, past history, also func(*store.Tx, *roster.Agent) error) {
	h.histories[e.ID] = past
	h.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
		if a.ID != e.ID {
			return nil
		}
		if err := histories.Put(tx, e.ID, past); err != nil {
			return err
		}
		return also(tx, a)
	})
}

func (h *Healer) forget(id string) {
	if _, kept := h.histories[id]; !kept {
		return
	}
	delete(h.histories, id)
	if _, err := h.Store.UpdateOrHold(func(tx *store.Tx) error { return histories.Delete(tx, id) }); err != nil {
		h.Log.Error().Err(err).Msg("an agent's earlier crashes cannot be forgotten")
	}
}

func revisionOf(e roster.Entry) roster.Key {
	if e.Good == nil {
		return roster.Key{}
	}
	return e.Good.Key
}
