package compose

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/spec"
)

// inheritDefaults gives the services of each include the defaults of its files, the nearest include first. It
// returns the x-drover-project of the top files, which the server applies to all services, with the includes' providers.
func (p *Project) inheritDefaults(top sources) (any, error) {
	var providers any
	for _, included := range p.included {
		if own, ok := included.files.projectSettings().(map[string]any); ok {
			providers = spec.Inherit(providers, own["models"])
		}
		defaults, err := spec.ProjectDefaults(included.files.projectSettings())
		if err != nil {
			p.sources = included.files // so that the error is not placed in another file that has the same key
			return nil, err
		}
		for name := range included.services {
			s, active := p.model.Services[name]
			if !active || defaults == nil {
				continue
			}
			if s.Extensions == nil {
				s.Extensions = types.Extensions{}
			}
			s.Extensions[spec.SettingsKey] = spec.Inherit(defaults, s.Extensions[spec.SettingsKey])
			p.model.Services[name] = s
		}
	}
	settings := top.projectSettings()
	if providers != nil {
		settings = spec.Inherit(map[string]any{"models": providers}, settings)
	}
	_, err := spec.ProjectDefaults(settings)
	if err != nil {
		p.sources = top
	}
	return settings, err
}

// projectSettings merges the files' x-drover-project by drover's rules. The library would drop that of an
// included file, join two commands into one, and refuse `checkpoint: false` over a mapping.
func (all sources) projectSettings() any {
	merged := map[string]any{}
	for _, s := range all {
		for _, document := range s.documents {
			if node := child(document, spec.ProjectKey); node != nil {
				dropOverridden(merged, entry{key: spec.ProjectKey, value: node})
				merged[spec.ProjectKey] = spec.Inherit(merged[spec.ProjectKey], s.plain(node))
			}
		}
	}
	return merged[spec.ProjectKey]
}

// dropOverridden removes from earlier files' settings what an entry tags with !reset or !override.
func dropOverridden(earlier map[string]any, e entry) {
	if e.value.Tag == "!reset" || e.value.Tag == "!override" {
		delete(earlier, e.key)
	} else if inner, ok := earlier[e.key].(map[string]any); ok {
		for _, below := range entries(e.value) {
			dropOverridden(inner, below)
		}
	}
}

// plain returns a node's value with its variables filled in. Scalars are text, as settings take them.
func (s source) plain(node *yaml.Node) any {
	switch {
	case node.Tag == "!reset", node.ShortTag() == "!!null":
		return nil
	case node.Kind == yaml.SequenceNode:
		list := []any{}
		for _, e := range entries(node) {
			list = append(list, s.plain(e.value))
		}
		return list
	case node.Kind == yaml.MappingNode:
		mapping := map[string]any{}
		for _, e := range entries(node) {
			if _, taken := mapping[e.key]; !taken {
				mapping[e.key] = s.plain(e.value)
			}
		}
		return mapping
	}
	return s.expand(node.Value)
}

var renamedKey = regexp.MustCompile(spec.ProjectKey + `-\d+-\d+`)

// renameProjectKey returns the text of the nth top file with x-drover-project renamed, so that the library
// does not try to merge it with another file's. It still checks its variables.
func (s source) renameProjectKey(n int) []byte {
	lines := bytes.SplitAfter(s.text, []byte("\n"))
	for i, document := range s.documents {
		for _, e := range entries(document) {
			if e.key == spec.ProjectKey && n+i > 0 && e.line <= len(lines) {
				lines[e.line-1] = bytes.Replace(lines[e.line-1], []byte(e.key), fmt.Appendf(nil, "%s-%d-%d", e.key, n, i), 1)
			}
		}
	}
	return bytes.Join(lines, nil)
}
