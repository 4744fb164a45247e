package spec

import (
	"slices"
	"testing"
)

func TestPublicSettingsLeaveOutArgumentsAndFreeText(t *testing.T) {
	got := Settings{Busy: []string{"curl", "secret"}, Rollover: &Rollover{Request: "secret"}, MaxMemory: 2 << 30, Follow: "patch"}.Public()
	if want := []string{"busy: curl …", "rollover.request: (set)", "max_memory: 2GiB", "follow: patch"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
