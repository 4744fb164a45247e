package releases

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// choice is all that decides what one agent may move to.
type choice struct {
	answer
	agent      roster.Entry
	repository string
	tag        string
	seen       seen
	rejected   map[string]bool // by reference, and by digest
	bygone     []roster.Key    // what the service rejected before it was removed and applied again
}

func newChoice(tx *store.Tx, agents *roster.Roster, e roster.Entry, a answer, retry bool) (c choice, err error) {
	c = choice{answer: a, agent: e}
	c.repository, c.tag, _ = registry.Split(e.Spec.Image)
	if a.skipped != "" || a.err != nil {
		return c, nil
	}
	if c.seen, _, err = seenDigests.Get(tx, c.repository); err != nil || retry || len(a.newer) == 0 && !a.moved {
		return c, err
	}
	if c.bygone, err = roster.RejectedByRemoved(tx, e.Spec); err != nil {
		return c, err
	}
	c.rejected, err = rejectedReleases(tx, agents, e, c.repository)
	return c, err
}

// rejectedReleases returns the references and digests that failed on this agent or were rolled back there, and
// those whose image is distrusted because of another agent.
func rejectedReleases(tx *store.Tx, agents *roster.Roster, e roster.Entry, repository string) (map[string]bool, error) {
	rejected := map[string]bool{}
	for _, other := range agents.All() {
		if name, _, _ := registry.Split(other.Spec.Image); name != repository || other.Rejected == nil && other.FailedProbation == "" {
			continue
		}
		revisions, err := history.Read(tx, other.Agent)
		if err != nil {
			return nil, err
		}
		for _, r := range revisions {
			distrusted := agents.Distrusted(r.Image)
			if distrusted || other.ID == e.ID && e.Rejects(r.Key) {
				rejected[r.Spec.Image] = true
			}
			// A moved tag brings a new image under the spec that the agent has now.
			if _, digest, pulled := strings.Cut(r.Digest, "@"); pulled && (distrusted || e.Rejects(roster.Key{Image: r.Image, Hash: e.Hash})) {
				rejected[digest] = true
			}
		}
	}
	return rejected, nil
}

func (c choice) ref(tag string) string { return c.repository + ":" + tag }

// rejects also knows a rejected release by its spec's hash, which the record keeps for longer than the history does.
func (c choice) rejects(tag string) bool {
	if c.rejected == nil {
		return false
	}
	hash := c.agent.Spec.Following(c.ref(tag)).Hash()
	return c.rejected[c.ref(tag)] || slices.ContainsFunc(slices.Concat(c.agent.Rejected, c.bygone), func(k roster.Key) bool { return k.Hash == hash })
}

// oldEnough returns the newest of those digests that has been known for min_age, and can still be pulled.
func (c choice) oldEnough(digests []sighting) (sighting, bool) {
	for _, s := range slices.Backward(digests) {
		if time.Since(s.Since) >= time.Duration(c.agent.Spec.Settings.MinAge) && !c.lost[s.Digest] {
			return s, true
		}
	}
	return sighting{}, false
}

// pick takes the newest release that is neither rejected nor too young, so that a project which releases often
// is still followed. It makes no pick where the agent's tag can simply be pulled.
func (c choice) pick() (pick plan.Pick, made bool) {
	settings := c.agent.Spec.Settings
	pick.From = c.agent.Spec.Image
	switch {
	case c.skipped != "":
		return pick, false
	case c.err != nil:
		pick.Problem = c.err.Error()
		return pick, true
	}
	for _, release := range within(c.newer, registry.Step(settings.Follow)) {
		old, aged := c.oldEnough(c.seen[release.Tag].Digests)
		switch {
		case c.rejects(release.Tag):
			continue
		case settings.MinAge > 0 && !aged:
			pick.TooNew = cmp.Or(pick.TooNew, c.ref(release.Tag))
			continue
		case settings.MinAge > 0:
			pick.Digest = old.Digest
		}
		pick.Image = c.ref(release.Tag)
		return pick, true
	}
	if old, aged := c.oldEnough(c.digestsSinceRunning()); c.moved && aged {
		pick.Image, pick.Digest = pick.From, old.Digest
	} else if c.moved {
		pick.TooNew = cmp.Or(pick.TooNew, pick.From)
	}
	return pick, settings.MinAge > 0
}

