package compose

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/spec"
)

// collecting is held while the library's warnings are collected: its only outlet is logrus's global logger.
var collecting sync.Mutex

// libraryWarnings returns what the Compose library warns of during load, such as a variable that is not set.
func libraryWarnings(load func(*collector)) []string {
	collecting.Lock()
	defer collecting.Unlock()
	var warnings collector
	before := logrus.StandardLogger().ReplaceHooks(logrus.LevelHooks{logrus.WarnLevel: {&warnings}})
	defer logrus.StandardLogger().ReplaceHooks(before)
	load(&warnings)
	return warnings
}

type collector []string

func (*collector) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

func (c *collector) Fire(e *logrus.Entry) error {
	if !strings.Contains(e.Message, "`version` is obsolete") { // it does no harm
		*c = append(*c, e.Message)
	}
	return nil
}

// idleSettings warns of an x-drover at the top level that has no anchor, and so can reach no service.
func (all sources) idleSettings() (warnings []string) {
	for _, s := range all {
		for _, document := range s.documents {
			if node := child(document, spec.SettingsKey); node != nil && !hasAnchor(node) {
				warnings = append(warnings, fmt.Sprintf("%s, line %d: %s has no effect at the top level; put it in a service, or its settings under %s.defaults",
					s.name(), node.Line, spec.SettingsKey, spec.ProjectKey))
			}
		}
	}
	return warnings
}

func hasAnchor(node *yaml.Node) bool {
	return node.Anchor != "" || slices.ContainsFunc(node.Content, hasAnchor)
}
