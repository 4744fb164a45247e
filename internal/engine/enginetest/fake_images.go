package enginetest

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

type image struct {
	id   string
	does Behaviour
	from string // the reference that it was published as
}

// Build makes a new local image and moves the tag to it, as `docker build -t` does. It returns the ID.
func (f *Fake) Build(ref string, does Behaviour) (id string) {
	f.locked(func() {
		id = "sha256:" + f.newID()
		f.images[id] = &image{id: id, does: does}
		f.tag(id, ref, "tag")
	})
	return id
}

// Publish puts a new image into the registry, and returns the ID that it has once pulled.
func (f *Fake) Publish(ref string, does Behaviour) (id string) {
	f.locked(func() {
		id, ref = "sha256:"+f.newID(), engine.NormalRef(ref)
		f.registry[ref] = &image{id: id, does: does, from: ref}
	})
	return id
}

// RequireLogin makes the registry refuse a pull that does not bring this login.
func (f *Fake) RequireLogin(login api.Login) { f.locked(func() { f.login = login }) }

// ImageIDs lists the local images, untagged ones too.
func (f *Fake) ImageIDs() (ids []string) {
	f.locked(func() { ids = slices.Sorted(maps.Keys(f.images)) })
	return ids
}

func (f *Fake) image(ref string) *image {
	if id, ok := f.tags[engine.NormalRef(ref)]; ok {
		ref = id
	}
	return f.images[ref]
}

func (f *Fake) tag(id, ref, action string) {
	ref = engine.NormalRef(ref)
	f.tags[ref] = id
	f.emit(engine.Event{Image: true, Action: action, ID: id, Name: ref})
}

func (f *Fake) tagsOf(id string) (tags []string) {
	for _, tag := range slices.Sorted(maps.Keys(f.tags)) {
		if f.tags[tag] == id {
			tags = append(tags, tag)
		}
	}
	return tags
}

// Image is as engine.Docker's.
func (c *Client) Image(ctx context.Context, ref string) (engine.Image, error) {
	return read(ctx, c, "Image", func() (engine.Image, error) {
		img := c.f.image(ref)
		if img == nil {
			return engine.Image{}, missing("image", ref)
		}
		return engine.Image{ID: img.id, FromRemote: img.from == engine.NormalRef(ref)}, nil
	})
}

// Images is as engine.Docker's.
func (c *Client) Images(ctx context.Context, refs []string, keepRepo string) (engine.Images, error) {
	return read(ctx, c, "Images", func() (engine.Images, error) {
		images := engine.Images{IDs: map[string]string{}, Kept: map[string]string{}}
		for _, ref := range refs {
			if img := c.f.image(ref); img != nil {
				images.IDs[ref] = img.id
			}
		}
		for tag, id := range c.f.tags {
			if strings.HasPrefix(tag, keepRepo+":") {
				images.Kept[tag] = id
			}
		}
		return images, nil
	})
}

// Pull fetches what Publish has put into the registry.
func (c *Client) Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error {
	_, err := ask(ctx, c, "Pull", func(*struct{}) (func() error, error) {
		img := c.f.registry[engine.NormalRef(s.Image)]
		if img == nil || c.f.login != (api.Login{}) && !slices.Contains(slices.Collect(maps.Values(auth)), c.f.login) {
			return nil, api.Errorf(api.PullFailed, "cannot pull %s: the repository does not exist or may require `docker login`", s.Image)
		}
		c.f.images[img.id] = img
		c.f.tag(img.id, s.Image, "pull")
		return func() error {
			if progress != nil && ctx.Err() == nil {
				progress("1 of 1 layers")
			}
			return nil
		}, nil
	})
	return err
}

// Tag is as engine.Docker's.
func (c *Client) Tag(ctx context.Context, imageID, ref string) error {
	_, err := read(ctx, c, "Tag", func() (none struct{}, err error) {
		img := c.f.image(imageID)
		switch _, invalid := reference.ParseNormalizedNamed(ref); {
		case invalid != nil:
			err = refused("%v", invalid)
		case img == nil:
			err = missing("image", imageID)
		default:
			c.f.tag(img.id, ref, "tag")
		}
		return none, err
	})
	return err
}

// Forget is as engine.Docker's.
func (c *Client) Forget(ctx context.Context, ref string) (bool, error) {
	return read(ctx, c, "Forget", func() (bool, error) {
		f, img := c.f, c.f.image(ref)
		if img == nil {
			return false, nil
		}
		tags := f.tagsOf(img.id)
		last := len(tags) <= 1
		if last && len(f.list(func(b *box) bool { return b.ImageID == img.id })) > 0 || !last && ref == img.id {
			return false, nil
		}
		maps.DeleteFunc(f.tags, func(tag, id string) bool { return id == img.id && (last || tag == engine.NormalRef(ref)) })
		f.emit(engine.Event{Image: true, Action: "untag", ID: img.id})
		if last {
			delete(f.images, img.id)
			f.emit(engine.Event{Image: true, Action: "delete", ID: img.id})
		}
		return last, nil
	})
}
