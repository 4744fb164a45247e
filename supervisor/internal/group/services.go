package group

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/supervisor/internal/roster"
)

// service is what the rules ask of one agent.
type service struct {
	spec.Spec
	container *engine.Container // nil if it has none
	places    []string          // of the mounts that it writes, and that a checkpoint could cover
	hasHome   bool              // one of them is its alone
	database  bool
	users     []*service // of a database
	job, runs bool
	set       *set
}

type finder struct {
	services []*service // by name
	byName   map[string]*service
	writers  map[string][]*service // by place: those that write there, or to a folder that holds it
}

func newFinder(agents []roster.Entry, incoming []spec.Spec) *finder {
	f := &finder{byName: map[string]*service{}, writers: map[string][]*service{}}
	for _, e := range agents {
		f.byName[e.Spec.Name] = &service{Spec: e.Spec, container: cmp.Or(e.Named, e.Parked), job: e.IsJob(), runs: e.Desired == api.StateRunning && !e.Done()}
	}
	for _, s := range incoming {
		f.byName[s.Name] = cmp.Or(f.byName[s.Name], &service{runs: true})
		f.byName[s.Name].Spec = s
	}
	specs := make([]spec.Spec, 0, len(f.byName))
	for _, name := range slices.Sorted(maps.Keys(f.byName)) {
		f.services, specs = append(f.services, f.byName[name]), append(specs, f.byName[name].Spec)
	}
	for _, s := range f.services {
		s.set, s.job = &set{members: []*service{s}}, s.job || s.Settings.Job
		s.findData(specs)
		for _, dep := range s.DependsOn {
			if job := f.byName[dep.Agent]; job != nil && dep.Condition == spec.ServiceCompleted {
				job.job, job.runs = true, false
			}
		}
	}
	f.findWriters()
	f.findUsers()
	return f
}

// keepsOut reports whether a setting keeps the service out of any group.
func (s *service) keepsOut() bool { return !s.Allows("group") || !s.Allows("checkpoint") }

// isFree reports whether drover decides which group the service is in.
func (s *service) isFree() bool { return !s.keepsOut() && s.Settings.Group == "" }

func (s *service) dependsOn(other *service) bool {
	return slices.ContainsFunc(s.DependsOn, func(d spec.Dependency) bool { return d.Agent == other.Name })
}

func (s *service) findData(all []spec.Spec) {
	mounts := s.Mounts(all...)
	var variables []string
	if c := s.container; c != nil {
		variables = c.Variables
		for target, name := range c.Volumes { // the anonymous ones, which its image may have declared
			mounts = slices.DeleteFunc(mounts, func(m spec.Mounted) bool { return m.Target == target && m.Source == "" })
			if !slices.ContainsFunc(mounts, func(m spec.Mounted) bool { return m.Target == target }) {
				mounts = append(mounts, spec.Mounted{Kind: spec.KindVolume, Source: name, Target: target})
			}
		}
	}
	coverage, _ := s.Coverage(mounts, spec.Surroundings{}) // what it refuses is not covered
	for _, c := range coverage.Covered {
		s.places = append(s.places, cmp.Or(c.Location(), "volume/"+s.Name+":"+c.Target))
	}
	// Without a container, the volume that a database's image declares is not yet known.
	s.database = (s.places != nil || s.container == nil) && s.Known(variables...).Kind == known.Database
}

func (f *finder) findWriters() {
	exactly, shared := map[string][]*service{}, map[string]bool{}
	for _, s := range f.services {
		for _, place := range s.places {
			exactly[place] = append(exactly[place], s)
		}
	}
	for place := range exactly {
		var writers []*service
		var holders []string
		for folder := place; path.Dir(folder) != folder; folder = path.Dir(folder) {
			for _, s := range exactly[folder] {
				if holders = append(holders, folder); !slices.Contains(writers, s) {
					writers = append(writers, s)
				}
			}
		}
		f.writers[place] = writers
		for _, folder := range holders {
			shared[folder] = shared[folder] || len(writers) > 1
		}
	}
	for _, s := range f.services {
		s.hasHome = slices.ContainsFunc(s.places, func(place string) bool { return !shared[place] })
	}
}

func (f *finder) findUsers() {
	databases := slices.DeleteFunc(slices.Clone(f.services), func(s *service) bool { return !s.database })
	for _, s := range f.services {
		hosts := sync.OnceValue(s.hosts)
		for _, db := range databases {
			isNamed := func(name string) bool { return hosts()[strings.ToLower(name)] }
			if db.Service != s.Service && db.Project == s.Project && (s.dependsOn(db) || slices.ContainsFunc(db.names(), isNamed)) {
				db.users = append(db.users, s)
			}
		}
	}
}

// names are those under which other containers reach the service.
func (s *service) names() []string {
	names := []string{s.Name, s.Service, cmp.Or(s.Hostname, s.Name)}
	for _, endpoint := range s.Networks {
		names = append(names, endpoint.Aliases...)
	}
	return names
}

// The ways to name a host. Each finds one, or a list of them, with or without ports.
var hostPatterns = []*regexp.Regexp{
	regexp.MustCompile(`://(?:[^/\s]*@)?([\w.:,-]+)`),
	regexp.MustCompile(`(?:^|[=\s"'(])((?:[\w.-]+:\d+,?)+)(?:$|[\s"'/);])`),
	regexp.MustCompile(`host[\w-]*=["']?([\w.:,-]+)`),
}

// hosts returns the hosts that the service's environment and command name, in lower case.
func (s *service) hosts() map[string]bool {
	texts, found := slices.Concat(s.Entrypoint, s.Command), map[string]bool{}
	for key, value := range s.Environment {
		if value != nil {
			texts = append(texts, key+"="+*value)
		}
	}
	for _, text := range texts {
		for _, pattern := range hostPatterns {
			for _, match := range pattern.FindAllStringSubmatch(strings.ToLower(text), -1) {
				for address := range strings.SplitSeq(match[1], ",") {
					host, _, _ := strings.Cut(address, ":")
					found[host] = true
				}
			}
		}
	}
	return found
}
