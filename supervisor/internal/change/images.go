package change

import (
	"context"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

const pullDeadline = time.Hour

// ImageOptions say when an image is pulled.
type ImageOptions struct {
	Refresh bool // also if it is here already
	DryRun  bool // never: a missing image has no ID
}

// Images gets each image once for an operation, so that all its agents move to the same one.
type Images struct {
	ImageOptions
	engine Engine
	roster *roster.Roster
	op     *ops.Op           // nil for a scheduled upgrade's look ahead
	had    map[string]string // by agent: the image that it ran before any tag was read

	mu     sync.Mutex
	got    map[string]gotImage
	absent map[string]bool
}

type gotImage struct {
	id  string
	err error
}

// NewImages returns an empty set of images for an operation on those agents.
func (p *Path) NewImages(op *ops.Op, options ImageOptions, agents ...roster.Entry) *Images {
	s := &Images{
		ImageOptions: options, engine: p.engine, roster: p.roster, op: op,
		had: map[string]string{}, got: map[string]gotImage{}, absent: map[string]bool{},
	}
	for _, e := range agents {
		if e.Agent != nil && e.Good != nil {
			s.had[e.Spec.Name] = e.Good.Image
		}
	}
	return s
}

// outdatedFor reports whether the agent has changed its image since the set was begun. It may then run a newer one
// than the set has, and its tag must be read again.
func (s *Images) outdatedFor(e roster.Entry) bool {
	return e.Agent != nil && e.Good != nil && e.Good.Image != s.had[e.Spec.Name]
}

// Current returns the revision that an agent's stored spec names now.
func (s *Images) Current(ctx context.Context, e roster.Entry) (roster.Revision, error) {
	if e.Good != nil && e.Good.Hash == e.Hash && !s.Refresh {
		// A tag that was removed has not moved: the agent keeps the image that it has.
		id, err := s.local(ctx, e.Spec.Image)
		if err != nil || id == "" {
			return *e.Good, err
		}
	}
	target, err := s.revision(ctx, e.Spec, false)
	target.Hash = e.Hash // as it was stored, and as its container is labelled
	return target, err
}

func (s *Images) local(ctx context.Context, ref string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if got, ok := s.got[ref]; ok {
		return got.id, nil
	}
	if s.absent[ref] {
		return "", nil
	}
	image, err := s.roster.Resolve(ctx, ref)
	s.absent[ref] = err == nil && image.ID == ""
	if image.ID != "" {
		s.got[ref] = gotImage{id: image.ID}
	}
	return image.ID, err
}

// revision returns a spec with its image, which it pulls if it must. An apply honours `pull_policy: always`.
func (s *Images) revision(ctx context.Context, sp spec.Spec, apply bool) (roster.Revision, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	got, ok := s.got[sp.Image]
	if !ok {
		got.id, got.err = s.get(ctx, sp, s.Refresh || apply && sp.PullPolicy == "always")
		s.got[sp.Image] = got
	}
	return roster.Revision{Spec: sp, Key: roster.Key{Image: got.id, Hash: sp.Hash()}}, got.err
}

func (s *Images) get(ctx context.Context, sp spec.Spec, refresh bool) (string, error) {
	image, err := s.roster.Resolve(ctx, sp.Image)
	never := sp.PullPolicy == "never"
	switch {
	case err != nil || s.DryRun || image.ID != "" && (!refresh || never):
	case image.ID != "" && !image.FromRemote:
		if s.op != nil {
			s.op.Note("%s was not pulled, since it was built or loaded here; if you publish it under that name, `docker pull` it once", sp.Image)
		}
	case never:
		err = api.Errorf(api.PullFailed, "the image %s is not on this host, and its service is never pulled; build or load it, then try again", sp.Image)
	default:
		if err = s.pull(ctx, sp); err == nil {
			image, err = s.roster.Resolve(ctx, sp.Image)
		}
		if err == nil && image.ID == "" {
			err = api.Errorf(api.PullFailed, "the pull of %s ended without an image; try `docker pull %[1]s`", sp.Image)
		}
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return image.ID, err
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
