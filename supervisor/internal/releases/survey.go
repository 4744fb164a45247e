package releases

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/registry"
)

const (
	maxAged   = 30 // of an agent's newest releases, how many are looked at for one that it can take
	maxLadder = 96 // of the newest versions, how many are looked at for the stable one
	atOnce    = 8  // requests to one repository
)

// survey is the asking of one question. It leaves out of the answer whatever could not be pulled or is not meant for use.
type survey struct {
	question
	*answer
	repository Repository
	platform   string
	digests    map[string]string // by tag; empty for one that is listed but is not there
}

func (s survey) findReleases(ctx context.Context, present string) (err error) {
	var tags []string
	if registry.IsVersion(present) {
		if tags, err = s.repository.Tags(ctx); err != nil {
			return err
		}
	}
	if s.newer = registry.Newer(present, tags, registry.Major); s.newer == nil {
		s.uncompared = registry.Uncompared(present, tags)
		return nil
	}
	if !s.betas {
		if err := s.dropPrereleases(ctx, present, tags); err != nil {
			return err
		}
	}
	said := map[string]bool{}
	for range maxAged { // each release that is dropped makes room for another
		if err := s.resolve(ctx, s.tagsToResolve()); err != nil {
			return err
		}
		tag, why, err := s.findUnfit(ctx)
		if tag == "" || err != nil {
			return err
		}
		s.newer = slices.DeleteFunc(s.newer, func(r registry.Release) bool { return r.Tag == tag })
		if !said[why] {
			s.unfit, said[why] = append(s.unfit, tag+", which "+why), true
		}
	}
	s.newer = nil
	return nil
}

// dropPrereleases leaves out the releases above the stable one. Where no tag tells which that is, all stay.
func (s survey) dropPrereleases(ctx context.Context, present string, tags []string) error {
	channels, versions := registry.StableTags(present, tags)
	if err := s.resolve(ctx, channels); err != nil {
		return err
	}
	for _, channel := range slices.DeleteFunc(channels, func(tag string) bool { return s.digests[tag] == "" }) {
		for some := range slices.Chunk(versions[:min(len(versions), maxLadder)], atOnce) {
			if err := s.resolve(ctx, some); err != nil {
				return err
			}
			stable := slices.IndexFunc(some, func(tag string) bool { return s.digests[tag] == s.digests[channel] })
			if stable < 0 {
				continue
			}
			var above []registry.Release
			if s.newer, above = registry.UpTo(some[stable], s.newer); above != nil {
				s.unfit = append(s.unfit, fmt.Sprintf("%s, which is a pre-release: the tag %s names %s; to take such releases, set `prereleases: true`",
					above[0].Tag, channel, some[stable]))
			}
			return nil
		}
	}
	return nil
}

// tagsToResolve returns the newest release of each step and, for min_age, those that the agent may follow.
func (s survey) tagsToResolve() (tags []string) {
	for _, step := range steps {
		if tag := registry.Newest(s.newer, step); tag != "" {
			tags = append(tags, tag)
		}
	}
	if followed := within(s.newer, s.follows); s.minAge > 0 {
		for _, release := range followed[:min(len(followed), maxAged)] {
			tags = append(tags, release.Tag)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tags)))
}

// resolve finds the digests of those tags that have not been asked for yet.
func (s survey) resolve(ctx context.Context, tags []string) error {
	tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		_, asked := s.digests[tag]
		return asked
	})
	digests := make([]string, len(tags))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, tag := range tags {
		group.Go(func() (err error) {
			if digests[i], err = s.repository.Digest(ctx, tag); registry.NotFound.Explains(err) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	for i, tag := range tags {
		s.digests[tag] = digests[i]
	}
	return err
}

// findUnfit returns a release whose pull would fail. Its platforms cost a read, so only the one that is followed is asked for them.
func (s survey) findUnfit(ctx context.Context) (tag, why string, err error) {
	for _, tag := range s.tagsToResolve() {
		if s.digests[tag] == "" {
			return tag, "has left the registry", nil
		}
	}
	if followed := within(s.newer, s.follows); len(followed) > 0 {
		if _, err = s.repository.Compare(ctx, followed[0].Tag, s.platform, registry.Local{}); registry.NoPlatform.Explains(err) {
			return followed[0].Tag, "is not published for " + s.platform, nil
		}
	}
	return "", "", err
}

// findLostDigests asks after the earlier digests that min_age would choose. Some registries drop one once its tag has moved.
func (s survey) findLostDigests(ctx context.Context, present string, known seen) error {
	s.lost = map[string]bool{}
	tags := []string{present}
	for _, release := range within(s.newer, s.follows) {
		tags = append(tags, release.Tag)
	}
	for _, tag := range tags {
		before := len(s.lost)
		for _, old := range slices.Backward(known[tag].Digests) {
			if time.Since(old.Since) < s.minAge && !s.runs(old) {
				continue
			}
			if s.runs(old) || old.Digest == s.digests[tag] {
				break
			}
			if _, err := s.repository.Digest(ctx, old.Digest); err == nil {
				break
			} else if !registry.NotFound.Explains(err) {
				return err
			}
			s.lost[old.Digest] = true
		}
		if len(s.lost) > before {
			s.unfit = append(s.unfit, "an earlier image of "+tag+", which is old enough but has left the registry")
		}
	}
	return nil
}
