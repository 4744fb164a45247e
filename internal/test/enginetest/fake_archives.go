package enginetest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/engine"
)

// Archive is as engine.Docker's, but for the container's own layer alone.
func (c *Client) Archive(ctx context.Context, id, top string) (io.ReadCloser, error) {
	return about(ctx, c, "Archive", id, func(b *box) (io.ReadCloser, error) {
		var stream bytes.Buffer
		archive, written := tar.NewWriter(&stream), map[string]bool{path.Dir(top): true}
		var add func(name string)
		add = func(name string) {
			if written[name] {
				return
			}
			add(path.Dir(name))
			file, isFile := b.files[name]
			h := &tar.Header{Name: path.Base(top) + name[len(top):], Mode: 0o755, Size: file.Size, ModTime: file.ModTime}
			if written[name] = true; !isFile {
				h.Name += "/"
			}
			must(archive.WriteHeader(h))
			_, err := archive.Write(file.Data)
			must(err)
		}
		for _, name := range slices.Sorted(maps.Keys(b.files)) {
			if strings.HasPrefix(name+"/", top+"/") {
				add(name)
			}
		}
		if stream.Len() == 0 {
			return nil, missing("file", top)
		}
		return io.NopCloser(&stream), archive.Close()
	})
}

// Unpack is as engine.Docker's, for regular files.
func (c *Client) Unpack(ctx context.Context, id string, stream io.Reader) error {
	texts := map[string]string{}
	for archive := tar.NewReader(stream); ; {
		h, err := archive.Next()
		if err == io.EOF {
			break
		}
		text, cut := io.ReadAll(archive)
		if err = cmp.Or(err, cut); err != nil {
			return engine.Refused(err.Error())
		}
		if h.Typeflag == tar.TypeReg {
			texts[path.Join("/", h.Name)] = string(text)
		}
	}
	return c.change(ctx, "Unpack", id, func(b *box) error {
		for name, text := range texts {
			c.f.write(b, name, text)
		}
		return nil
	})
}

// MountPoints is as engine.Docker's.
func (c *Client) MountPoints(ctx context.Context, id string) ([]string, error) {
	return about(ctx, c, "MountPoints", id, func(b *box) (points []string, _ error) {
		for _, m := range b.Mounts {
			points = append(points, m.Target)
		}
		return points, nil
	})
}
