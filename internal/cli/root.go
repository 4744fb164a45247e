// Package cli is drover's command line. Every command but serve, demo, restore, token reset and
// audit verify FILE is a client of the HTTP API. Nothing here exits: commands return errors.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Run carries out the command that args name.
func Run(ctx context.Context, args []string) error {
	return newApp(os.Stdin, os.Stdout, os.Stderr, os.LookupEnv).run(ctx, args)
}

// Command returns the tree of commands, from which the manual page is made.
func Command() *cobra.Command {
	return newApp(os.Stdin, os.Stdout, os.Stderr, os.LookupEnv).root()
}

func (a *app) run(ctx context.Context, args []string) error {
	defer a.close()
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	if cmd, _, err := root.Find(args); err == nil {
		readNumbersPlainly(cmd)
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.parsed {
		err = usageError(fmt.Errorf("%w\nSee `%s --help`", err, cmd.CommandPath()))
	}
	if strings.HasPrefix(cmd.CommandPath(), "drover hook") {
		return hookExit(err)
	}
	if err == nil && a.stdout.Err() != nil {
		return fmt.Errorf("writing the output: %w", a.stdout.Err())
	}
	if a.json || !a.parsed && slices.Contains(args, "--json") {
		return a.errorAsJSON(err)
	}
	return err
}

func (a *app) root() *cobra.Command {
	root := group("drover", "Supervise AI-agent containers on one Docker host")
	root.Long = `drover runs the services of a Compose file, and upgrades them between their tasks.
If a new container fails, drover brings the old one back. It records every change.

To try it, run "drover demo". To use it, leave "drover serve" running, and then run
"drover apply" in the folder of your Compose file.

Words that the commands use:
  agent       one container of a Compose service; NAME is its name or its service's
  spec        the agent's settings from the Compose file
  busy, idle  in the middle of a task, or not; a change waits for a busy agent
  revision    one image with one spec
  checkpoint  a saved copy of an agent's data
  operation   one change that was asked for; it has an ID and runs on the server

Commands find the server through DROVER_URL and DROVER_TOKEN, or else through the data
directory. They exit with 0 when done, 1 when they failed or were only partly done,
2 for bad usage or input, and 3 when someone else's lock or operation is in the way.`
	root.Version = buildInfo().String()
	root.SetVersionTemplate("drover {{.Version}}\n")
	root.SilenceErrors, root.SilenceUsage, root.DisableAutoGenTag = true, true, true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON, as the API gives it")
	root.PersistentFlags().StringVar(&a.dataFlag, "data-dir", "",
		"the server's data `directory` (default /var/lib/drover for root, else $XDG_STATE_HOME/drover)")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		a.parsed = err == nil
		return cmp.Or(err, refuseEmptyFlags(cmd), a.refuseEmptyVariables("DROVER_DATA_DIR"))
	}

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Inspect", psCommand(a), reportCommand(a), doctorCommand(a), showCommand(a), logsCommand(a), historyCommand(a),
		usageCommand(a), outdatedCommand(a), openCommand(a), opsCommand(a), auditCommand(a))
	section("Change agents", applyCommand(a), upgradeCommand(a), startCommand(a), stopCommand(a), restartCommand(a),
		rollbackCommand(a), checkpointCommand(a), rotateCommand(a), rmCommand(a), cancelCommand(a), haltCommand(a), resumeCommand(a))
	section("Work with agents", sendCommand(a), rolloverCommand(a), lockCommand(a), mcpCommand(a))
	section("Inside an agent", workCommand(a), busyCommand(a), idleCommand(a), bootstrapCommand(a), alertCommand(a), hookCommand(a))
	section("The server", serveCommand(a), demoCommand(a), statusCommand(a), healthCommand(a), tokenCommand(a),
		backupCommand(a), restoreCommand(a), notifyCommand(a))
	root.AddCommand(versionCommand(a), processesCommand(a), portsCommand(a), checkpointWorkerCommand(a), backupGuardCommand(a), gatewayCommand(a))
	return root
}
