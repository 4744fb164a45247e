package registry

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	manifestTypes = string(types.OCIImageIndex + "," + types.DockerManifestList + "," + types.OCIManifestSchema1 + "," + types.DockerManifestSchema2)
	maxRemembered = 512 // manifests
)

// Local is what the engine knows of an image: the fields of the same names in engine.Image.
type Local struct {
	Content string   // the digest of its configuration, or on the containerd image store that of its manifest
	Digests []string // "repository@sha256:…"
}

func (l Local) pulledAs(digest string) bool {
	return slices.ContainsFunc(l.Digests, func(pinned string) bool { return strings.HasSuffix(pinned, "@"+digest) })
}

// Target is what a tag names now.
type Target struct {
	Digest string // of all its platforms together; a pull by this digest brings the image that was seen
	Moved  bool   // for this platform it is not the local image
	// Manifest is the digest of this platform's part, and is set if Moved. Count a release's age by it,
	// because it stays the same when only another platform is rebuilt.
	Manifest string
}

// Digest returns the digest that a tag names now. It asks by HEAD, which does not count as a pull.
// Given a digest, it tells whether the registry still has that.
func (r *Repository) Digest(ctx context.Context, tag string) (string, error) {
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	digest, err := r.head(bounded, tag)
	return digest, r.explain(ctx, r.shown+":"+tag, err)
}

// Compare tells whether a tag has moved away from a local image, for a platform such as linux/arm64.
// It reads manifests only if the tag's digest is not among the image's, and remembers those that it has read,
// because Docker Hub counts each read as a pull. With an empty Local it describes a release that is not here yet.
func (r *Repository) Compare(ctx context.Context, tag, platform string, local Local) (Target, error) {
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	target, err := r.compare(bounded, tag, platform, local)
	return target, r.explain(ctx, r.shown+":"+tag, err)
}

func (r *Repository) compare(ctx context.Context, tag, platform string, local Local) (Target, error) {
	wanted, err := platforms.Parse(platform)
	if err != nil {
		return Target{}, &Error{Cause: NoPlatform, message: fmt.Sprintf("%q is not a platform such as linux/arm64", platform)}
	}
	digest, err := r.head(ctx, tag)
	if err != nil || local.pulledAs(digest) {
		return Target{Digest: digest}, err
	}
	part, err := r.partFor(ctx, digest, wanted)
	if err != nil {
		return Target{}, err
	}
	if part == "" {
		return Target{}, &Error{Cause: NoPlatform, message: fmt.Sprintf("%s:%s is not published for %s", r.shown, tag, platform)}
	}
	same, err := r.isLocal(ctx, part, wanted, local)
	if err != nil {
		return Target{}, err
	}
	if same {
		return Target{Digest: digest}, nil
	}
	return Target{Digest: digest, Moved: true, Manifest: part}, nil
}

// isLocal reports whether one platform's manifest describes the local image.
func (r *Repository) isLocal(ctx context.Context, part string, platform ocispec.Platform, local Local) (bool, error) {
	switch {
	case part == local.Content, local.pulledAs(part):
		return true, nil
	case local.Content == "":
		return false, nil
	case local.pulledAs(local.Content): // before API 1.48, the containerd store names only the list that was pulled
		before, err := r.partFor(ctx, local.Content, platform)
		if statusOf(err) == http.StatusNotFound { // the registry has dropped it, and only a pull can tell
			return false, nil
		}
		return before == part, err
	}
	m, err := r.manifest(ctx, part)
	return m.Config.Digest == local.Content, err
}

func (r *Repository) head(ctx context.Context, tag string) (string, error) {
	if _, err := v1.NewHash(tag); err != nil && !isTag(tag) {
		return "", &Error{Cause: NotFound, message: fmt.Sprintf("%q is not a tag", tag)}
	}
	reply, _, err := r.send(ctx, http.MethodHead, r.address("manifests/"+tag), manifestTypes)
	if err != nil {
		return "", err
	}
	if digest, err := v1.NewHash(reply.Header.Get("Docker-Content-Digest")); err == nil {
		return digest.String(), nil
	}
	_, body, err := r.send(ctx, http.MethodGet, r.address("manifests/"+tag), manifestTypes) // a registry may leave the header out
	if err == nil {
		_, err = parseManifest(body)
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(body)), err
}

// manifest is the little that is needed of an image's manifest, or of a list of them.
type manifest struct {
	Config    struct{ Digest string }
	Manifests []struct {
		Digest   v1.Hash
		Platform ocispec.Platform
	}
}

func parseManifest(body []byte) (m manifest, err error) {
	if json.Unmarshal(body, &m) != nil || m.Config.Digest == "" && len(m.Manifests) == 0 {
		return manifest{}, errors.New("its answer is not the manifest of an image")
	}
	return m, nil
}

// partFor returns the digest of the manifest that a pull for the platform would choose, or "" if there is none.
func (r *Repository) partFor(ctx context.Context, digest string, platform ocispec.Platform) (part string, err error) {
	m, err := r.manifest(ctx, digest)
	if err != nil {
		return "", err
	}
	if m.Config.Digest != "" { // an image of one platform, which a pull takes as it is
		return digest, nil
	}
	suits := platforms.Only(platform)
	var best ocispec.Platform
	for _, entry := range m.Manifests {
		if suits.Match(entry.Platform) && (part == "" || suits.Less(entry.Platform, best)) {
			part, best = entry.Digest.String(), entry.Platform
		}
	}
	return part, nil
}

// manifest reads by digest, so what it remembers is never out of date.
func (r *Repository) manifest(ctx context.Context, digest string) (manifest, error) {
	c, key := r.client, r.name.Name()+"@"+digest
	c.mu.Lock()
	m, known := c.manifests[key]
	c.mu.Unlock()
	if known {
		return m, nil
	}
	_, body, err := r.send(ctx, http.MethodGet, r.address("manifests/"+digest), manifestTypes)
	if err != nil {
		return manifest{}, err
	}
	if m, err = parseManifest(body); err != nil {
		return manifest{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.manifests) >= maxRemembered {
		clear(c.manifests)
	}
	c.manifests[key] = m
	return m, nil
}
