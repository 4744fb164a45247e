package e2e

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/test/enginetest"
)

func (r result) without(t *testing.T, phrase string) {
	t.Helper()
	if strings.Contains(r.stdout+r.stderr, phrase) {
		t.Errorf("the output has %q: %s", phrase, r)
	}
}

func TestTheCommandLineSaysWhatHappenedToTheContainer(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{})
	const project = `
services:
  a: {image: "${P}-app", network_mode: none, x-drover: {min_uptime: 100ms, prompt: [/agent, echo]}}
`
	s.mustApply(project)
	s.run("send", "a", "hello").expect(t, 0).without(t, "its turn")
	s.apply(project).expect(t, 0, "1 unchanged").without(t, "succeeded")

	slower := strings.Replace(project, "100ms", "200ms", 1)
	s.apply(slower, "--dry-run").expect(t, 0, "settings would be updated").without(t, "unchanged")
	s.apply(slower).expect(t, 0, "settings updated", "min_uptime").without(t, "unchanged")

	s.run("rm", "--keep", "a").expect(t, 0, "forgotten").without(t, "removed")
	s.run("ops").expect(t, 0, "forgotten").without(t, "removed")
	s.mustApply(slower)
	s.run("rm", "a").expect(t, 0, "removed")
}
