package checkpoints

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Subject is the data that a checkpoint is to hold: that of an agent as it is, and as it is about to be.
type Subject struct {
	roster.Entry
	Next      spec.Spec   // the agent's own spec, if nothing is to change
	Incoming  []spec.Spec // all the specs that the same apply stores
	Leaving   []string    // the agents that it stops first, and then prunes
	Load      *Load
	Mates     []Subject // the other members of its group, if they are saved with it
	ForChange bool      // a new container is why it is saved
}

// Load is a checkpoint that is to be written over the data.
type Load struct {
	ID    string   `json:"id"`
	Paths []string `json:"paths,omitempty"`
	Only  []string `json:"only,omitempty"` // the names of the sources to restore; nil means all
}

// present is the spec of the container that has the data now.
func (s Subject) present() spec.Spec {
	if s.Good != nil {
		return s.Good.Spec
	}
	return s.Spec
}

// settings are the next spec's, or else the present one's. What either excludes is excluded, and so is what a known
// image must never have rewound.
func (s Subject) settings() spec.Checkpoint {
	now, next := s.present().Settings.Checkpoint, s.Next.Settings.Checkpoint
	settings := *cmp.Or(next, now, &spec.Checkpoint{})
	if now != nil && next != nil && !slices.Equal(now.Exclude, next.Exclude) {
		settings.Exclude = slices.Concat(now.Exclude, next.Exclude)
	}
	image := s.Next.Known()
	if settings.Exclude = slices.Concat(image.NeverRewind, settings.Exclude); s.byDefault() && s.Load == nil {
		settings.Exclude = append(settings.Exclude, image.Models...)
	}
	return settings
}

// mounts returns what the agent's container has now or, without one, would get again.
func (s Subject) mounts() []spec.Mounted {
	if c := cmp.Or(s.Named, s.Parked, s.Foreign); c != nil {
		return mounted(c.Mounts)
	}
	return s.mountsFor(s.present())
}

// mountsFor returns the mounts of a new container that hold data already: anonymous volumes only if they carry over.
func (s Subject) mountsFor(next spec.Spec) []spec.Mounted {
	carried := s.Volumes
	if c := cmp.Or(s.Named, s.Parked, s.Foreign); c != nil {
		carried = c.Volumes
	}
	mounts := next.Mounts(s.Incoming...)
	for target, name := range carried {
		i := slices.IndexFunc(mounts, func(m spec.Mounted) bool { return m.Target == target })
		if i < 0 {
			mounts = append(mounts, spec.Mounted{Kind: spec.KindVolume, Source: name, Target: target})
		} else if mounts[i].Kind == spec.KindVolume {
			mounts[i].Source = cmp.Or(mounts[i].Source, name)
		}
	}
	return mounts
}

// freshBinds returns the binds that only the next container has, and that the engine creates if they are missing.
// They are saved even so, or a failed release's writes there would stay.
func (s Subject) freshBinds() (names []string) {
	for _, m := range s.Next.Volumes {
		had := s.Good != nil && slices.ContainsFunc(s.Good.Spec.Volumes, func(old spec.Mount) bool { return old.Source == m.Source })
		if m.CreatePath && !had && s.Load == nil {
			names = append(names, m.Source)
		}
	}
	return names
}

// coverage returns what the next container's checkpoints hold. It fails if `paths` names what cannot be covered.
func (s Subject) coverage(h host) ([]tree.Source, []spec.Skipped, error) {
	settings := s.settings()
	sources, skipped, err := h.cover(s.Next, settings, s.mountsFor(s.Next))
	sources, skipped = s.withoutComposeFiles(h, sources, skipped)
	named := func(skipped spec.Skipped) bool {
		return skipped.Source != "" && slices.Contains(settings.Paths, skipped.Path)
	}
	// Until there is a container, a path under no mount may be under a volume that the image declares.
	if s.Next.Settings.Checkpoint == nil || s.Named == nil && !slices.ContainsFunc(skipped, named) {
		err = nil
	}
	return sources, skipped, err
}

