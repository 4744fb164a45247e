package checkpoint

import "slices"

// DefaultKeep is how many scheduled checkpoints stay when the spec does not say.
const DefaultKeep = 7

// keptOfEach is how many checkpoints stay of each reason that has no setting.
const keptOfEach = 3

// Expired returns the IDs that retention drops from one agent's checkpoints, oldest first.
//
// For each of the reasons change, agent and displaced, the newest three stay. Of the scheduled ones, keep says how many
// stay (DefaultKeep if it is not positive). Manual and kept checkpoints always stay, and do not count against those
// limits. The IDs in spare stay too.
func Expired(list []Manifest, keep int, spare map[string]bool) []string {
	if keep <= 0 {
		keep = DefaultKeep
	}
	places := map[Reason]int{ReasonChange: keptOfEach, ReasonAgent: keptOfEach, ReasonDisplaced: keptOfEach, ReasonSchedule: keep}
	var expired []string
	for _, m := range slices.SortedStableFunc(slices.Values(list), newestFirst) {
		left, limited := places[m.Reason]
		switch {
		case !limited || m.Kept:
		case left > 0:
			places[m.Reason]--
		case !spare[m.ID]:
			expired = append(expired, m.ID)
		}
	}
	slices.Reverse(expired)
	return expired
}
