package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/releases"
)

// FakeRegistry tells of the tags that it has published on the fake engine.
type FakeRegistry struct {
	w         *World
	mu        sync.Mutex
	Digests   map[string]string // by tag; the fake's digest of an image is its ID
	Dropped   string            // a digest that it no longer has
	Elsewhere string            // a digest that is published only for another platform
	Refuses   error
	Asked     int
}

// WithRegistry boots drover with a fake registry, and with that schedule of upgrades.
func (w *World) WithRegistry(schedule string) *FakeRegistry {
	r := &FakeRegistry{w: w, Digests: map[string]string{}}
	w.Config.UpgradeSchedule = schedule
	w.Config.UseRegistry(func(_ context.Context, ref string, _ api.Credentials) (releases.Repository, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Asked++
		if !strings.HasPrefix(ref, Image) {
			return nil, errors.New("that registry is out of service")
		}
		return r, r.Refuses
	})
	w.Crash()
	return r
}

func (r *FakeRegistry) Publish(tag string, does enginetest.Behaviour) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Digests[tag] = r.w.Fake.Publish(Image+":"+tag, does)
	return r.Digests[tag]
}

// Point makes a tag name the image of another.
func (r *FakeRegistry) Point(tag, at string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Digests[tag] = r.Digests[at]
}

func (r *FakeRegistry) Tags(context.Context) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.Digests)), nil
}

func (r *FakeRegistry) Digest(_ context.Context, tag string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if strings.HasPrefix(tag, "sha256:") && tag != r.Dropped {
		return tag, nil
	}
	if r.Digests[tag] == "" {
		return "", &registry.Error{Cause: registry.NotFound}
	}
	return r.Digests[tag], nil
}

func (r *FakeRegistry) Compare(ctx context.Context, tag, _ string, local registry.Local) (registry.Target, error) {
	digest, err := r.Digest(ctx, tag)
	if err == nil && digest == r.Elsewhere {
		err = &registry.Error{Cause: registry.NoPlatform}
	}
	return registry.Target{Digest: digest, Moved: digest != local.Content}, err
}
