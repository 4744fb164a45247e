package roster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/store"
)

// drover notes each tag that it moves, for two reasons. What it has pulled is held to min_age, while what a person has
// pulled is not. And a tag that it has brought to this host is the only kind that it may remove.

const (
	pulledTags = store.Bucket[pulled]("roster.pulled") // by engine.NormalRef

	untriedFor = 3 * 24 * time.Hour // how long a release that was pulled waits to be tried
)

type pulled struct {
	Image string    `json:"image"` // empty while a pull is under way, or if it was cut off
	Since time.Time `json:"since"`
	Own   bool      `json:"own,omitempty"`  // nobody else has made or moved the tag
	Spent time.Time `json:"spent,omitzero"` // from then on, it goes once nothing needs it
}

// MoveTag calls move, which pulls the spec's image or gives an image its tag, and returns what the tag then names.
// before is the ID that it names now.
func (r *Roster) MoveTag(ctx context.Context, s spec.Spec, before string, move func() error) (image engine.Image, err error) {
	ref := engine.NormalRef(s.Image)
	was := readAll(r, pulledTags)[ref]
	now := pulled{Since: time.Now().UTC(), Own: before == "" || was.Own && (was.Image == before || was.Image == "")}
	if slices.ContainsFunc(r.All(), func(e Entry) bool {
		return engine.NormalRef(e.Spec.Image) == ref && (e.Spec.Settings.MinAge > 0 || e.Spec.Known().Kind == known.Database)
	}) {
		r.setPulled(ref, now) // so that a crash cannot make the image look like a person's
	}
	if err = move(); err == nil {
		image, err = r.Resolve(ctx, TagOf(s))
	}
	switch {
	case errors.Is(err, engine.ErrUnknown), ctx.Err() != nil && err != nil: // the tag may have moved
	case err != nil, image.ID == before, strings.Contains(ref, "@"):
		r.setPulled(ref, was)
	default:
		if now.Image = image.ID; s.FileImage != "" {
			now.Spent = now.Since.Add(untriedFor)
		}
		r.setPulled(ref, now)
		if was.Image == before && before != "" { // it has lost its name, and may never have run
			_, err := r.Keep(ctx, s, before)
			r.log.Debug().Err(err).Str("image", before).Msg("an earlier pull is left to the clean-up")
		}
	}
	return image, err
}

// TooYoung reports whether drover itself has pulled that image for the spec's tag, less than min_age ago.
func (r *Roster) TooYoung(s spec.Spec, imageID string) bool {
	if s.Settings.MinAge == 0 {
		return false
	}
	p := readAll(r, pulledTags)[engine.NormalRef(s.Image)]
	return (p.Image == imageID || p.Image == "") && time.Since(p.Since) < time.Duration(s.Settings.MinAge)
}

// Pulled reports whether drover itself has pulled that image for the spec's tag.
func (r *Roster) Pulled(s spec.Spec, imageID string) bool {
	p, noted := readAll(r, pulledTags)[engine.NormalRef(s.Image)]
	return noted && (p.Image == imageID || p.Image == "")
}

// setPulled stores a record, or deletes it if it is empty. While the store is failing, the write waits in memory.
func (r *Roster) setPulled(ref string, p pulled) {
	if readAll(r, pulledTags)[ref] == p {
		return
	}
	_, err := r.db.UpdateOrHold(func(tx *store.Tx) error {
		if p == (pulled{}) {
			return pulledTags.Delete(tx, ref)
		}
		return pulledTags.Put(tx, ref, p)
	})
	if err != nil {
		r.log.Error().Err(err).Str("image", ref).Msg("a pull cannot be recorded")
	}
}

// readAll returns the records of a small bucket.
func readAll[T any](r *Roster, bucket store.Bucket[T]) map[string]T {
	all := map[string]T{}
	err := r.db.View(func(tx *store.Tx) error {
		return bucket.Scan(tx, store.Range{}, func(key string, record T) bool {
			all[key] = record
			return true
		})
	})
	if err != nil {
		r.log.Error().Err(err).Str("bucket", string(bucket)).Msg("the records of images cannot be read")
	}
	return all
}

// markTried lets the tags of an image go when the image does.
func (r *Roster) markTried(imageID string) {
	for ref, p := range readAll(r, pulledTags) {
		if p.Image == imageID && (p.Spent.IsZero() || p.Spent.After(time.Now())) {
			p.Spent = time.Now().UTC()
			r.setPulled(ref, p)
		}
	}
}

// removePulled removes a tag that drover pulled, if it is still as drover left it. done is false if it must stay for now.
func (r *Roster) removePulled(ctx context.Context, ref string, p pulled) (done bool, err error) {
	image, err := r.engine.Image(ctx, ref)
	if err == nil && p.Own && image.ID == p.Image {
		if _, err = r.forget(ctx, ref, p.Image); err == nil {
			_, err = r.engine.Image(ctx, ref)
		}
		if err == nil { // a container needs it
			return false, nil
		}
	}
	if err != nil && !errors.Is(err, engine.ErrNotFound) {
		return false, err
	}
	r.setPulled(ref, pulled{})
	return true, nil
}
