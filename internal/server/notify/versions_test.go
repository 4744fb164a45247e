package notify

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

func TestAReleaseIsNotifiedWithBothVersions(t *testing.T) {
	e := api.Entry{Action: api.ActionRelease, Outcome: api.Available, Agent: "scout", Details: api.Details{From: "1.4.2", To: "1.4.3"}}
	if got := sentence(e, "ntfy", ""); headline(e) == "" || !strings.HasSuffix(got, "\nscout: 1.4.2 → 1.4.3") {
		t.Errorf("got %q", got)
	}
}
