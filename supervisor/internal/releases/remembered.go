package releases

import (
	"maps"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// Remembered is List from the registries' last answers, however old. It asks none, and has no row for an agent whose
// registry has yet to answer.
func (f *Finder) Remembered() (rows []api.Releases, err error) {
	f.mu.Lock()
	answers := maps.Clone(f.answers)
	f.mu.Unlock()
	agents := f.Roster.All()
	err = f.Store.View(func(tx *store.Tx) error {
		for _, e := range agents {
			if a, known := answers[questionOf(e)]; known {
				c, err := newChoice(tx, f.Roster, e, a, false)
				if err != nil {
					return err
				}
				rows = append(rows, c.row())
			}
		}
		return nil
	})
	return rows, err
}
