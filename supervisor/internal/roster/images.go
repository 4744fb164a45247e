package roster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

// KeptImages begins the names of drover's own tags.
const KeptImages = "drover-kept/"

// keepRepo holds a tag for each image that an agent runs or may roll back to. Without one the engine may drop
// an image whose own tag has moved. These tags and those that drover pulled are all that it may later remove.
func (r *Roster) keepRepo() string { return KeptImages + short(strings.ToLower(r.instance)) }

func short(id string) string {
	id = id[strings.LastIndexAny(id, ":_")+1:]
	return id[:min(len(id), 12)]
}

// Tag is an image's reference as one spec means it: the same reference can name another image for another platform.
type Tag struct{ Ref, Platform string }

// TagOf returns the tag that a spec follows.
func TagOf(s spec.Spec) Tag { return Tag{s.Image, s.Platform} }

// tagged is what a tag names.
type tagged struct{ id, content string }

// imageFor returns the image that an agent would move to. A rebuild for another platform gives the tag a new ID, and
// changes nothing for a container of this platform.
func (t tagged) imageFor(c *engine.Container) string {
	if c != nil && t.content != "" && t.content == c.Content {
		return c.ImageID
	}
	return t.id
}

// Resolve asks the engine what a tag names now. The ID is empty if there is no such image.
func (r *Roster) Resolve(ctx context.Context, tag Tag) (engine.Image, error) {
	image, err := r.engine.ImageFor(ctx, tag.Ref, tag.Platform)
	if err != nil && !errors.Is(err, engine.ErrNotFound) {
		return engine.Image{}, err
	}
	r.mu.Lock()
	defer r.changed.Notify()
	defer r.mu.Unlock()
	r.tags[tag] = tagged{image.ID, image.Content}
	r.described[image.ID] = image
	return image, nil
}

// Describe returns what is known of an image, which is nothing but its ID if the engine cannot say.
func (r *Roster) Describe(ctx context.Context, id string) engine.Image {
	r.mu.Lock()
	image, known := r.described[id]
	r.mu.Unlock()
	if known {
		return image
	}
	image, err := r.engine.Image(ctx, id)
	if err != nil {
		return engine.Image{ID: id}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.described[id] = image
	return image
}

// HasImage reports whether the engine says that an image is here.
func (r *Roster) HasImage(ctx context.Context, id string) bool {
	_, err := r.engine.Image(ctx, id)
	return err == nil
}

// Keep tags an image as needed, and returns the reference to make a container of it from:
// the spec's, which is what people expect to see, unless that now names another image.
func (r *Roster) Keep(ctx context.Context, s spec.Spec, imageID string) (string, error) {
	own := r.keepRepo() + ":" + short(imageID)
	r.mu.Lock()
	kept, current := r.kept[own] == imageID, r.tags[TagOf(s)].id == imageID
	r.mu.Unlock()
	if !kept {
		if err := r.engine.Tag(ctx, imageID, own); err != nil {
			return "", err
		}
		r.mu.Lock()
		r.kept[own] = imageID
		r.mu.Unlock()
	}
	r.markTried(imageID)
	if current {
		return s.Image, nil
	}
	return own, nil
}

// DoubtImage forgets that an image is here, so that the next Keep asks the engine.
func (r *Roster) DoubtImage(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.kept, func(_, kept string) bool { return kept == id })
	maps.DeleteFunc(r.tags, func(_ Tag, t tagged) bool { return t.id == id })
}

func (r *Roster) listImages(ctx context.Context) error {
	r.mu.Lock()
	r.imagesDirty = false
	tags := map[Tag]bool{}
	for _, s := range r.tracked {
		tags[TagOf(s.agent.Spec)] = true
		for _, rev := range s.agent.Revisions() {
			tags[TagOf(rev.Spec)] = true
		}
	}
	r.mu.Unlock()

	var refs []string
	for tag := range tags {
		refs = append(refs, tag.Ref)
	}
	images, err := r.engine.Images(ctx, refs, r.keepRepo())
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := !maps.Equal(r.kept, images.Kept)
	clear(r.kept)
	maps.Copy(r.kept, images.Kept)
	here := slices.Collect(maps.Values(images.Kept))
	for tag := range tags {
		var now tagged
		if id := images.IDs[tag.Ref]; id != "" {
			now, here = tagged{id, images.Content(id, tag.Platform)}, append(here, id)
		}
		changed = changed || r.tags[tag] != now
		r.tags[tag] = now
	}
	maps.DeleteFunc(r.described, func(id string, _ engine.Image) bool { return !slices.Contains(here, id) })
	if changed {
		r.changed.Notify()
	}
	return nil
}

// Distrusted reports whether that image failed a probation, or some agent rejected it and none has passed on it.
func (r *Roster) Distrusted(imageID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.tracked {
		if s.agent.FailedProbation == imageID && imageID != "" {
			return true
		}
	}
	rejected, content := false, cmp.Or(r.described[imageID].Content, imageID)
	for _, s := range r.tracked {
		if s.agent.Good != nil && (s.agent.Good.Image == imageID || s.agent.Good.ByContent().Image == content) {
			return false
		}
		rejected = rejected || s.agent.RejectsImage(imageID) || s.agent.RejectsImage(content)
	}
	return rejected
}
