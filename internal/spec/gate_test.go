package spec

import (
	"strings"
	"testing"
)

func TestAGateSettingThatCouldNotWorkIsRefused(t *testing.T) {
	for settings, says := range map[string]string{
		`{fail_on: ["a("]}`:                         "missing closing )",
		`{fail_on: ["error|"]}`:                     "matches an empty line",
		`{ready_url: "http://n8n:5678/ready"}`:      "http://localhost:8080/ready",
		`{ready_url: "http://localhost:70000"}`:     "the container's own port",
		`{ready_url: "http://a:b@localhost/ready"}`: "the container's own port",
	} {
		var p parser
		if p.settings(fromYAML(t, settings)); p.err == nil || !strings.Contains(p.err.Error(), says) {
			t.Errorf("%s: got %v, want %q", settings, p.err, says)
		}
	}
}
