package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func outdatedCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "outdated",
		Short: "List newer releases of the agents' images, without pulling them",
		Long: `Ask the registries for newer releases of the agents' images. Nothing is pulled.

TAG MOVED says that the agent's own tag now names another image. PATCH, MINOR and MAJOR are
the newest tags of each kind. FOLLOWS is the agent's "follow" setting: the largest step that
"drover upgrade --pull" may take. A release is "rejected" if it failed or was rolled back.
One above the release that the tag "stable" or "latest" names is a pre-release, and is
named below the table.`,
		Args: takes(0, 0),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			list, err := c.Releases(ctx, api.ReleaseQuery{Refresh: true})
			if err != nil {
				return err
			}
			if err := a.print(list, func() { a.printReleases(list.Items) }); err != nil {
				return err
			}
			unknown := 0
			for _, r := range list.Items {
				if r.Error != "" {
					unknown++
				}
			}
			if unknown > 0 {
				return fmt.Errorf("the releases of %s are not known", count(unknown, "agent", "agents"))
			}
			return nil
		}),
	}
}

func (a *app) printReleases(all []api.Releases) {
	if len(all) == 0 {
		a.printf(noAgents)
		return
	}
	rows := [][]string{{"NAME", "RUNNING", "TAG MOVED", "PATCH", "MINOR", "MAJOR", "FOLLOWS", "NOTE"}}
	var notes []string
	for _, r := range all {
		moved, note := "", "up to date"
		if r.Moved != nil {
			moved = "yes" + heldBack(*r.Moved)
		}
		switch {
		case r.Error != "":
			note = "not known: " + r.Error
		case r.Skipped != "":
			note = "not asked: " + r.Skipped
		case r.Next != "":
			note = "`drover upgrade --pull` takes " + r.Next
		case r.Uncompared != "":
			note = "not known: " + r.Uncompared
		case r.Notes != nil:
			note = "see below"
		case r.Moved != nil || r.Patch != nil || r.Minor != nil || r.Major != nil:
			note = ""
		}
		rows = append(rows, dashed(r.Agent, r.Version, moved, release(r.Patch), release(r.Minor), release(r.Major), r.Follow, note))
		notes = append(notes, r.Notes...)
		if r.FileImage != "" {
			notes = append(notes, followedNote(r.Agent, r.Image, r.FileImage))
		}
	}
	a.table(rows)
	a.printNotes(notes)
}

func release(r *api.Release) string {
	if r == nil {
		return ""
	}
	return r.Tag + heldBack(*r)
}

func heldBack(r api.Release) string {
	switch {
	case r.Rejected:
		return " (rejected)"
	case r.WaitUntil != nil:
		return ", too new until " + moment(*r.WaitUntil)
	}
	return ""
}

func followedNote(name, image, inFile string) string {
	return fmt.Sprintf("%s has followed a release, and its file says %s; before going back to Compose, write `image: %s` there", name, inFile, image)
}

// printNotes prints the lines that follow a table.
func (a *app) printNotes(notes []string) {
	if len(notes) > 0 {
		a.printf("")
	}
	for _, note := range notes {
		a.printf("%s", terminal.OneLine(note))
	}
}
