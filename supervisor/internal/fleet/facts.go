package fleet

import (
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

const agentFacts = store.Bucket[facts]("fleet.agents")

// facts are what one run stores about an agent for later runs. They are never shown.
type facts struct {
	Agent    string     `json:"agent"`              // its ID, so that a later agent of the same name starts clean
	Reported string     `json:"reported,omitempty"` // why the schedule cannot upgrade it, once a run has said so
	Files    boundFiles `json:"files,omitzero"`
}

func (f facts) empty() bool { return f.Reported == "" && f.Files.Fingerprints == nil }

// editFacts changes an agent's facts, and returns them as they were. An agent that is gone has none.
func (f *Fleet) editFacts(name string, edit func(*facts)) (before facts) {
	f.Roster.Update(name, func(tx *store.Tx, a *roster.Agent) error {
		stored, _, err := agentFacts.Get(tx, name)
		if err != nil {
			return err
		}
		if stored.Agent != a.ID {
			stored = facts{Agent: a.ID}
		}
		before = stored
		edit(&stored)
		if stored.empty() {
			return Forget(tx, name)
		}
		return agentFacts.Put(tx, name, stored)
	})
	return before
}

func (f *Fleet) factsOf(name string) facts { return f.editFacts(name, func(*facts) {}) }

// Forget deletes what is kept under an agent's name.
func Forget(tx *store.Tx, name string) error { return agentFacts.Delete(tx, name) }
