package compose

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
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

// lossyValues warns of variables that YAML reads as numbers or dates, and writes back as other text, such as 1.10 or 010.
func (all sources) lossyValues() (warnings []string) {
	for _, s := range all {
		for _, document := range s.documents {
			for _, service := range entries(child(document, "services")) {
				for _, e := range entries(child(service.value, "environment")) {
					var read any
					if slices.Contains([]string{"!!int", "!!float", "!!timestamp"}, e.value.ShortTag()) && e.value.Decode(&read) == nil && fmt.Sprint(read) != e.value.Value {
						warnings = append(warnings, fmt.Sprintf("%s, line %d: YAML reads %s as a number or a date, which changes how it is written; put it in quotes", s.name(), e.line, e.key))
					}
				}
			}
		}
	}
	return warnings
}
