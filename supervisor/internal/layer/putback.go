package layer

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
)

// Choice is the part of a set that is to be put back.
type Choice struct {
	Agent string
	Set   Set
	Paths []string // in the container; none means all

	Hidden []string // once it is put back: the files that a mount kept out
}

// takes returns whether an entry is put into a container of that spec. What is excluded today stays out, and so do a known
// image's sessions, unless a person has named a path.
func (c Choice) takes(s spec.Spec) func(*tar.Header) bool {
	isExcluded, isSession, copied := tree.Excluder(settingsOf(s).Exclude), tree.Excluder(s.Known().NeverRewind), CopiedIn(s)
	return func(h *tar.Header) bool {
		named := slices.ContainsFunc(c.Paths, func(p string) bool { return Within(h.Name, p) || h.Typeflag == tar.TypeDir && Within(p, h.Name) })
		return !isExcluded(h.Name) && !copied[h.Name] && (named || c.Paths == nil && !isSession(h.Name))
	}
}

// Files checks all of the set, and returns the files that the choice has for a container of that spec.
func (k *Keeper) Files(c Choice, s spec.Spec) (files []string, err error) {
	takes := c.takes(s)
	err = k.read(c.Agent, c.Set, func(h *tar.Header, _ io.Reader) error {
		if takes(h) && h.Typeflag != tar.TypeDir {
			files = append(files, h.Name)
		}
		return nil
	})
	return files, err
}

// PutBack writes the files into a container that has never run. The engine would write through its mounts, to data that is
// in use and has not been saved. So nothing goes into a mount, or takes the place of a folder that leads to one.
// It returns the files that it has left out for that reason.
func (k *Keeper) PutBack(ctx context.Context, c Choice, container string, s spec.Spec) (hidden []string, err error) {
	mounts, err := k.engine.MountPoints(ctx, container)
	if err != nil {
		return nil, err
	}
	takes, taken := c.takes(s), map[string]bool{"/": true}
	from, into := io.Pipe()
	var writing errgroup.Group
	writing.Go(func() error {
		archive := tar.NewWriter(into)
		err := k.read(c.Agent, c.Set, func(h *tar.Header, content io.Reader) error {
			isFolder := h.Typeflag == tar.TypeDir
			if !takes(h) {
				return nil
			}
			if !taken[path.Dir(h.Name)] || slices.ContainsFunc(mounts, func(m string) bool { return Within(h.Name, m) || !isFolder && Within(m, h.Name) }) {
				if !isFolder {
					hidden = append(hidden, h.Name)
				}
				return nil
			}
			taken[h.Name] = true
			if err := archive.WriteHeader(renamed(h, h.Name[1:])); err != nil {
				return err
			}
			_, err := io.Copy(archive, content)
			return err
		})
		if err == nil {
			err = archive.Close()
		}
		_ = into.CloseWithError(err) // it never fails
		return err
	})
	err = k.engine.Unpack(ctx, container, from)
	_ = from.Close() // it never fails
	if own := writing.Wait(); !errors.Is(own, io.ErrClosedPipe) {
		err = cmp.Or(own, err)
	}
	return hidden, err
}
