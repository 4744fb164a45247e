package roster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

// keepRepo holds a tag for each image that an agent runs or may roll back to. Without one the engine may drop
// an image whose own tag has moved. The tags are also the whole list of what drover may later remove.
func (r *Roster) keepRepo() string { return "drover-kept/" + short(strings.ToLower(r.instance)) }

func short(id string) string {
	id = id[strings.LastIndexAny(id, ":_")+1:]
	return id[:min(len(id), 12)]
}

// Resolve asks the engine what a reference names now. The ID is empty if there is no such image.
func (r *Roster) Resolve(ctx context.Context, ref string) (engine.Image, error) {
	image, err := r.engine.Image(ctx, ref)
	if err != nil && !errors.Is(err, engine.ErrNotFound) {
		return engine.Image{}, err
	}
	r.mu.Lock()
	defer r.changed.Notify()
	defer r.mu.Unlock()
	r.tags[ref] = image.ID
	return image, nil
}

// Keep tags an image as needed, and returns the reference to make a container of it from:
// ref, which is what people expect to see, unless that now names another image.
func (r *Roster) Keep(ctx context.Context, ref, imageID string) (string, error) {
	tag := r.keepRepo() + ":" + short(imageID)
	r.mu.Lock()
	tagged, current := r.kept[tag] == imageID, r.tags[ref] == imageID
	r.mu.Unlock()
	if !tagged {
		if err := r.engine.Tag(ctx, imageID, tag); err != nil {
			return "", err
		}
		r.mu.Lock()
		r.kept[tag] = imageID
		r.mu.Unlock()
	}
	if current {
		return ref, nil
	}
	return tag, nil
}

func (r *Roster) listImages(ctx context.Context) error {
	r.mu.Lock()
	r.imagesDirty = false
	refs := map[string]bool{}
	for _, s := range r.slots {
		refs[s.agent.Spec.Image] = true
		for _, rev := range []*Revision{s.agent.Good, s.agent.Previous} {
			if rev != nil {
				refs[rev.Spec.Image] = true
			}
		}
	}
	r.mu.Unlock()

	images, err := r.engine.Images(ctx, slices.Collect(maps.Keys(refs)), r.keepRepo())
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := !maps.Equal(r.kept, images.Kept)
	clear(r.kept)
	maps.Copy(r.kept, images.Kept)
	for ref := range refs {
		changed = changed || r.tags[ref] != images.IDs[ref]
		r.tags[ref] = images.IDs[ref]
	}
	if changed {
		r.changed.Notify()
	}
	return nil
}

// unneeded returns drover's tags on images that no agent runs, keeps for rollback or is about to move to.
func (r *Roster) unneeded() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.changing) > 0 {
		return nil
	}
	needed := map[string]bool{}
	for _, s := range r.slots {
		needed[r.tags[s.agent.Spec.Image]] = true
		for _, rev := range []*Revision{s.agent.Good, s.agent.Previous} {
			if rev != nil {
				needed[rev.Image] = true
			}
		}
		for _, c := range s.seen.Own() {
			needed[c.ImageID] = true
		}
	}
	var tags []string
	for tag, id := range r.kept {
		if !needed[id] {
			tags = append(tags, tag)
		}
	}
	return tags
}

// forget drops one of drover's tags, and the image with it unless someone else needs that.
func (r *Roster) forget(ctx context.Context, tag string) (removed bool, err error) {
	r.mu.Lock()
	id := r.kept[tag]
	delete(r.kept, tag)
	r.mu.Unlock()
	removed, err = r.engine.Forget(ctx, tag)
	if removed {
		r.audit.Record(api.Entry{
			Actor: api.System, Action: api.ActionImageRemove, Outcome: string(api.Removed), Details: api.Details{Image: id},
		})
	}
	return removed, err
}

// Distrusted reports whether some agent rejected that image and none has passed on it.
func (r *Roster) Distrusted(imageID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	rejected := false
	for _, s := range r.slots {
		if s.agent.Good != nil && s.agent.Good.Image == imageID {
			return false
		}
		rejected = rejected || slices.ContainsFunc(s.agent.Rejected, func(k Key) bool { return k.Image == imageID })
	}
	return rejected
}
