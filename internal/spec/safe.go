package spec

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/spec/known"
)

// safeKeys are the settings that protect an agent while they are unset.
var safeKeys = []string{"checkpoint", "compare", "group", "preset", "probation"}

// Allows reports whether the default of one of safeKeys may apply.
func (s Spec) Allows(key string) bool { return s.SafeDefaults && !slices.Contains(s.Settings.Off, key) }

// Known returns what drover knows of the spec's image. variables are those that the image sets, where that is known.
func (s Spec) Known(variables ...string) known.Image {
	switch {
	case !s.Allows("preset"):
		return known.Image{}
	case s.Settings.Preset != "":
		return known.Named(s.Settings.Preset)
	}
	return known.For(s.Image, func(name string) bool {
		if folder, set := s.Environment[name]; set { // an env_file gives it to the database's users too, who do not mount it
			return folder != nil && slices.ContainsFunc(s.Volumes, func(m Mount) bool { return within(path.Clean(*folder), path.Clean(m.Target)) })
		}
		return slices.Contains(variables, name)
	})
}

// Upstreams returns the services that a known proxy depends on, and whose names it resolves only as it starts.
func (s Spec) Upstreams() (agents []string) {
	if len(s.DependsOn) == 0 || s.Known().Kind != known.Proxy {
		return nil
	}
	for _, dep := range s.DependsOn {
		if dep.Condition != ServiceCompleted {
			agents = append(agents, dep.Agent)
		}
	}
	return agents
}

// turnedOff returns those of safeKeys that a service's x-drover turns off.
func turnedOff(value any, s Settings) (keys []string) {
	entries, _ := value.(map[string]any)
	for _, name := range safeKeys {
		if entries[name] != nil && (isOff(entries[name]) || name == "probation" && s.Probation == 0) {
			keys = append(keys, name)
		}
	}
	return keys
}

func (p *parser) checkPreset(name string) {
	if name == "" || known.Named(name).Name != "" {
		return
	}
	var names []string
	for _, image := range known.All() {
		names = append(names, image.Name)
	}
	p.refuse(SettingsKey+".preset", "drover knows no image named %q; the names are %s", name, strings.Join(names, ", "))
}

// warnOfLoneGroups catches a misspelt name, which would part a service from its database without a word.
func (p *parser) warnOfLoneGroups(services []string, specs map[string]Spec) {
	members := map[string]int{}
	for _, s := range specs {
		members[s.Settings.Group]++
	}
	for _, p.service = range services {
		if name := specs[p.service].Settings.Group; name != "" && members[name] == 1 && len(p.agents[p.service]) == 1 && p.singleAgent == "" {
			p.warn(SettingsKey+".group", fmt.Sprintf("no other service names the group %q, so its data is saved and rewound alone; check the spelling, or write `group: false`", name))
		}
	}
}