// withinMajor leaves a database only the releases of its own major version, so that it still follows those.
func (c choice) withinMajor() choice {
	var variables []string
	if c.agent.Named != nil {
		variables = c.agent.Named.Variables
	}
	image := c.agent.Spec.Known(variables...)
	c.newer = slices.DeleteFunc(slices.Clone(c.newer), func(r registry.Release) bool {
		_, _, crosses := image.Crosses(known.Release{Tag: c.tag}, known.Release{Tag: r.Tag})
		return crosses
	})
	return c
}

// outOfReach says why the agent does not take something newer that its registry lists, or once listed.
func (c choice) outOfReach() (notes []string) {
	for _, why := range c.unfit {
		notes = append(notes, c.agent.Spec.Name+" does not take "+why)
	}
	return notes
}

// passedOver says why a pick is not the newest release that the agent could take.
func (c choice) passedOver(pick plan.Pick) (notes []string) {
	s := c.agent.Spec
	if followed := within(c.newer, registry.Step(s.Settings.Follow)); len(followed) > 0 && c.rejects(followed[0].Tag) {
		notes = append(notes, fmt.Sprintf("%s does not take %s, which failed or was rolled back before; add --retry to try it again", s.Name, c.ref(followed[0].Tag)))
	}
	if pick.TooNew != "" {
		notes = append(notes, fmt.Sprintf("%s waits for the new %s to reach its min_age; `drover outdated` says until when", s.Name, pick.TooNew))
	}
	return notes
}

// runs reports whether that is the image which the agent has.
func (a answer) runs(s sighting) bool {
	return slices.ContainsFunc(a.local, func(local string) bool { return strings.HasSuffix(local, "@"+s.Digest) })
}

// digestsSinceRunning returns what the agent's tag has named since the image that it runs. If drover never saw that one
// there, only the present digest is known to be newer.
func (c choice) digestsSinceRunning() []sighting {
	digests := c.seen[c.tag].Digests
	own := slices.IndexFunc(digests, c.runs)
	if own >= 0 {
		return digests[own+1:]
	}
	if named := c.agent.Named; named != nil && len(digests) > 1 { // or those that were first seen after it started
		later := slices.IndexFunc(digests, func(s sighting) bool { return s.Since.After(named.StartedAt) })
		if later >= 0 {
			return digests[later:]
		}
	}
	return digests[max(0, len(digests)-1):]
}

func (c choice) row() api.Releases {
	s := c.agent.Spec
	row := api.Releases{Agent: s.Name, Image: s.Image, FileImage: s.FileImage, Follow: s.Settings.Follow, Source: c.source, CheckedAt: c.at.UTC(), Skipped: c.skipped}
	if c.agent.Good != nil {
		_, row.Version = history.Versions(nil, *c.agent.Good)
	}
	if c.err != nil {
		row.Error = c.err.Error()
		return row
	}
	if c.moved {
		row.Moved = c.describe(c.tag)
		row.Moved.Rejected = c.rejected[c.latest(c.tag).Digest]
	}
	row.Patch, row.Minor, row.Major = c.newest(registry.Patch), c.newest(registry.Minor), c.newest(registry.Major)
	row.Uncompared, row.Notes = c.uncompared, c.outOfReach()
	switch pick, made := c.pick(); {
	case neverPulled(c.agent) && (c.moved || len(c.newer) > 0):
		row.Notes = append(row.Notes, s.Name+" is never pulled: see `pull_policy` and `build` in its file")
	case s.Settings.Pinned, c.agent.Desired != api.StateRunning, c.rejected[pick.Digest]:
	case made && pick.Image != "":
		_, row.Next, _ = registry.Split(pick.Image)
	case !made && c.moved && !row.Moved.Rejected:
		row.Next = c.tag
	}
	return row
}

func (c choice) newest(step registry.Step) *api.Release {
	tag := registry.Newest(c.newer, step)
	if tag == "" {
		return nil
	}
	release := c.describe(tag)
	release.Rejected = c.rejects(tag)
	return release
}

func (c choice) describe(tag string) *api.Release {
	release := &api.Release{Tag: tag, Since: c.latest(tag).Since}
	if aged := release.Since.Add(time.Duration(c.agent.Spec.Settings.MinAge)); aged.After(time.Now()) {
		release.WaitUntil = &aged
	}
	return release
}

// latest returns what a tag was last seen to name. It is zero for a tag that was never looked at.
func (c choice) latest(tag string) sighting {
	if digests := c.seen[tag].Digests; len(digests) > 0 {
		return digests[len(digests)-1]
	}
	return sighting{}
}
