package spec

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
)

// RefuseStraySettings finds drover's settings under a key that is misspelt or in the wrong place. Compose ignores
// every key that begins with x-, so the agent would quietly go without them.
func RefuseStraySettings(model map[string]any) *api.Error {
	for _, key := range slices.Sorted(maps.Keys(model)) {
		if key != ProjectKey && Resembles(key, ProjectKey, 3) && hasKeyOf(model[key], new(projectSettings).fields()) {
			return api.Invalidf(key, "unknown key; did you mean %s?", ProjectKey)
		}
	}
	services, _ := model["services"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(services)) {
		if name == SettingsKey || name == ProjectKey {
			return api.Invalidf("services."+name, "this is no service; %s goes inside a service, and %s at the top level", SettingsKey, ProjectKey)
		}
		service, _ := services[name].(map[string]any)
		if refusal := strayIn("services."+name, service, true); refusal != nil {
			return refusal
		}
	}
	return nil
}

func strayIn(path string, mapping map[string]any, isService bool) *api.Error {
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		settings := Resembles(key, SettingsKey, 2) && hasKeyOf(mapping[key], new(Settings).fields())
		switch inner, _ := mapping[key].(map[string]any); {
		case isService && key == SettingsKey:
		case key == ProjectKey && inner != nil:
			return api.Invalidf(path+"."+key, "it belongs at the top level; a service's own settings go under %s", SettingsKey)
		case isService && strings.HasPrefix(key, SettingsKey+"."):
			return api.Invalidf(path+"."+key, "unknown key; write %s: {%s: …}", SettingsKey, strings.TrimPrefix(key, SettingsKey+"."))
		case isService && (settings || Resembles(key, SettingsKey, 1) && key != "x-driver"):
			return api.Invalidf(path+"."+key, "unknown key; did you mean %s?", SettingsKey)
		case settings:
			return api.Invalidf(path+"."+key, "it is indented too far; %s goes directly under the service", SettingsKey)
		case !strings.HasPrefix(key, "x-"):
			if refusal := strayIn(path+"."+key, inner, false); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

// hasKeyOf tells a slip of the hand from another tool's key.
func hasKeyOf(value any, known fields) bool {
	mapping, _ := value.(map[string]any)
	return slices.ContainsFunc(slices.Collect(maps.Keys(mapping)), func(key string) bool { return known[key] != nil })
}

// Resembles reports whether a key becomes want, which is in lower case, with at most so many letters added, dropped or changed.
func Resembles(key, want string, slips int) bool {
	key = strings.ToLower(key)
	for key != "" && want != "" && key[0] == want[0] {
		key, want = key[1:], want[1:]
	}
	if key == "" || want == "" || slips == 0 {
		return len(key)+len(want) <= slips
	}
	return Resembles(key[1:], want, slips-1) || Resembles(key, want[1:], slips-1) || Resembles(key[1:], want[1:], slips-1)
}
