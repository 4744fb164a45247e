package roster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/engine"
)

// parallelLooks bounds the looks that run at once.
const parallelLooks = 8

// Look asks the engine about one agent's containers. The name need not be an agent's yet.
func (r *Roster) Look(ctx context.Context, name string) (Entry, error) {
	l, err := r.list(ctx, namesOf(name)...)
	if err != nil {
		return Entry{}, err
	}
	return r.examine(ctx, name, l)
}

func namesOf(agent string) []string { return []string{agent, agent + SuffixNew, agent + SuffixParked} }

// listing is the first half of a look, which many agents can share.
type listing struct {
	look   uint64
	at     time.Time
	byName map[string]engine.Summary
}

func (r *Roster) list(ctx context.Context, names ...string) (listing, error) {
	l := listing{byName: map[string]engine.Summary{}}
	l.look, l.at = r.beginLook()
	listed, err := r.engine.List(ctx, names...)
	for _, s := range listed {
		l.byName[s.Name] = s
	}
	return l, err
}

// examine inspects what a listing holds of one agent, and publishes that.
func (r *Roster) examine(ctx context.Context, name string, l listing) (_ Entry, err error) {
	known, _ := r.Get(name)
	seen := Seen{At: l.at}
	for _, one := range namesOf(name) {
		if summary, listed := l.byName[one]; listed {
			if err := r.classify(ctx, &seen, name, known.Agent, summary); err != nil {
				return Entry{}, err
			}
		}
	}
	// A container that someone renamed is still the agent's, and a second one must not be made.
	if known.Agent != nil && known.Container != "" && seen.Named == nil && seen.Parked == nil {
		if seen.Named, err = r.inspect(ctx, known.Container); err != nil {
			return Entry{}, err
		}
	}
	if e, ok := r.publish(name, l.look, func(s *Seen) { *s = seen }); ok {
		seen.derive(e.Agent, e.Seen)
		e.Seen = seen
		return e, nil
	}
	return Entry{Seen: seen}, nil
}

// classify records a listed container under its role. Labels alone prove nothing, since a container inherits its
// image's: it is drover's only if it also has one of the agent's names.
func (r *Roster) classify(ctx context.Context, seen *Seen, name string, a *Agent, s engine.Summary) (err error) {
	own := s.Labels[LabelInstance] == r.instance && s.Labels[LabelAgent] == name || a != nil && a.Container == s.ID ||
		seen.Named != nil && seen.Named.Labels[LabelReplaces] == s.ID // one that was taken over, once its successor is accepted
	switch {
	case s.Name == name && own:
		seen.Named, err = r.inspect(ctx, s.ID)
	case s.Name == name:
		seen.Foreign, err = r.inspect(ctx, s.ID)
	case !own:
		seen.Blocker = s.Name
	case s.Name == name+SuffixNew:
		seen.Temp, err = r.inspect(ctx, s.ID)
	default:
		seen.Parked, err = r.inspect(ctx, s.ID)
	}
	return err
}

// inspect returns nil for a container that is gone.
func (r *Roster) inspect(ctx context.Context, id string) (*engine.Container, error) {
	c, err := r.engine.Inspect(ctx, id)
	if errors.Is(err, engine.ErrNotFound) {
		return nil, nil
	}
	return &c, err
}

// Show lets the holder of an agent's start lock publish the effect of a step without a new look.
func (r *Roster) Show(name string, step func(*Seen)) {
	r.mu.Lock()
	r.looks++
	look := r.looks
	if s := r.tracked[name]; s != nil {
		s.event = look + 1 // this is no full look, so the watcher still has to make one
		r.looks++
	}
	r.mu.Unlock()
	r.publish(name, look, step)
}

func (r *Roster) beginLook() (uint64, time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.looks++
	return r.looks, time.Now()
}

// publish stores an observation unless one that began later is there already.
func (r *Roster) publish(name string, look uint64, update func(*Seen)) (Entry, bool) {
	r.mu.Lock()
	s, ok := r.tracked[name]
	if !ok {
		r.mu.Unlock()
		return Entry{}, false
	}
	if look > s.look {
		s.look = look
		before := s.seen
		update(&s.seen)
		s.seen.derive(s.agent, before)
	}
	e := r.entry(s)
	r.mu.Unlock()
	if !e.At.IsZero() {
		r.onSeen(name, e.Seen)
	}
	r.NotifyOf(name)
	return e, true
}

// Refresh lists all containers and images, and looks at the agents whose containers have changed.
// While nothing changes it costs two engine calls, whatever the size of the fleet.
func (r *Roster) Refresh(ctx context.Context) error { return r.refresh(ctx, "") }

// refresh also looks at the agent of that name, changed or not.
func (r *Roster) refresh(ctx context.Context, also string) error {
	l, err := r.list(ctx)
	if err != nil {
		return err
	}
	examine := func(ctx context.Context, name string) (Entry, error) { return r.examine(ctx, name, l) }
	if err := r.lookAt(ctx, r.differing(l.byName, also), examine); err != nil {
		return err
	}
	return r.listImages(ctx)
}

// longestUnseen returns the running agent whose last look is the oldest. Neither an event nor a listing
// tells of a network that a container has lost, so the watcher inspects them in turn.
func (r *Roster) longestUnseen() (name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest := time.Now()
	for one, s := range r.tracked {
		if s.seen.Running() && !r.changing[one] && s.seen.At.Before(oldest) {
			name, oldest = one, s.seen.At
		}
	}
	return name
}

func (r *Roster) differing(byName map[string]engine.Summary, also string) []string {
	byID := map[string]engine.Summary{}
	for _, s := range byName {
		byID[s.ID] = s
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	accepted := map[string]bool{} // their traces tell why they are gone
	for _, s := range r.tracked {
		accepted[s.agent.Container] = true
	}
	maps.DeleteFunc(r.traces, func(id string, _ *trace) bool { return byID[id].ID == "" && !accepted[id] })

	var names []string
	for name, s := range r.tracked {
		// After a pause the verdict is unhealthy already, so nothing tells when its probes begin to fail.
		unproven := s.seen.Named != nil && s.seen.Named.Health == engine.Unhealthy && !s.seen.Named.Failing()
		same := !s.seen.At.IsZero() && s.event <= s.look && !unproven && name != also
		known := map[string]bool{s.seen.Blocker: true}
		for _, c := range append(s.seen.Own(), s.seen.Foreign) {
			if c != nil {
				now := byID[c.ID]
				same = same && now.Name == c.Name && now.Status == c.Status && now.Health == c.Health
				known[c.Name] = true
			}
		}
		appeared := slices.ContainsFunc(namesOf(name), func(n string) bool {
			return byName[n].ID != "" && !known[n]
		})
		if (!same || appeared) && !r.changing[name] {
			names = append(names, name)
		}
	}
	return names
}

func (r *Roster) lookAt(ctx context.Context, names []string, at func(context.Context, string) (Entry, error)) error {
	var group errgroup.Group
	group.SetLimit(parallelLooks)
	for _, name := range names {
		group.Go(func() error {
			_, err := at(ctx, name)
			if err == nil || errors.Is(err, engine.ErrUnknown) {
				return err
			}
			// One container that the engine cannot describe makes that agent unknown, not the fleet.
			r.log.Error().Err(err).Str("agent", name).Msg("its container cannot be inspected")
			look, _ := r.beginLook()
			r.publish(name, look, func(s *Seen) { *s = Seen{} })
			return nil
		})
	}
	return group.Wait()
}
