package change

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

const pullDeadline = time.Hour

// ImageOptions say when an image is pulled.
type ImageOptions struct {
	Refresh bool // also if it is here already
	DryRun  bool // never: a missing image has no ID

	Upgrades   bool // the request is for whatever is newer
	Unattended bool // no person has made it
}

// Images gets each image once for an operation, so that all its agents move to the same one.
type Images struct {
	ImageOptions
	engine  Engine
	confirm func(context.Context, string, api.Credentials) error
	roster  *roster.Roster
	op      *ops.Op           // nil for a scheduled upgrade's look ahead
	had     map[string]string // by agent: the image that it ran before any tag was read

	mu       sync.Mutex
	picks    map[string]plan.Pick // by agent
	got      map[roster.Tag]gotImage
	absent   map[roster.Tag]bool
	tooYoung map[string]bool   // the agents of which that has been said
	heldBack map[string]string // by agent: why it is kept from a new major version
}

type gotImage struct {
	image engine.Image
	err   error
}

// NewImages returns an empty set of images for an operation on those agents.
func (p *Path) NewImages(op *ops.Op, options ImageOptions, agents ...roster.Entry) *Images {
	s := &Images{
		ImageOptions: options, engine: p.Engine, confirm: p.Confirm, roster: p.Roster, op: op,
		had: map[string]string{}, got: map[roster.Tag]gotImage{}, absent: map[roster.Tag]bool{}, tooYoung: map[string]bool{},
		heldBack: map[string]string{},
	}
	for _, e := range agents {
		if e.Agent != nil && e.Good != nil {
			s.had[e.Spec.Name] = e.Good.Image
		}
	}
	return s
}

// outdatedFor reports whether the agent has changed its image since the set was made. It may then run a newer image
// than the set has, so its tag must be read again.
func (s *Images) outdatedFor(e roster.Entry) bool {
	return e.Agent != nil && e.Good != nil && e.Good.Image != s.had[e.Spec.Name]
}

// Current returns the revision that an agent's stored spec names now, or the one that was picked for it.
func (s *Images) Current(ctx context.Context, e roster.Entry) (roster.Revision, error) {
	if pick, made := s.pickFor(e); made {
		target, err := s.picked(ctx, e, pick)
		return s.withinMajor(ctx, e, target), err
	}
	if e.Good != nil && e.Good.Hash == e.Hash && !s.Refresh {
		// A tag that was removed has not moved: the agent keeps the image that it has.
		here, err := s.isHere(ctx, roster.TagOf(e.Spec))
		if err != nil || !here {
			return *e.Good, err
		}
	}
	image, err := s.image(ctx, e.Spec, s.Refresh)
	return s.withinMajor(ctx, e, s.aged(revision(e, e.Spec, e.Hash, image))), err // the hash as it was stored, and as its container is labelled
}

// forApply returns the revision that a new spec names. Its image is pulled again if any of the specs that are
// applied with it has that image with `pull_policy: always`.
func (s *Images) forApply(ctx context.Context, e roster.Entry, next spec.Spec, others []spec.Spec) (roster.Revision, error) {
	puller := next
	if i := slices.IndexFunc(others, func(o spec.Spec) bool { return o.PullPolicy == "always" && roster.TagOf(o) == roster.TagOf(next) }); i >= 0 {
		puller = others[i]
	}
	image, err := s.image(ctx, puller, s.Refresh || puller.PullPolicy == "always")
	return s.withinMajor(ctx, e, s.aged(revision(e, next, next.Hash(), image))), err
}

// revision pairs a spec with an image. If the tag was rebuilt only for another platform, the agent keeps its image.
func revision(e roster.Entry, s spec.Spec, hash string, image engine.Image) roster.Revision {
	r := roster.Revision{Spec: s, Key: roster.Key{Image: image.ID, Hash: hash}}.Described(image)
	if c := e.Named; c != nil && image.Content != "" && c.Content == image.Content && c.ImageID != image.ID && c.Labels[roster.LabelSpec] == hash {
		r.Image, r.Digest = c.ImageID, ""
	}
	return r
}

func (s *Images) isHere(ctx context.Context, tag roster.Tag) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if got, ok := s.got[tag]; ok {
		return got.image.ID != "", nil
	}
	if s.absent[tag] {
		return false, nil
	}
	image, err := s.roster.Resolve(ctx, tag)
	s.absent[tag] = err == nil && image.ID == ""
	if image.ID != "" {
		s.got[tag] = gotImage{image: image}
	}
	return image.ID != "", err
}

// image returns a spec's image, which it pulls if it must.
func (s *Images) image(ctx context.Context, sp spec.Spec, refresh bool) (engine.Image, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	got, ok := s.got[roster.TagOf(sp)]
	if !ok {
		got.image, got.err = s.get(ctx, sp, refresh)
		if ctx.Err() == nil { // a cancellation concerns one agent, so it is not kept for the others
			s.got[roster.TagOf(sp)] = got
		}
	}
	return got.image, got.err
}

func (s *Images) get(ctx context.Context, sp spec.Spec, refresh bool) (engine.Image, error) {
	if sp.IsGateway() && !s.DryRun {
		if err := s.engine.ProvideGatewayImage(ctx, sp.Image); err != nil {
			return engine.Image{}, err
		}
	}
	image, err := s.roster.Resolve(ctx, roster.TagOf(sp))
	never := sp.PullPolicy == "never"
	switch {
	case err != nil || s.DryRun || image.ID != "" && (!refresh || never):
	case image.ID != "" && s.madeHere(ctx, sp, image):
		if s.op != nil {
			s.op.Note("%s was not pulled, since it was built or loaded here; if you publish it under that name, `docker pull` it once", sp.Image)
		}
	case never:
		err = api.Errorf(api.PullFailed, "the image %s is not on this host, and its service is never pulled; build or load it, then try again", sp.Image).
			Because("it is not on this host, and its service is never pulled")
	default:
		image, err = s.roster.MoveTag(ctx, sp, image.ID, func() error { return s.pull(ctx, sp) })
		if err == nil && image.ID == "" {
			err = api.Errorf(api.PullFailed, "the pull of %s ended without an image; try `docker pull %[1]s`", sp.Image)
		}
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return image, err
}

// madeHere reports whether an image was built or loaded here. Where the engine cannot tell, it was if the registry lacks it.
func (s *Images) madeHere(ctx context.Context, sp spec.Spec, image engine.Image) bool {
	if !image.Unsure || s.roster.Pulled(sp, image.ID) {
		return !image.FromRemote
	}
	var logins api.Credentials
	if s.op != nil {
		logins = s.op.Logins
	}
	return registry.NotFound.Explains(s.confirm(ctx, image.Pinned(sp.Image), logins))
}

func (s *Images) pull(ctx context.Context, sp spec.Spec) error {
	ctx, cancel := context.WithTimeout(ctx, pullDeadline)
	defer cancel()
	if s.op == nil {
		return s.engine.Pull(ctx, sp, nil, nil)
	}
	defer s.op.Say("")
	s.op.Say("pulling " + sp.Image)
	return s.engine.Pull(ctx, sp, s.op.Logins, func(progress string) { s.op.Say("pulling " + sp.Image + ": " + progress) })
}
