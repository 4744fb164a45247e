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
