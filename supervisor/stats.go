package supervisor

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/usage"
)

// Stats shows agents' use of CPU and memory. Nothing is sampled while nobody reads it.
type Stats struct{ sampler *usage.Sampler }

// All returns the latest samples, and takes the next in the background.
func (s *Stats) All() []api.Stats { return s.sampler.All() }

// Agent returns one agent's samples. It waits for the engine only if it has no recent one to give.
func (s *Stats) Agent(ctx context.Context, name string) (api.Stats, error) {
	return s.sampler.Agent(ctx, name)
}
