package enginetest

import (
	"cmp"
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
	id      string
	content string // differs from id once RebuildOtherPlatform has made it
	does    Behaviour
	from    string // the reference that it was published as
	untold  bool   // the engine does not know where it came from
}

// pinned is its reference by digest, if it was published.
func (i *image) pinned() string {
	named, err := reference.ParseNormalizedNamed(i.from)
	if err != nil {
		return ""
	}
	return reference.FamiliarName(named) + "@" + i.id
}

func (i *image) isFor(platform string) bool {
	return platform == "" || i.does.Platform == "" || i.does.Platform == platform
}

// Build makes a new local image and moves the tag to it, as `docker build -t` does. It returns the ID.
func (f *Fake) Build(ref string, does Behaviour) (id string) {
	f.locked(func() {
		id = "sha256:" + f.newID()
		f.images[id] = &image{id: id, content: id, does: does}
		f.tag(id, ref, "tag")
	})
	return id
}

// BuildUntold is Build on the containerd image store before Docker 29, where the image looks as if it was pulled.
func (f *Fake) BuildUntold(ref string, does Behaviour) string {
	id := f.Build(ref, does)
	f.locked(func() { f.images[id].from, f.images[id].untold = engine.NormalRef(ref), true })
	return id
}

// Publish puts a new image into the registry, and returns the ID that it has once pulled.
func (f *Fake) Publish(ref string, does Behaviour) (id string) {
	f.locked(func() {
		id, ref = "sha256:"+f.newID(), engine.NormalRef(ref)
		f.publish(&image{id: id, content: id, does: does, from: ref})
	})
	return id
}

func (f *Fake) publish(img *image) { f.registry[img.from], f.registry[img.pinned()] = img, img }

// Unpublish takes a tag, or a reference by digest, out of the registry.
func (f *Fake) Unpublish(ref string) { f.locked(func() { delete(f.registry, engine.NormalRef(ref)) }) }

// RebuildOtherPlatform gives a tag a new ID and the same Content, as the containerd image store does when only
// another platform's half has changed. A published tag changes in the registry, any other here. It returns the ID.
func (f *Fake) RebuildOtherPlatform(ref string) (id string) {
	f.locked(func() {
		published := f.registry[engine.NormalRef(ref)]
		img := *cmp.Or(published, f.image(ref))
		id = "sha256:" + f.newID()
		if img.id = id; published != nil {
			f.publish(&img)
			return
		}
		f.images[id] = &img
		f.tag(id, ref, "tag")
	})
	return id
}

// FailPulls makes the pulls of a reference fail as engine.ErrRegistryBusy or, after engine.PullStall, as
// engine.ErrPullStalled. Nil lets them work again.
func (f *Fake) FailPulls(ref string, kind *api.Error) {
	f.locked(func() { f.pullFault[engine.NormalRef(ref)] = kind })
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
	if _, id, pinned := strings.Cut(ref, "@"); pinned && f.images[id] != nil && f.images[id].pinned() == engine.NormalRef(ref) {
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
	return c.ImageFor(ctx, ref, "")
}

// ImageFor is as engine.Docker's. Its call is named "Image".
func (c *Client) ImageFor(ctx context.Context, ref, platform string) (engine.Image, error) {
	return read(ctx, c, "Image", func() (engine.Image, error) {
		img := c.f.image(ref)
		if img == nil || !img.isFor(platform) {
			return engine.Image{}, missing("image", ref)
		}
		found := engine.Image{ID: img.id, Content: img.content, Unsure: img.untold, Labels: maps.Clone(img.does.Labels)}
		for _, name := range slices.Sorted(maps.Keys(img.does.Env)) {
			found.Env = append(found.Env, name+"="+img.does.Env[name])
		}
		if img.from != "" {
			found.Digests = []string{img.pinned()}
			found.FromRemote = ref == img.id || slices.Contains([]string{img.from, img.pinned()}, engine.NormalRef(ref))
		}
		return found, nil
	})
}

// Images is as engine.Docker's.
func (c *Client) Images(ctx context.Context, refs []string, keepRepo string) (engine.Images, error) {
	return read(ctx, c, "Images", func() (engine.Images, error) {
		images := engine.Images{IDs: map[string]string{}, Kept: map[string]string{}}
		contents := map[string]string{}
		for id, img := range c.f.images {
			contents[id] = img.content
		}
		images.Content = func(id, _ string) string { return cmp.Or(contents[id], id) }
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
		if kind := c.f.pullFault[engine.NormalRef(s.Image)]; kind != nil {
			link := c.f.link
			return func() error { return failPull(ctx, link, s.Image, kind) }, nil
		}
		img := c.f.registry[engine.NormalRef(s.Image)]
		if img == nil || !img.isFor(s.Platform) || c.f.login != (api.Login{}) && !slices.Contains(slices.Collect(maps.Values(auth)), c.f.login) {
			return nil, api.Errorf(api.PullFailed, "cannot pull %s: the repository does not exist or may require `docker login`", s.Image).
				Because("its name may be wrong, or it may need a login")
		}
		c.f.images[img.id] = img
		if engine.NormalRef(s.Image) == img.pinned() {
			c.f.emit(engine.Event{Image: true, Action: "pull", ID: img.id, Name: img.pinned()})
		} else {
			c.f.tag(img.id, s.Image, "pull")
		}
		return func() error {
			if progress != nil && ctx.Err() == nil {
				progress("1 of 1 layers")
			}
			return nil
		}, nil
	})
	return err
}

func failPull(ctx, link context.Context, ref string, kind *api.Error) error {
	if kind == engine.ErrPullStalled {
		stall, cancel := context.WithTimeout(context.Background(), engine.PullStall)
		defer cancel()
		if err := await(ctx, link, stall.Done()); err != nil {
			return err
		}
	}
	return &failure{kind, "cannot pull " + ref + ": " + kind.Message}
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
		uses := func(b *box) bool {
			return b.ImageID == img.id && (last || engine.NormalRef(b.blueprint.Image) == engine.NormalRef(ref))
		}
		if len(f.list(uses)) > 0 || !last && ref == img.id {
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
