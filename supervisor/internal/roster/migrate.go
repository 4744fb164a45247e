package roster

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// migrate gives the records of format 2 the two facts that it kept only as attentions. No later record has one of
// these attentions without its fact, so nothing is written at other boots.
func (r *Roster) migrate() {
	for _, e := range r.All() {
		looping, givenUp := e.has(api.AttentionCrashLoop), e.has(api.AttentionJobFailed)
		if looping && !e.Looping || givenUp && !e.JobGivenUp {
			r.Update(e.Spec.Name, func(_ *store.Tx, a *Agent) error {
				a.Looping, a.JobGivenUp = looping, givenUp
				return nil
			})
		}
	}
}
