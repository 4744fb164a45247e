package history

import (
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// LeftImage reports whether a person or a probation rolled the agent back from the target's image.
func LeftImage(db *store.DB, a *roster.Agent, target roster.Revision) (bool, error) {
	content := target.ByContent().Image
	if !a.RejectsImage(target.Image) && !a.RejectsImage(content) {
		return false, nil
	}
	return left(db, a, func(e Entry) bool { return e.ByContent().Image == content })
}

// LeftSpec reports whether a person or a probation rolled the agent back from one of those revisions.
func LeftSpec(db *store.DB, a *roster.Agent, keys ...roster.Key) (bool, error) {
	if !slices.ContainsFunc(keys, a.Rejects) {
		return false, nil
	}
	return left(db, a, func(e Entry) bool { return slices.Contains(keys, e.Key) })
}

// left is for something that is rejected. It was rolled back if that is how its last run ended. If it never ran, it
// only failed its gate, unless the history no longer reaches back to it.
func left(db *store.DB, a *roster.Agent, is func(Entry) bool) (rolledBack bool, err error) {
	err = db.View(func(tx *store.Tx) error {
		list, err := Read(tx, a)
		rolledBack = len(list) == keptRevisions && !slices.ContainsFunc(list, is)
		for _, e := range list {
			if is(e) && e.Ended != api.EndFailedGate {
				rolledBack = e.Ended == api.EndRolledBack || e.Ended == api.EndFailedProbation
			}
		}
		return err
	})
	return rolledBack, err
}
