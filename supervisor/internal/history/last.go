package history

import (
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// LastChange is the last operation that gave, or tried to give, any of some agents a new revision. Going back does not count.
type LastChange struct {
	Operation string
	Replaced  []string // the agents that are still on the revision that it gave them
	Added     []string // those that it made, and that have no revision to go back to
}

// Last finds the last change among those agents. Its Operation is empty if their histories name none.
func Last(tx *store.Tx, agents []roster.Entry) (last LastChange, err error) {
	var at time.Time
	current := map[string]string{} // by agent: the operation that brought its revision, unless by going back
	for _, a := range agents {
		list, err := Read(tx, a.Agent)
		if err != nil {
			return last, err
		}
		left := api.EndReplaced // how the revision before this one ended
		for _, e := range list {
			back := left == api.EndRolledBack || left == api.EndFailedProbation
			if e.Ended == api.EndFailedGate {
				back = a.Previous != nil && e.Key == a.Previous.Key
			} else {
				left = e.Ended
			}
			if !back && e.Operation != "" && !e.At.Before(at) {
				last.Operation, at = e.Operation, e.At
			}
			if !back && e.Ended == api.EndCurrent {
				current[a.Spec.Name] = e.Operation
			}
		}
	}
	for _, a := range agents {
		switch name := a.Spec.Name; {
		case current[name] != last.Operation || last.Operation == "":
		case a.Previous == nil:
			last.Added = append(last.Added, name)
		default:
			last.Replaced = append(last.Replaced, name)
		}
	}
	return last, nil
}
