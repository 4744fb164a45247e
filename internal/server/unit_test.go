package server

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTheSystemdUnitLetsACredentialHelperWriteInItsHome(t *testing.T) {
	unit, err := os.ReadFile("../../packaging/deb/drover.service")
	if err != nil {
		t.Fatal(err)
	}
	settings := map[string][]string{}
	for line := range strings.Lines(string(unit)) {
		key, value, _ := strings.Cut(line, "=")
		settings[key] = append(settings[key], strings.Fields(value)...)
	}
	if settings["ProtectHome"] != nil {
		t.Error("ProtectHome covers /root, whatever ReadWritePaths says of it")
	}
	for _, path := range []string{"-/root", "-/run/user/0", "-/tmp"} {
		if !slices.Contains(settings["ReadWritePaths"], path) {
			t.Errorf("ReadWritePaths lacks %s", path)
		}
	}
}
