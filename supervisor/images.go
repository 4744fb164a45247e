package supervisor

import (
	"context"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	pullDeadline = time.Hour
	sweepPause   = time.Second      // between sweeps, so that a run's many changes cost one
	sweepRetry   = 10 * time.Minute // for an image that someone else's container still needs
)

// imageSet gets each image once for an operation, so that all its agents move to the same one.
type imageSet struct {
	*core
	op      *ops.Op // nil for a scheduled upgrade's look ahead
	refresh bool    // pull images that are here already
	dry     bool    // pull nothing: a missing image has no ID

	mu     sync.Mutex
	got    map[string]gotImage
	absent map[string]bool
}

type gotImage struct {
	id  string
	err error
}

func newImageSet(c *core, op *ops.Op, refresh bool) *imageSet {
	return &imageSet{core: c, op: op, refresh: refresh, got: map[string]gotImage{}, absent: map[string]bool{}}
}

// current returns the revision that an agent's stored spec names now.
func (s *imageSet) current(ctx context.Context, e roster.Entry) (roster.Revision, error) {
	if e.Good != nil && e.Good.Hash == e.Hash && !s.refresh {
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

func (s *imageSet) local(ctx context.Context, ref string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if got, ok := s.got[ref]; ok {
		return got.id, nil
	}
	if s.absent[ref] {
		return "", nil
	}
	image, err := s.roster.Resolve(ctx, ref)
	if s.absent[ref] = err == nil && image.ID == ""; image.ID != "" {
		s.got[ref] = gotImage{id: image.ID}
	}
	return image.ID, err
}

// revision returns a spec with its image, which it pulls if it must. An apply honours `pull_policy: always`.
func (s *imageSet) revision(ctx context.Context, sp spec.Spec, apply bool) (roster.Revision, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	got, ok := s.got[sp.Image]
	if !ok {
		got.id, got.err = s.get(ctx, sp, s.refresh || apply && sp.PullPolicy == "always")
		s.got[sp.Image] = got
	}
	return roster.Revision{Spec: sp, Key: roster.Key{Image: got.id, Hash: sp.Hash()}}, got.err
}

func (s *imageSet) get(ctx context.Context, sp spec.Spec, refresh bool) (string, error) {
	image, err := s.roster.Resolve(ctx, sp.Image)
	never := sp.PullPolicy == "never"
	switch {
	case err != nil || s.dry || image.ID != "" && (!refresh || never):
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

func (s *imageSet) pull(ctx context.Context, sp spec.Spec) error {
	ctx, cancel := context.WithTimeout(ctx, pullDeadline)
	defer cancel()
	if s.op == nil {
		return s.engine.Pull(ctx, sp, nil, nil)
	}
	defer s.op.Say("")
	s.op.Say("pulling " + sp.Image)
	return s.engine.Pull(ctx, sp, s.op.Logins, func(progress string) { s.op.Say("pulling " + sp.Image + ": " + progress) })
}

// sweepImages removes images once no agent runs them or keeps them for rollback.
func (c *core) sweepImages(ctx context.Context) {
	tried := map[string]time.Time{}
	for {
		changed := c.roster.Changed()
		for tag, at := range tried {
			if time.Since(at) > sweepRetry {
				delete(tried, tag)
			}
		}
		for _, tag := range c.roster.Unneeded() {
			if _, lately := tried[tag]; lately || !c.roster.Status().OK {
				continue
			}
			if gone, err := c.roster.Forget(ctx, tag); !gone {
				tried[tag] = time.Now()
				c.log.Debug().Err(err).Str("image", tag).Msg("an old image stays for now")
			}
		}
		select {
		case <-changed:
		case <-time.After(sweepRetry):
		case <-ctx.Done():
		}
		if sleep(ctx, sweepPause) != nil {
			return
		}
	}
}
