package spec

import (
	"maps"
	"slices"
)

// The keys of a Compose file that hold drover's settings.
const (
	SettingsKey = "x-drover"         // of a service
	ProjectKey  = "x-drover-project" // at the top level, where x-drover is left free for users' anchors
)

// ProjectDefaults checks the value of x-drover-project, and returns its `defaults`.
func ProjectDefaults(value any) (map[string]any, error) {
	var p parser
	defaults := p.decodeProjectSettings(value)
	if p.err != nil {
		return nil, p.err
	}
	return defaults, nil
}

// decodeProjectSettings decodes x-drover-project. The defaults are checked by themselves, so that a mistake is named
// where it was made, even if every service overrides it.
func (p *parser) decodeProjectSettings(value any) (defaults map[string]any) {
	var s projectSettings
	p.fill(ProjectKey, value, s.fields())
	p.decodeProviders(s.providers)
	p.decodeSettings(ProjectKey+".defaults", s.defaults)
	return s.defaults
}

// Inherit returns settings laid over defaults, and changes neither. Mappings are merged key by key, and `exclude`
// lists are joined. `true` turns on a mapping of the defaults as it stands, and null says nothing. Any other
// value replaces the default.
func Inherit(defaults, own any) any {
	under, isMapping := defaults.(map[string]any)
	if own == nil {
		return defaults
	}
	over, merges := own.(map[string]any)
	if !isMapping || !merges {
		return own
	}
	merged := map[string]any{}
	maps.Copy(merged, under)
	for key, value := range over {
		first, hadList := under[key].([]any)
		more, isList := value.([]any)
		_, hadMapping := under[key].(map[string]any)
		switch on, _ := boolean(value); {
		case key == "exclude" && hadList && isList:
			merged[key] = slices.Concat(first, more)
		case !hadMapping || !on:
			merged[key] = Inherit(under[key], value)
		}
	}
	return merged
}
