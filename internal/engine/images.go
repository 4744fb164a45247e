package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
)

// Image describes a local image, whatever its platform.
func (d *Docker) Image(ctx context.Context, ref string) (Image, error) {
	found, _, err := d.image(ctx, ref, "")
	return found, err
}

// ImageFor describes a local image for a spec's platform, which is empty for the engine's own.
// An image that is here only for another platform is ErrNotFound, so that it gets pulled.
func (d *Docker) ImageFor(ctx context.Context, ref, platform string) (Image, error) {
	found, fits, err := d.image(ctx, ref, platform)
	if err == nil && !fits {
		return Image{}, &failure{ErrNotFound, "the image " + ref + " is here only for another platform"}
	}
	return found, err
}

func (d *Docker) image(ctx context.Context, ref, platform string) (described Image, fits bool, err error) {
	s, err := d.current(ctx)
	if err != nil {
		return Image{}, false, err
	}
	described, err = ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (Image, error) {
		found, err := cli.ImageInspect(ctx, ref, client.ImageInspectWithManifests(tellsManifests(cli)))
		if err != nil {
			return Image{}, err
		}
		// A digest from another repository only shows that someone gave a pulled image a name of their own.
		remote := slices.ContainsFunc(found.RepoDigests, func(digest string) bool { return isID(ref) || repositoryOf(digest) == repositoryOf(ref) })
		// The containerd image store gives every name a digest, and says where an image came from only from API 1.53.
		unsure := remote && found.Descriptor != nil && versions.LessThan(s.offered, "1.53")
		if remote && found.Descriptor != nil && !unsure {
			remote, err = d.pulledAs(ctx, ref)
		}
		local := Image{ID: found.ID, FromRemote: remote, Unsure: unsure, Digests: found.RepoDigests}
		if found.Config != nil {
			local.Labels, local.Env = found.Config.Labels, found.Config.Env
		}
		local.Content, fits = inspectedContent(found, platform, s.platform)
		return local, err
	})
	return described, fits, err
}

func isID(ref string) bool { return strings.HasPrefix(ref, "sha256:") }

// Pinned returns the reference by which Pull can fetch this very image again from ref's repository.
// It is empty if the image did not come from there.
func (i Image) Pinned(ref string) string {
	at := slices.IndexFunc(i.Digests, func(digest string) bool { return repositoryOf(digest) == repositoryOf(ref) })
	if at < 0 || !i.FromRemote {
		return ""
	}
	return i.Digests[at]
}

// pulledAs asks the containerd image store where an image was pulled from, in an API that is newer than the client's own.
func (d *Docker) pulledAs(ctx context.Context, ref string) (bool, error) {
	s, err := d.current(ctx)
	if err != nil {
		return false, err
	}
	cli, err := s.at.client(client.WithVersion(s.offered))
	if err != nil {
		return false, err
	}
	defer cli.Close() //nolint:errcheck // it never fails
	var raw bytes.Buffer
	if _, err := cli.ImageInspect(ctx, ref, client.ImageInspectWithRawResponse(&raw)); err != nil {
		return false, err
	}
	type origin struct{ Repository string }
	var found struct{ Identity struct{ Pull []origin } }
	err = json.Unmarshal(raw.Bytes(), &found)
	_, path, _ := strings.Cut(repositoryOf(ref), "/") // the record leaves out the registry's port
	return slices.ContainsFunc(found.Identity.Pull, func(o origin) bool { return isID(ref) || strings.HasSuffix(o.Repository, "/"+path) }), err
}

// Images resolves refs, in any spelling, and lists the tags of keepRepo, all in one call.
func (d *Docker) Images(ctx context.Context, refs []string, keepRepo string) (Images, error) {
	s, err := d.current(ctx)
	if err != nil {
		return Images{}, err
	}
	all, err := ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) ([]image.Summary, error) {
		return cli.ImageList(ctx, image.ListOptions{Manifests: tellsManifests(cli)})
	})
	if err != nil {
		return Images{}, err
	}
	images := Images{IDs: map[string]string{}, Kept: map[string]string{}}
	manifests := map[string][]manifest{}
	images.Content = func(id, platform string) string { return cmp.Or(choose(manifests[id], platform, s.platform), id) }
	byName := map[string]string{}
	for _, found := range all {
		manifests[found.ID] = manifestsOf(found.Manifests)
		for _, name := range slices.Concat(found.RepoTags, found.RepoDigests) {
			byName[name] = found.ID
		}
		for _, tag := range found.RepoTags {
			repository := tag[:max(strings.LastIndex(tag, ":"), 0)]
			byName[repository+"@"+found.ID] = found.ID // the containerd store lists the digest under one name only
			if repository == keepRepo {
				images.Kept[tag] = found.ID
			}
		}
	}
	for _, ref := range refs {
		if id, ok := byName[NormalRef(ref)]; ok {
			images.IDs[ref] = id
		} else if prefix := "sha256:" + strings.TrimPrefix(ref, "sha256:"); len(ref) >= shortID {
			if i := slices.IndexFunc(all, func(s image.Summary) bool { return strings.HasPrefix(s.ID, prefix) }); i >= 0 {
				images.IDs[ref] = all[i].ID
			}
		}
	}
	return images, nil
}

// shortID is the length of an ID as the docker command prints it.
const shortID = 12

// NormalRef spells a reference as `docker images` does: no default registry, and a tag or else a digest.
// What is no name, such as an ID, comes back as it is.
func NormalRef(ref string) string {
	named, err := reference.ParseDockerRef(ref)
	if err != nil || strings.HasPrefix(ref, "sha256:") {
		return ref
	}
	return reference.FamiliarString(named)
}

func repositoryOf(ref string) string {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return ""
	}
	return named.Name()
}

// Tag gives an image another name.
func (d *Docker) Tag(ctx context.Context, imageID, ref string) error {
	return tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		return cli.ImageTag(ctx, imageID, ref)
	})
}

// Forget drops a tag, and reports whether the image went with it. An image with another tag stays.
// The tag stays if a container was made from it, or if it is the last of an image in use, so that it can be forgotten later.
func (d *Docker) Forget(ctx context.Context, ref string) (removed bool, err error) {
	removed, err = ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (bool, error) {
		found, err := cli.ImageInspect(ctx, ref)
		if err != nil {
			return false, err
		}
		users, err := cli.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("ancestor", found.ID))})
		last := len(found.RepoTags) <= 1
		if err != nil || slices.ContainsFunc(users, func(c container.Summary) bool { return last || NormalRef(c.Image) == NormalRef(ref) }) {
			return false, err
		}
		names := []string{ref}
		if last { // the digest of a pulled image outlives its tag, and would keep the image for ever
			foreign := slices.DeleteFunc(found.RepoDigests, func(digest string) bool { return repositoryOf(digest) == repositoryOf(ref) })
			names = append(foreign, ref) // the tag goes last: it is what finds the image again after a crash
		}
		deleted := false
		for _, name := range names {
			steps, err := cli.ImageRemove(ctx, name, image.RemoveOptions{PruneChildren: true})
			if err != nil && !cerrdefs.IsNotFound(err) {
				return false, err
			}
			deleted = deleted || slices.ContainsFunc(steps, func(step image.DeleteResponse) bool { return step.Deleted != "" })
		}
		return deleted, nil
	})
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrConflict) {
		return false, nil
	}
	return removed, err
}
