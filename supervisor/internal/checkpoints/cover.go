package checkpoints

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/checkpoint"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Subject is the data that a checkpoint is to hold: that of an agent as it is, and as it is about to be.
type Subject struct {
	roster.Entry
	Next     spec.Spec   // the agent's own spec, if nothing is to change
	Incoming []spec.Spec // all the specs that the same apply stores
	Load     *Load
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

// settings are the next spec's, or else the present one's. What either excludes is excluded.
func (s Subject) settings() spec.Checkpoint {
	now, next := s.present().Settings.Checkpoint, s.Next.Settings.Checkpoint
	settings := *cmp.Or(next, now, &spec.Checkpoint{})
	if now != nil && next != nil && !slices.Equal(now.Exclude, next.Exclude) {
		settings.Exclude = slices.Concat(now.Exclude, next.Exclude)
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
	return resolved(mounts)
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

// resolved follows the symbolic links in binds' paths, where drover can read them, so that two names of one
// folder are seen to be shared.
func resolved(mounts []spec.Mounted) []spec.Mounted {
	for i, m := range mounts {
		if m.Kind != spec.KindBind {
			continue
		}
		if real, err := filepath.EvalSymlinks(m.Source); err == nil {
			mounts[i].Source = real
		}
	}
	return mounts
}

func mounted(listed []engine.Mount) (mounts []spec.Mounted) {
	for _, m := range listed {
		one := spec.Mounted{Kind: m.Kind, Source: m.Source, Target: m.Target, ReadOnly: !m.Writable}
		if m.Kind == spec.KindVolume {
			one.Source, one.HostPath, one.VolumeSubpath = m.Volume, m.Source, m.Subpath
		}
		mounts = append(mounts, one)
	}
	return resolved(mounts)
}

// surroundings holds what other agents can write, whether they run or not, and drover's own folders.
func (k *Keeper) surroundings(ctx context.Context, incoming []spec.Spec) (spec.Surroundings, error) {
	around := spec.Surroundings{Others: map[string][]spec.Mounted{}, Protected: []string{k.Dir, k.DataDir}}
	for _, s := range incoming {
		around.Others[s.Name] = resolved(s.Mounts(incoming...))
	}
	for _, e := range k.Roster.All() {
		if e.GaveWay != nil { // it is stopped, and about to be pruned
			continue
		}
		around.Others[e.Spec.Name] = append(around.Others[e.Spec.Name], resolved(e.Spec.Mounts())...)
		for _, c := range e.Own() {
			around.Others[e.Spec.Name] = append(around.Others[e.Spec.Name], e.Spec.CompleteMounts(mounted(c.Mounts))...)
		}
	}
	if k.Roster.Self() == "" {
		return around, nil
	}
	// In a container, drover's folders have other paths on the host.
	self, err := k.Engine.Inspect(ctx, k.Roster.Self())
	around.Protected = nil
	for _, m := range self.Mounts {
		for _, dir := range []string{k.Dir, k.DataDir} {
			if rest, outside := filepath.Rel(m.Target, dir); outside == nil && filepath.IsLocal(rest) {
				around.Protected = append(around.Protected, path.Join(m.Source, rest))
			}
		}
	}
	return around, err
}

// coverage returns what the next container's checkpoints hold. It fails if `paths` names what cannot be covered.
func (s Subject) coverage(around spec.Surroundings) (spec.Coverage, error) {
	next := s.Next
	next.Settings.Checkpoint = new(s.settings())
	coverage, err := next.Coverage(s.mountsFor(next), around)
	named := func(skipped spec.Skipped) bool {
		return skipped.Source != "" && slices.Contains(next.Settings.Checkpoint.Paths, skipped.Path)
	}
	// Until there is a container, a path under no mount may be under a volume that the image declares.
	if s.Next.Settings.Checkpoint == nil || s.Named == nil && !slices.ContainsFunc(coverage.Skipped, named) {
		err = nil
	}
	return coverage, err
}

// sources returns what a checkpoint holds of the present container's mounts and the next one's, and all that
// a load will write over.
func (k *Keeper) sources(ctx context.Context, s Subject) ([]checkpoint.Source, error) {
	around, err := k.surroundings(ctx, s.Incoming)
	if err != nil {
		return nil, err
	}
	next, err := s.coverage(around)
	if err != nil {
		return nil, err
	}
	present := s.present()
	present.Settings.Checkpoint = cmp.Or(present.Settings.Checkpoint, new(s.settings()))
	now, _ := present.Coverage(s.mounts(), around) // a bad path in the old spec must not block the change that corrects it
	var sources []checkpoint.Source
	for _, covered := range slices.Concat(now.Covered, next.Covered) {
		if covered.Source != "" {
			sources = merge(sources, sourceOf(covered))
		}
	}
	if s.Load == nil {
		return sources, nil
	}
	loaded, err := k.Get(s.Spec.Name, s.Load.ID)
	for _, source := range s.stillMounted(loaded.Sources) {
		sources = merge(sources, source)
	}
	return sources, err
}

// stillMounted returns those of a checkpoint's sources that the next container has.
func (s Subject) stillMounted(sources []checkpoint.Source) []checkpoint.Source {
	mounts := s.Next.CompleteMounts(slices.Concat(s.mountsFor(s.Next), s.mounts()))
	return slices.DeleteFunc(slices.Clone(sources), func(source checkpoint.Source) bool {
		return !slices.ContainsFunc(mounts, func(m spec.Mounted) bool { return nameOf(m) == source.Name })
	})
}

// nameOf is a bind's path on the host, or a volume's name with the part of it that is mounted.
func nameOf(m spec.Mounted) string { return path.Join(m.Source, m.VolumeSubpath) }

func mountOf(source checkpoint.Source) engine.WorkerMount {
	if path.IsAbs(source.Name) {
		return engine.WorkerMount{HostPath: source.Name}
	}
	volume, subpath, _ := strings.Cut(source.Name, "/")
	return engine.WorkerMount{Volume: volume, Subpath: subpath}
}

func sourceOf(c spec.Covered) checkpoint.Source {
	source := checkpoint.Source{Name: nameOf(c.Mounted), Target: c.Target}
	if c.Subpath != "" {
		source.Paths = []string{c.Path()}
	}
	for _, point := range c.MountPoints {
		source.MountPoints = append(source.MountPoints, path.Join(c.Target, point))
	}
	return source
}

// merge adds a source, or widens the one of the same name.
func merge(sources []checkpoint.Source, more checkpoint.Source) []checkpoint.Source {
	i := slices.IndexFunc(sources, func(s checkpoint.Source) bool { return s.Name == more.Name })
	if i < 0 {
		more.Folder, more.Content = "", nil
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
func pathsOf(sources []checkpoint.Source) []string {
	paths := []string{}
	for _, source := range sources {
		if source.Paths == nil {
			paths = append(paths, source.Target)
		}
		paths = append(paths, source.Paths...)
	}
	return paths
}

// addRunning adds the running containers that are not the agent's own, and no worker.
func (k *Keeper) addRunning(ctx context.Context, e roster.Entry, around spec.Surroundings) error {
	containers, err := k.Engine.List(ctx)
	for _, c := range containers {
		own := slices.ContainsFunc(append(e.Own(), e.Foreign), func(own *engine.Container) bool { return own != nil && own.ID == c.ID })
		if _, isWorker := c.Labels[engine.WorkerLabel]; c.Up() && !own && !isWorker && c.ID != k.Roster.Self() {
			around.Others[c.Name] = append(around.Others[c.Name], mounted(c.Mounts)...)
		}
	}
	return err
}

// sharedSources returns the names of the sources that a restore must leave alone now, and a line on each.
func (k *Keeper) sharedSources(ctx context.Context, e roster.Entry, sources []checkpoint.Source) (names, notes []string, err error) {
	around, err := k.surroundings(ctx, nil)
	if err == nil {
		err = k.addRunning(ctx, e, around)
	}
	for _, source := range sources {
		m := spec.Mounted{Kind: spec.KindBind, Source: source.Name, Target: source.Target}
		if at := mountOf(source); at.Volume != "" {
			m.Kind, m.Source, m.VolumeSubpath = spec.KindVolume, at.Volume, at.Subpath
		}
		s := e.Spec
		s.Settings.Checkpoint = &spec.Checkpoint{Paths: pathsOf([]checkpoint.Source{source})}
		coverage, _ := s.Coverage([]spec.Mounted{m}, around) // what it cannot cover is among the skipped
		for _, skipped := range coverage.Skipped {
			if skipped.Source == m.Source && !slices.Contains(names, source.Name) {
				names, notes = append(names, source.Name), append(notes, fmt.Sprintf("%s was left alone: %s", skipped.Path, skipped.Reason))
			}
		}
	}
	return names, notes, err
}

// CoverageNotes returns the lines with which an apply or its dry run says what an agent's checkpoints hold. It fails
// if `paths` names what cannot be covered. An agent that has data and no checkpoints is told of them once.
func (k *Keeper) CoverageNotes(ctx context.Context, s Subject) (notes []string, err error) {
	if s.Next.Settings.Checkpoint == nil {
		if s.Good == nil && HasData(s.Next) {
			notes = []string{"a failed upgrade would not bring its data back; " + SettingHint}
		}
		return notes, nil
	}
	for _, pattern := range s.Next.Settings.Checkpoint.Exclude {
		if err := checkpoint.CheckPattern(pattern); err != nil {
			return nil, api.Errorf(api.Invalid, "%s: x-drover.checkpoint.%v; write \\[ for a bracket that is part of a name", s.Next.Name, err)
		}
	}
	around, err := k.surroundings(ctx, s.Incoming)
	if err != nil {
		return nil, err
	}
	coverage, err := s.coverage(around)
	if err != nil {
		return nil, err
	}
	var covered []string
	for _, c := range coverage.Covered {
		covered = append(covered, c.Path())
	}
	if covered == nil {
		notes = append(notes, "its checkpoints cover nothing; give it a writable volume or bind of its own")
	} else {
		notes = append(notes, "its checkpoints cover "+strings.Join(covered, ", "))
	}
	for _, skipped := range coverage.Skipped {
		if skipped.Path != engine.APIMount {
			notes = append(notes, fmt.Sprintf("its checkpoints leave out %s: %s", skipped.Path, skipped.Reason))
		}
	}
	if err := k.addRunning(ctx, s.Entry, around); err != nil {
		return nil, err
	}
	now, _ := s.coverage(around) // it is only a warning, since those containers may be gone by then
	for _, skipped := range now.Skipped {
		if slices.Contains(covered, skipped.Path) {
			notes = append(notes, fmt.Sprintf("for now, a restore would leave %s alone: %s", skipped.Path, skipped.Reason))
		}
	}
	if slices.ContainsFunc(s.Next.DependsOn, func(d spec.Dependency) bool { return d.Agent != spec.GatewayName(s.Next.Project) }) {
		notes = append(notes, "a checkpoint cannot undo what it, or a job, changes in a service that it depends on")
	}
	return notes, nil
}

// SettingHint names the setting to those who lack it.
const SettingHint = "`x-drover.checkpoint: true` has drover save the data first, and restore it after a failed gate"

// HasData reports whether a spec mounts anything that a checkpoint could cover. A gateway cannot have checkpoints.
func HasData(s spec.Spec) bool {
	coverage, _ := s.Coverage(s.Mounts(), spec.Surroundings{}) // only `paths` can be refused
	return len(coverage.Covered) > 0 && !s.IsGateway()
}

// errNothingCovered is the refusal of a checkpoint that would be empty.
func errNothingCovered(agent string) error {
	return api.Errorf(api.Invalid, "%s has no writable volume or bind of its own, so there is nothing to save; `drover apply --dry-run` says what is left out, and why", agent)
}
