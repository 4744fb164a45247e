package e2e

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/drover/drover/internal/test/enginetest"
)

func TestAnApplyGivesAnAgentTheSecretThatWasMovedIntoPlace(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("agent", enginetest.Behaviour{})
	key, next := s.write("key", "old"), s.write("key.new", "new") // both are older than the container
	file := fmt.Sprintf(`
services:
  scout: {image: %s, network_mode: none, secrets: [key], x-drover: {min_uptime: 100ms}}
secrets:
  key: {file: %s}
`, s.ref("agent"), key)
	s.mustApply(file)
	name := s.name("scout")
	expect := func(says, reads string, flags ...string) {
		t.Helper()
		if r := s.apply(file, flags...); r.code != 0 || !regexp.MustCompile(name+`( is up on \w+)?: `+says).MatchString(r.stdout) {
			t.Fatalf("apply %v does not say %q: %s", flags, says, r)
		}
		if r := s.exec(name, enginetest.Agent, "cat", "/run/secrets/key"); r.stdout != reads {
			t.Fatalf("after apply %v the agent does not read %q: %s", flags, reads, r)
		}
	}
	expect("unchanged", "old")
	check(t, os.Rename(next, key))
	expect("would be restarted", "old", "--dry-run")
	expect("restarted", "new")
	expect("unchanged", "new")
}
