package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func statusCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the state of the server, Docker, the database and notifications",
		Args:  takes(0, 0),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			status, err := c.Status(ctx)
			if err != nil {
				return err
			}
			err = a.print(status, func() { a.printStatus(status) })
			if !status.Engine.OK { // the causes have been printed
				err = errors.Join(err, errors.New("the Docker engine is unreachable"))
			}
			if !status.Store.OK {
				err = errors.Join(err, errors.New("the store cannot be written"))
			}
			return err
		}),
	}
}

func (a *app) printStatus(s api.Status) {
	var f facts
	f.add("Version", s.Version)
	f.add("Instance", s.Instance)
	if s.Halted {
		f.add("Fleet", "halted, until `drover resume`")
	}
	f.add("Engine", health(s.Engine.Health), s.Engine.Endpoint)
	if s.Engine.Version != "" {
		f.add("", fmt.Sprintf("Docker %s, API %s", s.Engine.Version, s.Engine.APIVersion))
	}
	f.add("Store", health(s.Store))
	if run := s.LastRun; run != nil {
		f.add("Last run", fmt.Sprintf("%s %s, %s: %s", title(*run), run.ID, moment(run.CreatedAt), run.State), summary(*run))
	}
	if pull := s.UpgradePull; pull != nil {
		f.add("Scheduled upgrade", fmt.Sprintf("pulling %s since %s", pull.Image, moment(pull.Since)))
	} else if s.NextUpgrade != nil {
		f.add("Next upgrade", moment(*s.NextUpgrade)+", "+covered(s.AutoUpgrade))
	} else if s.AutoUpgrade > 0 {
		f.add("Next upgrade", "never: auto_upgrade is set for "+count(s.AutoUpgrade, "agent", "agents")+", but the server has no --upgrade-schedule")
	}
	f.add("Last backup", lastBackup(s.Backup))
	if s.Backup.Error != "" {
		f.add("", "the last scheduled one failed: "+s.Backup.Error)
	}
	if s.Backup.Next != nil {
		f.add("Next backup", moment(*s.Backup.Next))
	}
	for _, line := range s.Backup.Restore {
		f.add("Restore", line)
	}
	for _, receiver := range s.Notify {
		f.add("Notify", receiver.Name+": "+health(receiver.Health))
	}
	a.table(f)
}

func lastBackup(b api.BackupStatus) string {
	if b.LastWhole == nil {
		return "none with data; `drover backup --data FILE` takes one"
	}
	return moment(*b.LastWhole)
}

func covered(agents int) string {
	if agents == 0 {
		return "for 0 agents: set `auto_upgrade: true` under x-drover in the services that it should upgrade"
	}
	return "for " + count(agents, "agent", "agents") + " with auto_upgrade"
}

func health(h api.Health) string {
	switch {
	case h.OK:
		return "ok"
	case h.Since != nil:
		return "failing since " + moment(*h.Since) + ": " + h.Error
	}
	return "failing: " + h.Error
}

// troubles lists the problems of the whole server, which a reader of ps must know of to make sense of its rows.
func troubles(s api.Status) []string {
	var found []string
	if s.Halted {
		found = append(found, "the fleet is halted; `drover resume` starts it again")
	}
	if !s.Engine.OK {
		found = append(found, "the Docker engine is unreachable: "+s.Engine.Error)
	}
	if !s.Store.OK {
		found = append(found, "the store cannot be written: "+s.Store.Error)
	}
	return found
}
