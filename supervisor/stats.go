package supervisor

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	sampleEvery = 2 * time.Second
	sampleGap   = 250 * time.Millisecond // between the two readings that a first sample needs
	sampleAge   = 5 * time.Minute
	sparkline   = 40 // samples of each agent in the fleet's listing
	samplers    = 2
)

// Stats samples CPU and memory. It has no loop: a reader's request is what takes the next sample.
type Stats struct {
	core *core

	mu       sync.Mutex
	series   map[string]*series // by the agent's ID
	sweeping bool
}

type series struct {
	life    roster.Life
	last    engine.Usage
	taken   time.Time
	samples []api.Sample
}

// All returns the latest samples, and takes the next in the background.
func (s *Stats) All() []api.Stats {
	agents := s.core.roster.All()
	all := make([]api.Stats, len(agents))
	s.mu.Lock()
	defer s.mu.Unlock()
	live := map[string]*series{}
	for i, e := range agents {
		all[i] = s.of(e)
		all[i].Samples = all[i].Samples[max(0, len(all[i].Samples)-sparkline):]
		live[e.ID] = s.series[e.ID]
	}
	s.series = live
	if !s.sweeping {
		s.sweeping = true
		s.core.background(func(ctx context.Context) { s.sweep(ctx, agents) })
	}
	return all
}

// Agent returns one agent's samples. It waits for the engine only if it has no recent one to give.
func (s *Stats) Agent(ctx context.Context, name string) (api.Stats, error) {
	e, err := s.core.find(name)
	if err != nil {
		return api.Stats{}, err
	}
	if stats := s.read(e); len(stats.Samples) > 0 && time.Since(stats.Samples[len(stats.Samples)-1].Time) < 5*sampleEvery {
		s.core.background(func(ctx context.Context) { s.sample(ctx, e) })
		return stats, nil
	}
	s.sample(ctx, e)
	return s.read(e), nil
}

func (s *Stats) read(e roster.Entry) api.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.of(e)
}

func (s *Stats) of(e roster.Entry) api.Stats {
	if s.series[e.ID] == nil {
		s.series[e.ID] = &series{}
	}
	one := s.series[e.ID]
	one.samples = slices.DeleteFunc(one.samples, func(sample api.Sample) bool { return time.Since(sample.Time) > sampleAge })
	return api.Stats{Agent: e.Spec.Name, Samples: append([]api.Sample{}, one.samples...)}
}

func (s *Stats) sweep(ctx context.Context, agents []roster.Entry) {
	var group errgroup.Group
	group.SetLimit(samplers)
	for _, e := range agents {
		group.Go(func() error {
			s.measure(ctx, e, sampleEvery)
			return nil
		})
	}
	_ = group.Wait() // nothing above fails
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweeping = false
}

func (s *Stats) sample(ctx context.Context, e roster.Entry) {
	if first := s.measure(ctx, e, sampleEvery); first && sleep(ctx, sampleGap) == nil {
		s.measure(ctx, e, 0)
	}
}

// measure takes a reading unless the last is younger than that. CPU use is the difference between two readings,
// so it reports whether this was a first one, which gives no sample.
func (s *Stats) measure(ctx context.Context, e roster.Entry, younger time.Duration) (first bool) {
	s.mu.Lock()
	one := s.series[e.ID]
	due := one != nil && e.Running() && time.Since(one.taken) >= younger
	if due {
		one.taken = time.Now()
	}
	s.mu.Unlock()
	if !due {
		return false
	}
	usage, err := s.core.engine.Usage(ctx, e.Named.ID)
	if err != nil || usage.Time.IsZero() { // it has just stopped; a gap in the samples says so
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	elapsed := usage.Time.Sub(one.last.Time)
	if first = one.life != e.Life() || elapsed <= 0 || elapsed > sampleAge || usage.CPU < one.last.CPU; !first {
		one.samples = append(one.samples, api.Sample{
			Time: usage.Time.UTC().Truncate(time.Millisecond), CPUPercent: float64(10_000*(usage.CPU-one.last.CPU)/elapsed) / 100,
			Memory: usage.Memory, MemoryLimit: usage.MemoryLimit,
		})
	}
	one.life, one.last = e.Life(), usage
	return first
}