// presentCoverage returns what is covered of the container that has the data now. A bad path in its spec is no error,
// since it must not block the change that corrects it.
func (s Subject) presentCoverage(h host) ([]tree.Source, []spec.Skipped) {
	settings := s.settings()
	if own := s.present().Settings.Checkpoint; own != nil {
		settings.Paths = own.Paths
	}
	sources, skipped, _ := h.cover(s.present(), settings, s.mounts())
	return s.withoutComposeFiles(h, sources, skipped)
}

// sources returns what a checkpoint holds of the present container's mounts and the next one's.
func (k *Keeper) sources(ctx context.Context, s Subject) ([]tree.Source, error) {
	h, err := k.host(ctx, s)
	if err != nil {
		return nil, err
	}
	sources, err := s.sources(h)
	return k.ownShare(h, s, sources), err
}

func (s Subject) sources(h host) ([]tree.Source, error) {
	next, _, err := s.coverage(h)
	now, _ := s.presentCoverage(h)
	return merged(slices.Concat(now, next)), err
}

// merged leaves one source of each name. A volume that is not made yet has none.
func merged(all []tree.Source) (sources []tree.Source) {
	for _, source := range all {
		if source.Name != "" {
			sources = merge(sources, source)
		}
	}
	return sources
}

// coveredToday returns what a restore by hand may touch, and why not the other mounts. The present container decides on
// each mount that it has, so that a rollback to an older spec does not widen that.
func (s Subject) coveredToday(h host) ([]tree.Source, []spec.Skipped) {
	sources, skipped := s.presentCoverage(h)
	next, nextSkipped, _ := s.coverage(h) // what it cannot cover is among the skipped
	has := h.resolve(s.present().CompleteMounts(s.mounts()))
	for _, source := range next {
		if !slices.ContainsFunc(has, func(m spec.Mounted) bool { return nameOf(m) == source.Name }) {
			sources = append(sources, source)
		}
	}
	return merged(sources), slices.Concat(skipped, nextSkipped)
}

// stillMounted returns those of a checkpoint's sources that the next container has.
func (s Subject) stillMounted(sources []tree.Source) []tree.Source {
	mounts := host{realPath: realPath}.resolve(s.Next.CompleteMounts(slices.Concat(s.mountsFor(s.Next), s.mounts())))
	return slices.DeleteFunc(slices.Clone(sources), func(source tree.Source) bool {
		return !slices.ContainsFunc(mounts, func(m spec.Mounted) bool { return nameOf(m) == source.Name })
	})
}

// nameOf is a bind's path on the host, or a volume's name with the part of it that is mounted.
func nameOf(m spec.Mounted) string { return path.Join(m.Source, m.VolumeSubpath) }

func mountOf(source tree.Source) engine.WorkerMount {
	if path.IsAbs(source.Name) {
		return engine.WorkerMount{HostPath: source.Name}
	}
	volume, subpath, _ := strings.Cut(source.Name, "/")
	return engine.WorkerMount{Volume: volume, Subpath: subpath}
}

// merge adds a source, or widens the one of the same name.
func merge(sources []tree.Source, more tree.Source) []tree.Source {
	i := slices.IndexFunc(sources, func(s tree.Source) bool { return s.Name == more.Name })
	if i < 0 {
		return append(sources, more)
	}
	have := &sources[i]
	union := func(into, paths []string) []string {
		for _, name := range paths {
			into = append(slices.Clip(into), path.Join(have.Target, strings.TrimPrefix(name, more.Target)))
		}
		return slices.Compact(slices.Sorted(slices.Values(into)))
	}
	have.MountPoints = union(have.MountPoints, more.MountPoints)
	if have.Paths == nil || more.Paths == nil {
		have.Paths = nil
	} else {
		have.Paths = union(have.Paths, more.Paths)
	}
	return sources
}

// pathsOf returns where sources are in the container.
func pathsOf(sources []tree.Source) []string {
	paths := []string{}
	for _, source := range sources {
		if source.Paths == nil {
			paths = append(paths, source.Target)
		}
		paths = append(paths, source.Paths...)
	}
	return paths
}

