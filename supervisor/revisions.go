package supervisor

import (
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
)

// Revisions returns an agent's last revisions, newest first.
func (a *Agents) Revisions(name string) ([]api.Revision, error) {
	e, err := a.Roster.Find(name)
	if err != nil {
		return nil, err
	}
	list := []api.Revision{}
	err = a.Store.View(func(tx *store.Tx) error {
		entries, err := history.Read(tx, e.Agent)
		for _, entry := range slices.Backward(entries) {
			list = append(list, entry.Describe())
		}
		return err
	})
	for i := range list {
		if _, gone := a.keeper.Parts(e.Spec.Name, list[i].Checkpoint); gone != nil {
			list[i].Checkpoint = ""
		}
	}
	return list, err
}

// KeptOutputs lists the replaced containers whose output Logs can still give, newest first.
func (a *Agents) KeptOutputs(name string) ([]api.KeptOutput, error) {
	e, err := a.Roster.Find(name)
	if err != nil {
		return nil, err
	}
	return a.outputs.List(e.Spec.Name)
}
