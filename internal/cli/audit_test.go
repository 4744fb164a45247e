package cli

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

func TestAnEntrySaysWhatHappenedInWords(t *testing.T) {
	for want, e := range map[string]api.Entry{
		"crashed, exit code 137, out of memory, and 4 more like it": {
			Action: api.ActionCrash, Outcome: api.Crashed, Details: api.Details{ExitCode: new(137), OOM: true, Dropped: 4},
		},
		"available, 4 entries lost":                    {Action: api.ActionStore, Outcome: api.Available, Details: api.Details{Dropped: 4}},
		"gave up, a receiver may have missed":          {Action: api.ActionNotify, Outcome: "gave_up"},
		"started, for an operation on another agent":   {Action: api.ActionDependency, Outcome: "started"},
		"skipped, an agent that it needs is not ready": {Outcome: "skipped", Details: api.Details{Reason: api.Dependency}},
		"skipped, a later request decided otherwise":   {Outcome: "skipped", Details: api.Details{Reason: api.SkipSuperseded}},
	} {
		if got := entryLine(e); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestTheContainersImageIsShownBeforeTheSpecs(t *testing.T) {
	if got, want := images(api.Agent{Image: "app:2.0", ContainerImage: "app:1.4"}), "app:1.4 (spec: app:2.0)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
