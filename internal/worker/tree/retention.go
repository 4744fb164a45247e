package tree

import (
	"slices"
	"time"
)

// DefaultKeep is how many scheduled checkpoints stay when the spec does not say.
const DefaultKeep = 7

// keptOfEach is how many checkpoints stay of each reason that has no setting.
const keptOfEach = 3

// othersWorkStays is how long a displaced copy stays at least, if it may hold more than a failed release's writes.
const othersWorkStays = 30 * 24 * time.Hour

// Retention is what decides which of one agent's checkpoints stay.
type Retention struct {
	Now     time.Time
	Keep    int             // how many scheduled ones; DefaultKeep if it is not positive
	ImageID string          // the image that the agent runs now
	Spare   map[string]bool // the IDs of those that something else needs
}

// Expired returns the IDs that retention drops, oldest first.
//
// For each of the reasons change, agent and displaced, the newest three stay. Of the scheduled ones, Keep do. Manual
// and kept checkpoints always stay, and do not count against those limits. Those taken by default have no place. Beyond the limits, these stay too:
//
//   - a displaced copy that may hold someone else's work, until it is 30 days old
//   - the newest copy from before the present image
//   - the last copy of data that is now gone
func (r Retention) Expired(list []Manifest) []string {
	if r.Keep <= 0 {
		r.Keep = DefaultKeep
	}
	list = slices.SortedStableFunc(slices.Values(list), newestFirst)
	spared := map[string]bool{}
	if i := slices.IndexFunc(list, func(m Manifest) bool { return m.showsData() && m.ImageID != "" && m.ImageID != r.ImageID }); i >= 0 {
		spared[list[i].ID] = true
	}
	for _, loss := range Losses(list) {
		spared[loss.LastCopy] = true
	}
	places := map[Reason]int{ReasonChange: keptOfEach, ReasonAgent: keptOfEach, ReasonDisplaced: keptOfEach, ReasonSchedule: r.Keep}
	var expired []string
	for _, m := range list {
		left, limited := places[m.Reason]
		switch {
		case !limited || m.Kept:
		case left > 0 && !m.ByDefault:
			places[m.Reason]--
		case m.mayHoldOthersWork() && r.Now.Sub(m.CreatedAt) < othersWorkStays:
		case !spared[m.ID] && !r.Spare[m.ID]:
			expired = append(expired, m.ID)
		}
	}
	slices.Reverse(expired)
	return expired
}

func (m Manifest) mayHoldOthersWork() bool {
	return m.Reason == ReasonDisplaced && (m.Partial || slices.ContainsFunc(m.Sources, func(s Source) bool { return s.HostFolder }))
}

// showsData reports whether a checkpoint shows the data that the agent went on with at its place in the order.
func (m Manifest) showsData() bool { return m.Reason != ReasonDisplaced && !m.Imported }

// Loss is a mount whose data was gone when the newest checkpoint was taken.
type Loss struct {
	Target   string
	LastCopy string // the ID of the last checkpoint that has the data
	IsNew    bool   // no checkpoint lies between those two
	IsAbsent bool   // the newest checkpoint lacks the mount, which may be gone from the host or just no longer covered
}

// Losses finds the mounts that have become empty. An agent soon writes its first files to a volume that was made anew,
// so a mount also counts as empty if it is another folder than before, and holds less than half as much.
func Losses(newestFirst []Manifest) (losses []Loss) {
	list := slices.DeleteFunc(slices.Clone(newestFirst), func(m Manifest) bool { return !m.showsData() })
	if len(list) == 0 {
		return nil
	}
	seen := map[string]bool{}
	for i, older := range list[1:] {
		for _, source := range older.Sources {
			then, _ := older.contentOf(source)
			now, has := list[0].contentOf(source)
			replaced := then.Inode != now.Inode && then.Inode != "" && now.Inode != ""
			if !seen[source.Target] && then.Files > 0 && (now.Files == 0 || replaced && now.Bytes < then.Bytes/2) {
				seen[source.Target] = true
				losses = append(losses, Loss{Target: source.Target, LastCopy: older.ID, IsNew: i == 0, IsAbsent: !has})
			}
		}
	}
	return losses
}

// contentOf returns what a checkpoint holds at the same place in the container as a source, which may have had another name.
func (m Manifest) contentOf(source Source) (c Content, has bool) {
	for _, s := range m.Sources {
		switch {
		case s.Target != source.Target:
		case s.Content != nil:
			return *s.Content, true
		default: // an earlier release counted only all sources together
			return Content{Files: m.Files, Bytes: m.Bytes}, true
		}
	}
	return Content{}, false
}
