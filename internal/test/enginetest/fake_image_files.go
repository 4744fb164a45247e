package enginetest

import (
	"archive/tar"
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/drover/drover/internal/engine"
)

// savedImages holds every image that a fake has saved, by ID, so that another fake can load it.
var savedImages sync.Map

// SaveImage is as engine.Docker's. Its archive only names the image.
func (c *Client) SaveImage(ctx context.Context, id string) (io.ReadCloser, error) {
	return read(ctx, c, "SaveImage", func() (io.ReadCloser, error) {
		img := c.f.images[id]
		if img == nil {
			return nil, engine.ErrNotFound
		}
		savedImages.Store(id, img.does)
		saved, err := archiveOf(map[string][]byte{id: nil})
		return io.NopCloser(saved), err
	})
}

// LoadImage is as engine.Docker's.
func (c *Client) LoadImage(ctx context.Context, saved io.Reader) (string, error) {
	h, err := tar.NewReader(saved).Next()
	if err != nil {
		return "", err
	}
	return read(ctx, c, "LoadImage", func() (string, error) {
		does, found := savedImages.Load(h.Name)
		if !found {
			return "", engine.ErrNotFound
		}
		id := cmp.Or(c.f.loadsAs, h.Name)
		c.f.images[id] = &image{id: id, content: id, does: does.(Behaviour)}
		return id, nil
	})
}

// LoadUnderNewID has an image that is loaded get another ID than it had, as on an engine with another image store.
func (f *Fake) LoadUnderNewID() (id string) {
	f.locked(func() {
		id = "sha256:" + f.newID()
		f.loadsAs = id
	})
	return id
}
