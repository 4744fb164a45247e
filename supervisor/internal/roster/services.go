package roster

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
)

// A service's volumes outlive its agents. So a new agent gets the release that its service has, or last had.

const removedServices = store.Bucket[removed]("roster.removed") // by serviceOf

// removed is what a removed agent ran, where its file alone would give another image, and what it would not run.
type removed struct {
	Ref       string    `json:"ref"`
	FileImage string    `json:"file_image,omitempty"`
	Image     string    `json:"image"`
	KeptUntil time.Time `json:"kept_until"` // when all that was pulled before the removal has reached min_age
	Rejected  []Key     `json:"rejected,omitempty"`
}

func serviceOf(s spec.Spec) string { return s.Project + "/" + s.Service }

// Followed returns the newest release that the spec's service has followed from the spec's image, or else that image.
func (r *Roster) Followed(s spec.Spec) string {
	newest := s.Image
	if last := readAll(r, removedServices)[serviceOf(s)]; last.FileImage == s.Image {
		newest = last.Ref
	}
	for _, other := range r.All() {
		if good := other.Good; good != nil && serviceOf(good.Spec) == serviceOf(s) && good.Spec.FileImage == s.Image && isLater(good.Spec.Image, newest) {
			newest = good.Spec.Image
		}
	}
	return newest
}

func isLater(ref, than string) bool {
	_, tag, _ := registry.Split(ref)
	_, other, _ := registry.Split(than)
	return registry.Newer(other, []string{tag}, registry.Major) != nil
}

// Present returns the revision that the spec's agent runs under the spec's tag, or else that its service does or
// lately did. It is nil if there is none.
func (r *Roster) Present(s spec.Spec) *Revision {
	var found *Revision
	for _, e := range r.All() {
		if e.Good != nil && TagOf(e.Good.Spec) == TagOf(s) && serviceOf(e.Spec) == serviceOf(s) && (found == nil || e.Spec.Name == s.Name) {
			found = e.Good
		}
	}
	if last := readAll(r, removedServices)[serviceOf(s)]; found == nil && last.Ref == s.Image && time.Now().Before(last.KeptUntil) {
		return &Revision{Key: Key{Image: last.Image}}
	}
	return found
}

// NoteRemoval keeps what a later agent of the service must know. The agent's file may still name its tags, so those
// are no longer drover's to remove.
func NoteRemoval(tx *store.Tx, a *Agent) error {
	for _, s := range a.specs() {
		ref := engine.NormalRef(cmp.Or(s.FileImage, s.Image))
		p, _, err := pulledTags.Get(tx, ref)
		if p.Own {
			p.Own = false
			err = pulledTags.Put(tx, ref, p)
		}
		if err != nil {
			return err
		}
	}
	note, _, err := removedServices.Get(tx, serviceOf(a.Spec))
	if err != nil {
		return err
	}
	if a.Spec.Settings.Follow != "" {
		note.Rejected = append(slices.DeleteFunc(note.Rejected, a.Rejects), a.Rejected...)
	}
	if good := a.Good; good != nil && (good.Spec.FileImage != "" || a.Spec.Settings.MinAge > 0) {
		if s := good.Spec; note.FileImage != cmp.Or(s.FileImage, s.Image) || !isLater(note.Ref, s.Image) {
			until := time.Now().UTC().Add(time.Duration(a.Spec.Settings.MinAge))
			note = removed{s.Image, s.FileImage, good.Image, until, note.Rejected}
		}
	}
	return note.save(tx, a.Spec)
}

// ForgetRemoval drops what that note says was run, once an agent of the service has passed its gate on a tag that is new to it.
func ForgetRemoval(tx *store.Tx, s spec.Spec) error {
	rejected, err := RejectedByRemoved(tx, s)
	if err != nil {
		return err
	}
	return removed{Rejected: rejected}.save(tx, s)
}

// RejectedByRemoved returns the revisions that the service's removed agents had rejected, if they followed releases.
func RejectedByRemoved(tx *store.Tx, s spec.Spec) ([]Key, error) {
	note, _, err := removedServices.Get(tx, serviceOf(s))
	return note.Rejected, err
}

func (note removed) save(tx *store.Tx, s spec.Spec) error {
	if note.Ref == "" && len(note.Rejected) == 0 {
		return removedServices.Delete(tx, serviceOf(s))
	}
	return removedServices.Put(tx, serviceOf(s), note)
}

// specs returns all the specs that the agent has, is trying, or may go back to.
func (a *Agent) specs() []spec.Spec {
	all := []spec.Spec{a.Spec}
	if a.Fallback != nil {
		all = append(all, *a.Fallback)
	}
	for _, r := range []*Revision{a.Good, a.Previous} {
		if r != nil {
			all = append(all, r.Spec)
		}
	}
	return all
}
