package releases

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/internal/spec"
)

const watchtowerLabel = "com.centurylinklabs.watchtower.enable"

// Covered counts the agents that a scheduled upgrade would look at.
func (f *Finder) Covered() (count int) {
	for _, e := range f.Roster.All() {
		if e.Spec.Settings.AutoUpgrade && !e.Spec.Settings.Pinned && e.Desired == api.StateRunning {
			count++
		}
	}
	return count
}

// ScheduleNotes tell the person who applies a project where it looks as if it were upgraded by itself, and is not.
func ScheduleNotes(specs []spec.Spec, takeover, scheduled bool) (notes []string) {
	var labelled []string
	automatic, watchtower := false, ""
	for _, s := range specs {
		automatic = automatic || s.Settings.AutoUpgrade
		if enabled, _ := strconv.ParseBool(s.Labels[watchtowerLabel]); enabled && !s.Settings.AutoUpgrade && !slices.Contains(labelled, s.Service) {
			labelled = append(labelled, s.Service)
		}
		if repository, _, _ := registry.Split(s.Image); path.Base(repository) == "watchtower" {
			watchtower = s.Service
		}
	}
	advice := "set `auto_upgrade: true` under x-drover"
	if !scheduled {
		advice += ", and start the server with --upgrade-schedule"
	}
	switch {
	case takeover && labelled != nil:
		notes = append(notes, fmt.Sprintf("drover does not read Watchtower's label, and will not upgrade %s by itself; %s", strings.Join(labelled, ", "), advice))
	case takeover && !automatic && (scheduled || watchtower != ""):
		notes = append(notes, "drover will upgrade none of these services by itself; for those that it should, "+advice)
	case automatic && !scheduled:
		notes = append(notes, "auto_upgrade has no effect, since the server has no --upgrade-schedule")
	}
	if takeover && watchtower != "" {
		notes = append(notes, "the service "+watchtower+" would go on replacing containers, with no drain, gate or checkpoint; remove it from the file")
	}
	return notes
}
