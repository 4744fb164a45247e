// Package stats samples the CPU and memory of agents. It only reads, and has no loop: a reader's request is what
// takes the next sample.
package stats

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Interval is the least time between two samples of an agent.
const Interval = 2 * time.Second

const (
	sampleGap = 250 * time.Millisecond // between the two readings that a first sample needs
	sampleAge = 5 * time.Minute
	sparkline = 40 // samples of each agent in the fleet's listing
	samplers  = 2
)

// Engine is what sampling asks of Docker.
type Engine interface {
	Usage(ctx context.Context, id string) (engine.Usage, error)
}

// Sampler keeps each agent's recent samples.
type Sampler struct {
	engine Engine
	roster *roster.Roster
	tasks  *tasks.Group

	mu          sync.Mutex
	series      map[string]*series // by the agent's ID
	samplingAll bool
}

type series struct {
	life    roster.Life
	last    engine.Usage
	taken   time.Time
	samples []api.Sample
}

// New returns a sampler with no samples.
func New(eng Engine, agents *roster.Roster, group *tasks.Group) *Sampler {
	return &Sampler{engine: eng, roster: agents, tasks: group, series: map[string]*series{}}
}

// All returns the latest samples, and takes the next in the background.
func (s *Sampler) All() []api.Stats {
	agents := s.roster.All()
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
	if !s.samplingAll {
		s.samplingAll = true
		s.tasks.Go(func(ctx context.Context) { s.sampleAll(ctx, agents) })
	}
	return all
}

// Agent returns one agent's samples. It waits for the engine only if it has no recent one to give.
func (s *Sampler) Agent(ctx context.Context, name string) (api.Stats, error) {
	e, err := s.roster.Find(name)
	if err != nil {
		return api.Stats{}, err
	}
	if stats := s.read(e); len(stats.Samples) > 0 && time.Since(stats.Samples[len(stats.Samples)-1].Time) < 5*Interval {
		s.tasks.Go(func(ctx context.Context) { s.sample(ctx, e) })
		return stats, nil
	}
	s.sample(ctx, e)
	return s.read(e), nil
}

func (s *Sampler) read(e roster.Entry) api.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.of(e)
}

func (s *Sampler) of(e roster.Entry) api.Stats {
	if s.series[e.ID] == nil {
		s.series[e.ID] = &series{}
	}
	one := s.series[e.ID]
	one.samples = slices.DeleteFunc(one.samples, func(sample api.Sample) bool { return time.Since(sample.Time) > sampleAge })
	return api.Stats{Agent: e.Spec.Name, Samples: append([]api.Sample{}, one.samples...)}
}

func (s *Sampler) sampleAll(ctx context.Context, agents []roster.Entry) {
	var group errgroup.Group
	group.SetLimit(samplers)
	for _, e := range agents {
		group.Go(func() error {
			s.measure(ctx, e, Interval)
			return nil
		})
	}
	_ = group.Wait() // nothing above fails
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samplingAll = false
}

func (s *Sampler) sample(ctx context.Context, e roster.Entry) {
	if first := s.measure(ctx, e, Interval); first && tasks.Sleep(ctx, sampleGap) == nil {
		s.measure(ctx, e, 0)
	}
}

// measure takes a reading unless the last is younger than that. CPU use is the difference between two readings,
// so it reports whether this was a first one, which gives no sample.
func (s *Sampler) measure(ctx context.Context, e roster.Entry, younger time.Duration) (first bool) {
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
	usage, err := s.engine.Usage(ctx, e.Named.ID)
	if err != nil || usage.Time.IsZero() { // it has just stopped; a gap in the samples says so
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	elapsed := usage.Time.Sub(one.last.Time)
	first = one.life != e.Life() || elapsed <= 0 || elapsed > sampleAge || usage.CPU < one.last.CPU
	if !first {
		one.samples = append(one.samples, api.Sample{
			Time: usage.Time.UTC().Truncate(time.Millisecond), CPUPercent: float64(10_000*(usage.CPU-one.last.CPU)/elapsed) / 100,
			Memory: usage.Memory, MemoryLimit: usage.MemoryLimit,
		})
	}
	one.life, one.last = e.Life(), usage
	return first
}
