package checkpoints

import (
	"context"
	"errors"
	"slices"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
)

// Outlook is what the checkpoint of a change would hold, if the change came now.
type Outlook struct {
	Covered []tree.Source
	LeftOut []LeftOut // the mounts that the agent can keep data in, and that it would not hold
	Exclude []string  // the patterns of the files that it would leave out
}

// LeftOut is a mount that a checkpoint would not hold.
type LeftOut struct {
	spec.Skipped
	Cause Cause
}

// Cause says what would bring a mount in.
type Cause int

// The causes.
const (
	Uncoverable Cause = iota // nothing would
	Chosen                   // a setting or a default leaves it out on purpose
	Shared                   // a group with its other writers
	Unnamed                  // `paths`
)

// Paths returns where the covered data is in the container.
func (o Outlook) Paths() []string { return pathsOf(o.Covered) }

// Foresee is CoverageNotes, as values. It starts no worker.
func (k *Keeper) Foresee(ctx context.Context, s Subject) (Outlook, error) {
	h, err := k.host(ctx, s)
	if err != nil {
		return Outlook{}, err
	}
	covered, skipped, err := s.coverage(h)
	outlook := Outlook{Covered: covered, Exclude: s.settings().Exclude}
	for _, one := range skipped {
		if !one.HoldsNoData && one.Path != engine.APIMount {
			outlook.LeftOut = append(outlook.LeftOut, LeftOut{one, s.causeOf(h, one.Path)})
		}
	}
	return outlook, err
}

// causeOf finds why a mount is left out, by asking what would cover it.
func (s Subject) causeOf(h host, path string) Cause {
	covers := func(h host, paths ...string) bool {
		sources, _, _ := h.cover(s.Next, spec.Checkpoint{Paths: paths}, s.mountsFor(s.Next)) // what it refuses is not among the sources
		return slices.Contains(pathsOf(sources), path)
	}
	settings, alone := s.settings(), h
	alone.others = nil
	switch {
	case tree.ExcludesMount(settings.Exclude, tree.Source{Target: path}, false), len(settings.Paths) > 0 && !slices.Contains(settings.Paths, path), covers(h):
		return Chosen
	case covers(h, path):
		return Unnamed
	case covers(alone, path):
		return Shared
	}
	return Uncoverable
}

// ErrInUse means that a change has the agent's worker.
var ErrInUse = errors.New("its data is being copied; ask again when that has ended")

// TooLarge has a worker measure the data, as a change does before it copies any, and returns the paths of the mounts that
// would be left out for their size. It fails as that change would: with tree.ErrNoRoom, or ErrNoWorker.
func (k *Keeper) TooLarge(ctx context.Context, s Subject) (paths []string, err error) {
	sources, err := k.sources(ctx, s)
	if err != nil || sources == nil || !s.byDefault() {
		return nil, err
	}
	d := &Draft{keeper: k, agent: s.Spec.Name, subject: s}
	j := job{agent: d.agent, sources: sources, caps: tree.CapsToRead, evictable: true, yields: true}
	err = k.withWorker(ctx, j, func(ctx context.Context, w *worker, _ func(tree.Progress)) error {
		req := tree.SaveRequest{Mounts: w.mounts, Exclude: s.settings().Exclude}
		d.worker = w
		err := d.limit(ctx, &req)
		for _, m := range w.mounts {
			if !slices.ContainsFunc(req.Mounts, func(kept tree.Mount) bool { return kept.Name == m.Name }) {
				paths = append(paths, m.Target)
			}
		}
		return err
	})
	if errors.Is(err, errEvicted) {
		return nil, ErrInUse
	}
	return paths, d.unlessNoWorkerRuns(ctx, true, err)
}
