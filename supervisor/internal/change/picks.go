package change

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// UsePicks has the set give those agents their picked images, in place of what their tags name.
func (s *Images) UsePicks(picks map[string]plan.Pick) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.picks = picks
}

func (s *Images) pickFor(e roster.Entry) (plan.Pick, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pick, made := s.picks[e.Spec.Name]
	return pick, made && pick.From == e.Spec.Image
}

// picked returns the revision that a pick amounts to, and pulls its image if it must.
func (s *Images) picked(ctx context.Context, e roster.Entry, pick plan.Pick) (roster.Revision, error) {
	switch {
	case pick.Problem != "":
		return roster.Revision{}, api.Errorf(api.PullFailed, "the releases of %s are not known: %s", pick.From, pick.Problem)
	case pick.Image == "" && e.Good != nil && roster.TagOf(e.Good.Spec) == roster.TagOf(e.Spec):
		stays := *e.Good
		stays.Spec, stays.Hash = e.Spec, e.Hash
		return stays, nil
	}
	next, hash := e.Spec, e.Hash
	if pick.Image != "" && pick.Image != pick.From {
		next = e.Spec.Following(pick.Image)
		hash = next.Hash()
	}
	if pick.Digest == "" {
		image, err := s.image(ctx, next, s.Refresh && pick.Image != "")
		return revision(e, next, hash, image), err
	}
	pinned := next
	repository, _, _ := registry.Split(next.Image)
	pinned.Image = repository + "@" + pick.Digest
	image, err := s.image(ctx, pinned, false)
	if err == nil && !s.DryRun {
		err = s.moveTag(ctx, e, next, image.ID)
	}
	return revision(e, next, hash, image), err
}

// moveTag points the local tag at an image that was pulled by digest. Otherwise a restart would go back to the older
// image. It leaves the tag alone if someone else has already moved it.
func (s *Images) moveTag(ctx context.Context, e roster.Entry, next spec.Spec, id string) error {
	now, err := s.roster.Resolve(ctx, roster.TagOf(next))
	if err != nil || now.ID == id || now.ID != "" && e.Good != nil && now.ID != e.Good.Image && !e.RejectsImage(now.ID) {
		return err
	}
	_, err = s.roster.MoveTag(ctx, next, now.ID, func() error { return s.engine.Tag(ctx, id, next.Image) })
	return err
}
