package spec

import (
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
		_, set := s.Environment[name]
		return set || slices.Contains(variables, name)
	})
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