// whyShared says why a restore must leave a source alone now, or returns "". It must if another container can write there.
func (h host) whyShared(agent spec.Spec, source tree.Source) string {
	m := spec.Mounted{Kind: spec.KindBind, Source: source.Name, Target: source.Target}
	if at := mountOf(source); at.Volume != "" {
		m.Kind, m.Source, m.VolumeSubpath = spec.KindVolume, at.Volume, at.Subpath
	}
	_, skipped, _ := h.cover(agent, spec.Checkpoint{Paths: pathsOf([]tree.Source{source})}, []spec.Mounted{m}) // the error is among the skipped
	return whySkipped(skipped, source)
}

func whySkipped(skipped []spec.Skipped, source tree.Source) string {
	at := mountOf(source)
	if i := slices.IndexFunc(skipped, func(s spec.Skipped) bool { return s.Source == at.Volume+at.HostPath }); i >= 0 {
		return skipped[i].Reason
	}
	return ""
}

// CoverageNotes returns the lines with which an apply or its dry run says what an agent's checkpoints hold. It fails
// if `paths` names what cannot be covered.
func (k *Keeper) CoverageNotes(ctx context.Context, s Subject) (notes []string, err error) {
	if s.Next.Settings.Checkpoint == nil && (!s.Next.Allows("checkpoint") || !s.hasData()) {
		return nil, nil
	}
	for _, pattern := range s.settings().Exclude {
		if err := tree.CheckPattern(pattern); err != nil {
			return nil, api.Errorf(api.Invalid, "%s: x-drover.checkpoint.%v; write \\[ for a bracket that is part of a name", s.Next.Name, err)
		}
	}
	h, err := k.host(ctx, s)
	if err != nil {
		return nil, err
	}
	sources, leftOut, err := s.coverage(h)
	if err != nil {
		return nil, err
	}
	covered := pathsOf(sources)
	switch {
	case len(covered) == 0:
		notes = append(notes, "its checkpoints cover nothing; give it a writable volume or bind of its own")
	case s.byDefault() && !s.isDatabase():
		notes = append(notes, fmt.Sprintf("its checkpoints cover %s (up to %s a mount)", strings.Join(covered, ", "), units.BytesSize(float64(largeMount))))
	default:
		notes = append(notes, "its checkpoints cover "+strings.Join(covered, ", "))
	}
	if image := s.Next.Known(); image.Models != nil && s.byDefault() {
		notes = append(notes, "its checkpoints leave out its models, in "+strings.Join(image.Models, ", "))
	}
	for _, skipped := range leftOut {
		if skipped.Path != engine.APIMount && (!s.byDefault() || !skipped.HoldsNoData) {
			notes = append(notes, fmt.Sprintf("its checkpoints leave out %s: %s", skipped.Path, skipped.Reason))
		}
	}
	if h, err = k.withRunning(ctx, s, h); err != nil {
		return nil, err
	}
	_, leftOut, _ = s.coverage(h) // it is only a warning, since those containers may be gone by then
	for _, skipped := range leftOut {
		if slices.Contains(covered, skipped.Path) {
			notes = append(notes, fmt.Sprintf("for now, a restore would leave %s alone: %s", skipped.Path, skipped.Reason))
		}
	}
	if slices.ContainsFunc(s.Next.DependsOn, func(d spec.Dependency) bool {
		return d.Agent != spec.GatewayName(s.Next.Project) && !s.hasMate(d.Agent)
	}) {
		notes = append(notes, "a checkpoint cannot undo what it, or a job, changes in a service that it depends on outside its group")
	}
	return notes, nil
}

// hasData reports whether the agent mounts anything in which it can keep data, covered or not.
func (s Subject) hasData() bool {
	coverage, _ := s.Next.Coverage(s.mountsFor(s.Next), spec.Surroundings{}) // only `paths` can be refused
	return len(coverage.Covered) > 0 || slices.ContainsFunc(coverage.Skipped, func(one spec.Skipped) bool { return !one.HoldsNoData && one.Path != engine.APIMount })
}

// errNothingCovered is the refusal of a checkpoint that would be empty.
func errNothingCovered(agent string) error {
	return api.Errorf(api.Invalid, "%s has no writable volume or bind of its own, so there is nothing to save; `drover apply --dry-run` says what is left out, and why", agent)
}
