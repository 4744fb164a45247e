package compose

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestTheExamplesOfRealAgentsLoad(t *testing.T) {
	t.Setenv("OPENCLAW_GATEWAY_TOKEN", "token")
	for _, name := range []string{"openclaw", "hermes"} {
		project, err := Load(t.Context(), Options{Files: []string{"../../../examples/" + name + "/compose.yaml"}})
		check(t, err)
		s := project.Specs[0].Settings
		if own := project.Specs[0]; own.Known().Name != name || !own.Allows("checkpoint") || !own.Allows("probation") {
			t.Errorf("%s does not get the defaults of its image: %+v", name, s)
		} else if name == "hermes" && !slices.Contains(own.Command, "--no-supervise") {
			t.Errorf("with %q, Hermes would hide its crashes", own.Command)
		}
		if len(project.Warnings) > 0 || s.Drain == nil || s.Undrain == nil || s.Prompt == nil {
			t.Errorf("%s has %+v, with the warnings %q", name, s, project.Warnings)
		}
		for _, command := range [][]string{s.Busy, s.Drain, s.Undrain, s.Prompt} {
			if len(command) == 0 || command[0] != "sh" {
				continue
			}
			if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", command[2]).CombinedOutput(); err != nil || strings.Contains(command[2], "$$") {
				t.Errorf("%s: %q is not the script that was meant: %s", name, command[2], out)
			}
		}
	}
}
