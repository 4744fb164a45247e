package releases

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/registry"
)

const sourceLabel = "org.opencontainers.image.source"

// ask fills in an answer, and records the digests that it sees.
func (f *Finder) ask(ctx context.Context, q question, logins api.Credentials, a *answer) error {
	name, tag, hasTag := registry.Split(q.tag.Ref)
	if !hasTag {
		a.skipped = "its image is named by a digest"
		return nil
	}
	info, err := f.Engine.Ping(ctx)
	if err != nil {
		return err
	}
	local, err := f.Engine.ImageFor(ctx, cmp.Or(q.image, q.tag.Ref), q.tag.Platform)
	switch {
	case errors.Is(err, engine.ErrNotFound):
	case err != nil:
		return err
	case local.Pinned(q.tag.Ref) == "" && q.pulled == "":
		a.skipped = "its image was built or loaded here"
		return nil
	}
	if q.pulled != "" {
		local.Digests = append(slices.Clip(local.Digests), q.pulled)
	}
	if link, err := url.Parse(local.Labels[sourceLabel]); err == nil && (link.Scheme == "https" || link.Scheme == "http") {
		a.source = link.String()
	}
	a.local = local.Digests
	platform := cmp.Or(q.tag.Platform, info.Platform)
	return f.unlessRateLimited(name, func() error {
		repository, err := f.Registry(ctx, q.tag.Ref, logins)
		if err != nil {
			return err
		}
		s := survey{question: q, answer: a, repository: repository, platform: platform, digests: map[string]string{}}
		if err := s.findReleases(ctx, tag); err != nil {
			return err
		}
		// A tag that has left the registry is no reason to hide the releases after it.
		own, err := repository.Compare(ctx, tag, platform, registry.Local{Content: local.Content, Digests: local.Digests})
		if err == nil {
			a.moved, s.digests[tag] = own.Moved, own.Digest
		} else if !registry.NotFound.Explains(err) || len(a.newer) == 0 {
			return err
		}
		if err := f.record(name, s.digests); err != nil || q.minAge == 0 {
			return err
		}
		known, err := f.seenIn(name)
		if err != nil {
			return err
		}
		return s.findLostDigests(ctx, tag, known)
	})
}

// Confirm fails unless a registry has the image that pinned names by its digest. That tells a pulled image from one that
// was built here, where the engine cannot.
func (f *Finder) Confirm(ctx context.Context, pinned string, logins api.Credentials) error {
	name, digest, _ := strings.Cut(pinned, "@")
	repository, err := f.Registry(ctx, name, logins)
	if err == nil {
		_, err = repository.Digest(ctx, digest)
	}
	return err
}

var steps = []registry.Step{registry.Patch, registry.Minor, registry.Major}

func within(releases []registry.Release, step registry.Step) []registry.Release {
	return slices.DeleteFunc(slices.Clone(releases), func(r registry.Release) bool { return slices.Index(steps, r.Step) > slices.Index(steps, step) })
}

// unlessRateLimited calls ask, unless the registry's Retry-After has not passed yet. It then repeats the registry's
// error.
func (f *Finder) unlessRateLimited(repository string, ask func() error) error {
	f.mu.Lock()
	last := f.rateLimited[repository]
	f.mu.Unlock()
	if time.Now().Before(last.until) {
		return last.err
	}
	err := ask()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.rateLimited, repository)
	if refused, ok := errors.AsType[*registry.Error](err); ok && refused.RetryAfter > 0 {
		f.rateLimited[repository] = rateLimit{time.Now().Add(min(refused.RetryAfter, time.Hour)), err}
	}
	return err
}
