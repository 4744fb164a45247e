package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/supervisor/internal/releases"
)

// FakeRegistry tells of the tags that it has published on the fake engine.
type FakeRegistry struct {
	w       *World
	mu      sync.Mutex
	Digests map[string]string // by tag; the fake's digest of an image is its ID
	Refuses error
	Asked   int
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

func (r *FakeRegistry) Tags(context.Context) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.Digests)), nil
}

func (r *FakeRegistry) Digest(_ context.Context, tag string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.Digests[tag], nil
}

func (r *FakeRegistry) Compare(ctx context.Context, tag, _ string, local registry.Local) (registry.Target, error) {
	digest, err := r.Digest(ctx, tag)
	return registry.Target{Digest: digest, Moved: digest != local.Content}, err
}
