package engine

import (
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
	local    bool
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
		found := manifest{digest: m.ID, local: m.Available}
		if m.ImageData != nil {
			found.platform = m.ImageData.Platform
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
	manifests := manifestsOf(found.Manifests)
	if len(manifests) == 0 || len(manifests) == 1 && manifests[0].local {
		only := manifest{digest: found.ID, local: true}
		if len(manifests) == 1 {
			only.digest = manifests[0].digest
		}
		only.platform = ocispec.Platform{OS: found.Os, Architecture: found.Architecture, Variant: found.Variant}
		if asked := platformOf(platform); asked != nil && found.Variant == "" { // the engine takes it for any variant
			only.platform.Variant = asked.Variant
		}
		// Without manifests, the containerd store describes one platform of possibly several.
		unknown := len(manifests) == 0 && found.Descriptor != nil
		return only.digest, unknown || choose([]manifest{only}, platform, host) != ""
	}
	if digest := choose(manifests, platform, host); digest != "" {
		return digest, true
	}
	return found.ID, false
}

// choose returns the digest of the local manifest that a container would run, or nothing if it must be pulled.
// With no platform asked for, an image that does not exist for the host's runs as it is, under emulation.
func choose(manifests []manifest, platform string, host ocispec.Platform) string {
	wanted := host
	if asked := platformOf(platform); asked != nil {
		wanted = *asked
	}
	suits := platforms.Only(wanted)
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
