package checkpoints

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
)

// host is what coverage depends on, beyond an agent's own spec and mounts.
type host struct {
	others    map[string][]spec.Mounted    // what each agent or container mounts
	protected []string                     // drover's own folders
	volumes   map[string]map[string]string // the engine's driver options, by volume
	realPath  func(string) string          // follows the symbolic links in a path
}

// realPath follows links where drover can read them, so that two names of one folder are seen to be the same.
func realPath(name string) string {
	if real, err := filepath.EvalSymlinks(name); err == nil {
		return real
	}
	return name
}

// resolve says where on the host each mount really is.
func (h host) resolve(mounts []spec.Mounted) []spec.Mounted {
	mounts = slices.Clone(mounts)
	for i, m := range mounts {
		mounts[i] = m.Resolved(h.volumes[m.Source], h.realPath)
	}
	return mounts
}

// cover decides what checkpoints hold of a container's mounts. It fails if `paths` names what cannot be covered.
func (h host) cover(s spec.Spec, settings spec.Checkpoint, mounts []spec.Mounted) ([]tree.Source, []spec.Skipped, error) {
	around := spec.Surroundings{Others: map[string][]spec.Mounted{}}
	for name, theirs := range h.others {
		around.Others[name] = h.resolve(theirs)
	}
	for _, folder := range h.protected {
		around.Protected = append(around.Protected, folder, h.realPath(folder))
	}
	for file := range strings.SplitSeq(s.Origin.ConfigFiles, ",") {
		if path.IsAbs(file) {
			s.Origin.ConfigFiles += "," + h.realPath(file) + "," + path.Join(h.realPath(path.Dir(file)), path.Base(file))
		}
	}
	s.Settings.Checkpoint, mounts = &settings, h.resolve(s.CompleteMounts(mounts))
	coverage, err := s.Coverage(mounts, around)
	var sources []tree.Source
	for _, c := range coverage.Covered {
		source := sourceOf(c, mounts)
		hasOthers := slices.ContainsFunc(coverage.Covered, func(other spec.Covered) bool { return other.Target != c.Target })
		if tree.ExcludesMount(settings.Exclude, source, hasOthers) {
			coverage.Skipped = append(coverage.Skipped, spec.Skipped{Path: c.Path(), Source: c.Source, Reason: "`exclude` names it"})
		} else {
			sources = append(sources, source)
		}
	}
	return sources, coverage.Skipped, err
}

func sourceOf(c spec.Covered, mounts []spec.Mounted) tree.Source {
	source := tree.Source{Name: nameOf(c.Mounted), Target: c.Target, HostFolder: c.IsHostFolder()}
	if c.Subpath != "" {
		source.Paths = []string{c.Path()}
	}
	for _, point := range c.MountPoints {
		source.MountPoints = append(source.MountPoints, path.Join(c.Target, point))
	}
	for _, m := range mounts {
		if strings.HasPrefix(c.Target, m.Target+"/") {
			source.Within = append(source.Within, m.Target)
		}
	}
	return source
}

// host holds what agents outside the subject's group can write, whether they run or not, and drover's own folders.
func (k *Keeper) host(ctx context.Context, of Subject) (h host, err error) {
	incoming := of.Incoming
	h = host{others: map[string][]spec.Mounted{}, realPath: realPath}
	if h.volumes, err = k.Engine.VolumeOptions(ctx); err != nil {
		return h, err
	}
	for _, s := range incoming {
		h.others[s.Name] = s.Mounts(incoming...)
	}
	for _, e := range k.Roster.All() {
		if e.GaveWay != nil || slices.Contains(of.Leaving, e.Spec.Name) { // it is stopped first, and then pruned
			continue
		}
		h.others[e.Spec.Name] = append(h.others[e.Spec.Name], e.Spec.Mounts()...)
		for _, c := range e.Own() {
			h.others[e.Spec.Name] = append(h.others[e.Spec.Name], e.Spec.CompleteMounts(mounted(c.Mounts))...)
		}
	}
	if of.Mates != nil {
		maps.DeleteFunc(h.others, func(name string, _ []spec.Mounted) bool { return name == of.Spec.Name || of.hasMate(name) })
	}
	own := slices.DeleteFunc([]string{k.Dir, k.DataDir}, func(dir string) bool { return dir == "" })
	if k.Roster.Self() == "" {
		h.protected = own
		return h, nil
	}
	// In a container, drover's folders have other paths on the host.
	self, err := k.Engine.Inspect(ctx, k.Roster.Self())
	for _, m := range self.Mounts {
		for _, dir := range own {
			if rest, outside := filepath.Rel(m.Target, dir); outside == nil && filepath.IsLocal(rest) {
				h.protected = append(h.protected, path.Join(m.Source, rest))
			}
		}
	}
	return h, err
}

// withRunning adds the running containers that are neither the group's nor a worker.
func (k *Keeper) withRunning(ctx context.Context, s Subject, h host) (host, error) {
	containers, err := k.Engine.List(ctx)
	h.others = maps.Clone(h.others)
	ours := append(s.Own(), s.Foreign)
	for _, mate := range s.Mates {
		ours = append(append(ours, mate.Own()...), mate.Foreign)
	}
	for _, c := range containers {
		own := slices.ContainsFunc(ours, func(own *engine.Container) bool { return own != nil && own.ID == c.ID }) ||
			s.hasMate(c.Name) || slices.Contains(s.Leaving, c.Name) // a mate that is yet to be taken over has only its name
		if _, isWorker := c.Labels[engine.WorkerLabel]; c.Up() && !own && !isWorker && c.ID != k.Roster.Self() {
			h.others[c.Name] = slices.Concat(h.others[c.Name], mounted(c.Mounts))
		}
	}
	return h, err
}

func mounted(listed []engine.Mount) (mounts []spec.Mounted) {
	for _, m := range listed {
		one := spec.Mounted{Kind: m.Kind, Source: m.Source, Target: m.Target, ReadOnly: !m.Writable}
		if m.Kind == spec.KindVolume {
			one.Source, one.HostPath, one.VolumeSubpath = m.Volume, m.Source, m.Subpath
		}
		mounts = append(mounts, one)
	}
	return mounts
}
