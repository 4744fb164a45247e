package spec

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/docker/go-units"
)

// Public lists the settings that are set, as "key: value". A command shows only its program, and free text
// only that it is set, since either may hold a secret.
func (s Settings) Public() []string {
	lines := publicFields("", reflect.ValueOf(s))
	for _, key := range s.Off {
		lines = append(lines, key+": false")
	}
	return lines
}

func publicFields(prefix string, settings reflect.Value) (lines []string) {
	for field, value := range settings.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if value.IsZero() || name == "" || name == "gateway" || name == "off" {
			continue
		}
		key := prefix + name
		if value = reflect.Indirect(value); value.Kind() != reflect.Struct {
			lines = append(lines, key+": "+publicValue(key, value.Interface()))
		} else if inner := publicFields(key+".", value); inner != nil {
			lines = append(lines, inner...)
		} else {
			lines = append(lines, key+": true")
		}
	}
	return lines
}

func publicValue(key string, value any) string {
	switch value := value.(type) {
	case []string:
		if key == "models" || key == "may_message" || strings.HasPrefix(key, "checkpoint.") || len(value) == 0 {
			return strings.Join(value, ", ")
		}
		program, _, spaced := strings.Cut(value[0], " ")
		if spaced || len(value) > 1 {
			program += " …"
		}
		return program
	case string:
		if key != "follow" && key != "group" && key != "preset" && key != "rollover.handover" && !strings.HasPrefix(key, "checkpoint.") {
			return "(set)"
		}
	case int64:
		if key == "max_memory" || key == "checkpoint.max_size" {
			return units.BytesSize(float64(value))
		}
	}
	return fmt.Sprint(value)
}

// Dependencies names the agents that it depends on, and those of them that it restarts with.
func (s Spec) Dependencies() (all, restartsWith []string) {
	for _, dep := range s.DependsOn {
		all = append(all, dep.Agent)
		if dep.Restart {
			restartsWith = append(restartsWith, dep.Agent)
		}
	}
	return all, restartsWith
}
