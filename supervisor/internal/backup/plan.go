package backup

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/roster"
)

// place is a volume or a path of the host that a backup holds.
type place struct {
	archive.Mount
	writers []string // the agents that can write to it, under this name or another
	without []string // the paths in it that are not copied with it, from its top
	wanted  bool     // by an agent that has not turned checkpoints off
}

// part is places that are copied at one moment, and the agents that are paused for it.
type part struct{ places, agents []string }

// layout is what a backup holds, and how it is copied.
type layout struct {
	places  []*place // by name, so a folder comes before what is in it
	parts   []part
	leftOut []archive.LeftOut
}

// host is what a layout depends on, beyond the agents.
type host struct {
	own      []string                     // drover's folders
	volumes  map[string]map[string]string // driver options
	realPath func(string) string
	groupOf  func(agent string) []string // the members of its group, if it has one
}

// layOut does no I/O of its own.
func layOut(agents []roster.Entry, h host) (l layout) {
	byName := map[string]*place{}
	for _, e := range agents {
		for _, m := range checkpoints.Mounts(e) {
			name := m.Place(h.volumes[m.Source])
			if name == "" || m.Target == engine.APIMount {
				continue
			}
			if byName[name] == nil {
				byName[name] = &place{Mount: archive.Mount{Name: name, Section: archive.MountSection(name)}}
			}
			if why := byName[name].add(e.Spec, m); why != "" {
				l.leftOut = append(l.leftOut, archive.LeftOut{Name: e.Spec.Name + ":" + why, Reason: "it holds models, which can be downloaded again"})
			}
		}
	}
	all := slices.SortedFunc(maps.Values(byName), func(a, b *place) int { return strings.Compare(a.Name, b.Name) })
	for _, p := range all {
		if why := h.whyLeftOut(p); why != "" {
			l.leftOut = append(l.leftOut, archive.LeftOut{Name: p.String(), Reason: why})
		} else if p.wanted {
			l.places = append(l.places, p)
		}
	}
	for _, p := range l.places {
		l.addToPart(p.Name, h.surround(p, all))
	}
	return l
}

// add notes that an agent mounts the place. It returns the path in the container of the models that are left out, if any.
func (p *place) add(s spec.Spec, m spec.Mounted) (models string) {
	isConfig := slices.ContainsFunc(slices.Concat(s.Configs, s.Secrets), func(f spec.File) bool { return f.Target == m.Target })
	wanted := isConfig || !slices.Contains(s.Settings.Off, "checkpoint")
	for _, folder := range s.Known().Models {
		if rest, inside := below(m.Target, folder); inside && rest != "" {
			p.without, models = append(p.without, path.Join(m.VolumeSubpath, rest)), folder
		} else if _, inside := below(folder, m.Target); inside {
			return m.Target
		}
	}
	p.wanted, p.Agents = p.wanted || wanted, union(p.Agents, s.Name)
	if !m.ReadOnly {
		p.Written, p.writers = true, union(p.writers, s.Name)
	}
	for key, volume := range s.Definitions.Volumes {
		if volume.Name == p.Name && !volume.External {
			p.Project, p.Key, p.Definition = s.Project, key, volume
		}
	}
	if s.IsGateway() {
		p.Project = "" // its volume is not Compose's
	}
	return models
}

func (h host) whyLeftOut(p *place) string {
	switch {
	case p.Agents == nil: // it is all models, and has been named
		return ""
	case !p.wanted:
		return "`checkpoint: false` is set for " + strings.Join(p.Agents, ", ")
	case !p.OnHost():
		return ""
	case spec.IsSystemPath(p.Name) || spec.IsSystemPath(h.realPath(p.Name)):
		return "it is part of the host's system"
	}
	for _, folder := range h.own {
		if _, inside := below(h.realPath(folder), h.realPath(p.Name)); inside {
			return "it is drover's own"
		}
	}
	return ""
}

// surround takes from a place what is drover's own, or is a place itself. It returns the agents to pause for it: all
// that can write there, and the rest of their groups.
func (h host) surround(p *place, all []*place) (agents []string) {
	writers := p.writers
	for _, other := range all {
		if !p.OnHost() || !other.OnHost() || other == p {
			continue
		}
		if rest, inside := below(p.Name, other.Name); inside {
			p.without = append(p.without, rest)
			continue
		}
		_, holdsIt := below(h.realPath(other.Name), h.realPath(p.Name))
		_, isInIt := below(h.realPath(p.Name), h.realPath(other.Name))
		// An agent that mounts all of /home is not paused for each folder in it.
		if isInIt || holdsIt && !spec.IsSystemPath(other.Name) {
			writers = union(writers, other.writers...)
		}
	}
	for _, folder := range h.own {
		if rest, inside := below(h.realPath(p.Name), h.realPath(folder)); inside && p.OnHost() {
			p.without = append(p.without, rest)
		}
	}
	for _, writer := range writers {
		agents = union(union(agents, writer), h.groupOf(writer)...)
	}
	return agents
}

// addToPart puts a place with all others that share an agent to pause, since an agent's data is of one moment.
func (l *layout) addToPart(name string, agents []string) {
	joined := part{[]string{name}, agents}
	l.parts = slices.DeleteFunc(l.parts, func(p part) bool {
		joins := p.agents == nil && agents == nil || slices.ContainsFunc(p.agents, func(agent string) bool { return slices.Contains(agents, agent) })
		if joins {
			joined = part{union(joined.places, p.places...), union(joined.agents, p.agents...)}
		}
		return joins
	})
	l.parts = append(l.parts, joined)
}

func (p *place) source() tree.Source {
	source := tree.Source{Name: p.Name, Target: path.Join("/", p.Name)}
	for _, rest := range p.without {
		source.MountPoints = append(source.MountPoints, path.Join(source.Target, rest))
	}
	return source
}

// below returns a clean path from a folder on, if it is that folder or lies in it.
func below(folder, name string) (rest string, inside bool) {
	rest, inside = strings.CutPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
	return strings.TrimSuffix(rest, "/"), inside
}

func union(names []string, more ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, more))))
}
