package roster

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// migrate completes the records of format 2, which kept two facts only as attentions, and took a probation's way back
// from Previous. No later record lacks these, so nothing is written at other boots.
func (r *Roster) migrate() {
	for _, e := range r.All() {
		looping, givenUp := e.has(api.AttentionCrashLoop), e.has(api.AttentionJobFailed)
		noWayBack := e.Probation != nil && e.Probation.Back.Image == "" && e.Previous != nil
		if looping && !e.Looping || givenUp && !e.JobGivenUp || noWayBack {
			r.Update(e.Spec.Name, func(_ *store.Tx, a *Agent) error {
				a.Looping, a.JobGivenUp = looping, givenUp
				if noWayBack {
					a.Probation.Back, a.Probation.SeenAt = *a.Previous, a.Probation.Since
				}
				return nil
			})
		}
	}
}

// Rewrite replaces each record in a database that no roster has open, or deletes it where with returns nil.
func Rewrite(tx *store.Tx, with func(Agent) (*Agent, error)) error {
	var all []Agent
	err := agents.Scan(tx, store.Range{}, func(_ string, a Agent) bool {
		all = append(all, a)
		return true
	})
	for i := 0; err == nil && i < len(all); i++ {
		var next *Agent
		if next, err = with(all[i]); next != nil && err == nil {
			err = agents.Put(tx, all[i].Spec.Name, *next)
		} else if err == nil {
			err = agents.Delete(tx, all[i].Spec.Name)
		}
	}
	return err
}
