package engine

import (
	"cmp"
	"context"
	"slices"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// manifest is one platform's part of an image on the containerd image store.
type manifest struct {
	digest   string
	platform ocispec.Platform
	local    bool // a container can be made of it
	whole    bool // its packed layers are here too; a pull skips those that another image has unpacked
}

// tellsManifests reports whether the engine can name the manifests of images and of containers.
func tellsManifests(cli *client.Client) bool {
	return !versions.LessThan(cli.ClientVersion(), "1.48")
}

func manifestsOf(listed []image.ManifestSummary) (manifests []manifest) {
	for _, m := range listed {
		if m.Kind != image.ManifestKindImage { // an attestation
			continue
		}
		found := manifest{digest: m.ID, local: m.Available, whole: m.Available}
		if m.ImageData != nil {
			found.platform = m.ImageData.Platform
			found.local = found.local || m.ImageData.Size.Unpacked > 0
		}
		manifests = append(manifests, found)
	}
	return manifests
}

// contentOf is a container's Summary.Content.
func contentOf(imageID string, runs *ocispec.Descriptor) string {
	if runs == nil {
		return imageID
	}
	return runs.Digest.String()
}

// inspectedContent is an image's Content for a spec's platform, and whether it is here for that platform.
func inspectedContent(found image.InspectResponse, platform string, host ocispec.Platform) (content string, fits bool) {
	if manifests := manifestsOf(found.Manifests); len(manifests) > 0 {
		digest := choose(manifests, platform, host)
		return cmp.Or(digest, found.ID), digest != ""
	}
	asked := platformOf(platform)
	if asked == nil || found.Descriptor != nil { // without manifests, the containerd store tells of one platform only
		return found.ID, true
	}
	// The older store takes an image without a variant for any variant.
	is := ocispec.Platform{OS: found.Os, Architecture: found.Architecture, Variant: cmp.Or(found.Variant, asked.Variant)}
	return found.ID, platforms.Only(*asked).Match(is)
}

// composeImage is the value that Compose 5.4 and later expect in their image label. With any other,
// `docker compose up` replaces the container. It is the image's Content, but Compose sees only whole manifests.
func (d *Docker) composeImage(ctx context.Context, b Blueprint) (string, error) {
	s, err := d.current(ctx)
	if err != nil || b.ImageID == "" || !tellsManifests(s.client) {
		return b.ImageID, err
	}
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (string, error) {
		found, err := cli.ImageInspect(ctx, b.ImageID, client.ImageInspectWithManifests(true))
		if cerrdefs.IsNotFound(err) { // the create says so, by the reference that people know
			return b.ImageID, nil
		}
		whole := slices.DeleteFunc(manifestsOf(found.Manifests), func(m manifest) bool { return !m.whole })
		if len(whole) == 1 {
			return whole[0].digest, err
		}
		return cmp.Or(choose(whole, b.Spec.Platform, s.platform), b.ImageID), err
	})
}

// choose returns the digest of the local manifest that a container would run, or nothing if it must be pulled.
// With no platform asked for, an image that does not exist for the host's runs as it is, under emulation.
func choose(manifests []manifest, platform string, host ocispec.Platform) string {
	suits := platforms.Only(host)
	if asked := platformOf(platform); asked != nil {
		suits = platforms.OnlyStrict(*asked)
	}
	var best, foreign *manifest
	published := false
	for _, m := range manifests {
		suitable := suits.Match(m.platform)
		published = published || suitable
		switch {
		case !m.local:
		case suitable && (best == nil || suits.Less(m.platform, best.platform)):
			best = &m
		case foreign == nil:
			foreign = &m
		}
	}
	switch {
	case best != nil:
		return best.digest
	case foreign != nil && platform == "" && !published:
		return foreign.digest
	}
	return ""
}
