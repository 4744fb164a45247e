package releases

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
)

// Registries give no reliable time of publication, so a release's age counts from when drover first saw its digest.

const (
	seenDigests = store.Bucket[seen]("releases.seen")   // by repository
	announced   = store.Bucket[string]("releases.told") // by agent: the last release that the schedule announced

	keptDigests = 100                 // of one tag
	keptFor     = 90 * 24 * time.Hour // a tag that is no longer looked at
)

// seen is what each of a repository's tags has named.
type seen map[string]tagHistory

type tagHistory struct {
	Digests []sighting `json:"digests"` // oldest first
	Looked  time.Time  `json:"looked"`  // the day on which it was last looked at
}

type sighting struct {
	Digest string    `json:"digest"`
	Since  time.Time `json:"since"`
}

// saw notes a tag's present digest. If the tag has gone back to an earlier one, those after that were withdrawn.
func (s seen) saw(tag, digest string, now time.Time) {
	h := s[tag]
	h.Digests = slices.Clone(h.Digests)
	for i, before := range h.Digests {
		if before.Since.After(now) { // the clock has been set back
			h.Digests[i].Since = now
		}
	}
	if i := slices.IndexFunc(h.Digests, func(before sighting) bool { return before.Digest == digest }); i >= 0 {
		h.Digests = h.Digests[:i+1]
	} else {
		h.Digests = append(h.Digests[max(0, len(h.Digests)-keptDigests+1):], sighting{digest, now})
	}
	h.Looked = now.Truncate(24 * time.Hour)
	s[tag] = h
}

// record notes the digests that tags name now.
func (f *Finder) record(repository string, digests map[string]string) error {
	now := time.Now().UTC()
	_, err := f.Store.UpdateOrHold(func(tx *store.Tx) error {
		before, _, err := seenDigests.Get(tx, repository)
		if err != nil {
			return err
		}
		after := seen{}
		for tag, h := range before {
			if now.Sub(h.Looked) < keptFor {
				after[tag] = h
			}
		}
		for tag, digest := range digests {
			if digest != "" {
				after.saw(tag, digest, now)
			}
		}
		if reflect.DeepEqual(before, after) {
			return nil
		}
		return seenDigests.Put(tx, repository, after)
	})
	return err
}

func (f *Finder) seenIn(repository string) (known seen, err error) {
	err = f.Store.View(func(tx *store.Tx) error {
		known, _, err = seenDigests.Get(tx, repository)
		return err
	})
	return known, err
}

// Announce audits, once for each, the releases that were picked for agents which the schedule may not upgrade.
func (f *Finder) Announce(picks map[string]plan.Pick) error {
	for _, name := range slices.Sorted(maps.Keys(picks)) {
		pick := picks[name]
		e, known := f.Roster.Get(name)
		if !known || e.Spec.Settings.AutoUpgrade || pick.Image == "" || pick.Image == pick.From {
			continue
		}
		entry := api.Entry{Actor: api.System, Action: api.ActionRelease, Agent: name, Outcome: api.Available}
		_, entry.Details.From, _ = registry.Split(pick.From)
		_, entry.Details.To, _ = registry.Split(pick.Image)
		_, err := f.Store.UpdateOrHold(func(tx *store.Tx) error {
			if last, _, err := announced.Get(tx, name); err != nil || last == pick.Image {
				return err
			}
			if err := announced.Put(tx, name, pick.Image); err != nil {
				return err
			}
			return f.Audit.Append(tx, entry)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Forget drops what is kept of an agent that is being removed.
func Forget(tx *store.Tx, agent string) error { return announced.Delete(tx, agent) }
