package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/compose"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

type applyFlags struct {
	compose.Options
	api.RunOptions
	prune, takeover, build bool
}

func applyCommand(a *app) *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Run the services of a Compose file as agents",
		Long: `Run the services of a Compose file as agents.

drover finds and reads the files as "docker compose up" does. It replaces only the agents
whose image or spec has changed, each once it is idle. If a new container fails, the old
one comes back.`,
		Example: `  drover apply --dry-run     show what would change
  drover apply --takeover    take over the containers that Compose is running`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.apply(cmd.Context(), f) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.Files, "file", "f", nil, "a Compose `file`, or - for standard input; repeat it to merge several")
	flags.StringVarP(&f.Name, "project", "p", "", "the project's `name` (default: the name in the file, or else the folder's name)")
	flags.StringArrayVar(&f.EnvFiles, "env-file", nil, "read variables from this `file` instead of .env")
	flags.StringArrayVar(&f.Profiles, "profile", nil, "a `profile` to turn on")
	flags.BoolVar(&f.prune, "prune", false, "remove the project's agents that are no longer in the file")
	flags.BoolVar(&f.takeover, "takeover", false, "take over containers that Compose or docker started under the same names; volumes are kept")
	flags.BoolVar(&f.build, "build", false, "build images even if they exist")
	runFlags(cmd, &f.RunOptions)
	a.operationFlags(cmd)
	return cmd
}

func (a *app) apply(ctx context.Context, f applyFlags) error {
	f.Stdin = a.stdin
	project, err := compose.Load(ctx, f.Options)
	if err != nil {
		return usageError(err)
	}
	for _, warning := range project.Warnings {
		a.warn(warning)
	}
	c, err := a.client()
	if err != nil {
		return err
	}
	docker := engine.New(zerolog.Nop())
	defer docker.Close() //nolint:errcheck // It never fails.
	builds, err := neededBuilds(ctx, docker, project, f.build)
	if err != nil {
		return err
	}
	req := project.Request
	req.RunOptions, req.Takeover, req.Prune = f.RunOptions, f.takeover, req.Prune || f.prune
	if !f.DryRun {
		if err := a.buildAll(ctx, a.pullPublished(ctx, docker, builds)); err != nil {
			return err
		}
		a.addLoginsAndHashes(ctx, project, &req)
	}
	op, err := c.Apply(ctx, req)
	if err == nil && f.DryRun && !a.detach {
		op, err = a.planWith(ctx, op, slices.Concat(buildNotes(builds), pullNotes(project.Specs)))
	}
	if err != nil {
		return err
	}
	return a.follow(ctx, op)
}

func neededBuilds(ctx context.Context, docker *engine.Docker, project *compose.Project, all bool) ([]compose.Build, error) {
	return project.Builds(all, func(image string) (bool, error) {
		_, err := docker.Image(ctx, image)
		if errors.Is(err, engine.ErrNotFound) {
			return false, nil
		}
		return err == nil, err
	})
}

// pullPublished pulls the images that need no build if their registry has them, and returns the builds that remain.
func (a *app) pullPublished(ctx context.Context, docker *engine.Docker, builds []compose.Build) []compose.Build {
	return slices.DeleteFunc(builds, func(build compose.Build) bool {
		if !build.Published {
			return false
		}
		a.notef("Pulling %s for %s", build.Image, build.Service)
		err := docker.Pull(ctx, spec.Spec{Image: build.Image, Platform: build.Platform}, nil, nil)
		if err != nil {
			a.warn(fmt.Sprintf("%s is built instead: %v", build.Service, err))
		}
		return err == nil
	})
}

// buildAll builds nothing if it can tell that one of the builds would fail.
func (a *app) buildAll(ctx context.Context, builds []compose.Build) error {
	for _, build := range builds {
		if build.Problem != nil {
			return usageError(build.Problem)
		}
	}
	for _, build := range builds {
		a.notef("Building %s for %s", build.Image, build.Service)
		if err := build.Run(ctx, a.stderr); err != nil {
			return err
		}
	}
	return nil
}

// addLoginsAndHashes adds what the server cannot find out: the user's registry logins, and the hashes by which
// Compose recognises its containers. An apply works without either.
func (a *app) addLoginsAndHashes(ctx context.Context, project *compose.Project, req *api.ApplyRequest) {
	logins, warnings := engine.Credentials(project.Images())
	hashes, err := project.Hashes(ctx)
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("`docker compose` may not see the containers that this apply makes: %v", err))
	}
	for _, warning := range warnings {
		a.warn(warning)
	}
	req.RegistryAuth, req.ComposeHashes = logins, hashes
}

// planWith waits for the server's plan, and adds notes about images that a real apply would build or pull first.
func (a *app) planWith(ctx context.Context, op api.Operation, notes []string) (_ api.Operation, err error) {
	for !op.State.Final() {
		if op, err = a.await(ctx, op.ID, time.Minute); err != nil {
			return op, err
		}
	}
	op.Result.Notes = append(op.Result.Notes, notes...)
	return op, nil
}

func buildNotes(builds []compose.Build) (notes []string) {
	for _, build := range builds {
		note := fmt.Sprintf("image %s would be built first, and its agents replaced if it changes", build.Image)
		if build.Problem != nil {
			note = fmt.Sprintf("image %s cannot be built: %v", build.Image, build.Problem)
		}
		if build.Published {
			note = fmt.Sprintf("image %s would be pulled; if that fails, %s", build.Image, note)
		}
		notes = append(notes, note)
	}
	return notes
}

func pullNotes(specs []spec.Spec) (notes []string) {
	for _, s := range specs {
		note := fmt.Sprintf("image %s would be pulled first if it came from a registry (pull_policy), and its agents replaced if it changes", s.Image)
		if s.PullPolicy == "always" && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}
