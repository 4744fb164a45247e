package demo

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/server"
)

// Console is how the demo speaks to its user.
type Console struct {
	Printf, Notef func(format string, args ...any) // one line of results; one of progress
	Follow        func(context.Context, *client.Client, api.Operation) error
}

// Run serves the demo until ctx ends, and then removes all that it made. With no cfg.DataDir it uses a temporary one.
func Run(ctx context.Context, cfg server.Config, console Console) (err error) {
	docker := engine.New(zerolog.Nop())
	defer docker.Close() //nolint:errcheck // it never fails
	info, err := docker.Ping(ctx)
	if err != nil {
		return err
	}
	dir, removeFiles, err := dataDir(cfg.DataDir, info.Self != "")
	if err != nil {
		return err
	}
	project, instance := newProject(), ""
	defer func() {
		console.Notef("Removing the demo's containers, volumes, images and files…")
		ctx := context.WithoutCancel(ctx)
		err = errors.Join(err, project.removeCheckpoints(ctx, docker, dir))
		err = errors.Join(err, project.remove(ctx, docker, instance), removeFiles())
		project.removeNetworks(ctx, docker, console)
	}()
	cfg.DataDir = dir
	s, err := server.Open(cfg)
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error)
	go func() { served <- errors.Join(s.Serve(serving), s.Close()) }()

	instance, err = project.start(ctx, s, docker, info.Self, console)
	if ctx.Err() != nil {
		err = nil // Ctrl-C is how a demo ends
	} else if err != nil {
		stop()
	}
	return errors.Join(err, <-served)
}

// start returns the server's instance, which names its gateway's image. container is drover's own, if it runs in one.
func (p Project) start(ctx context.Context, s *server.Server, docker *engine.Docker, container string, console Console) (string, error) {
	token, err := os.ReadFile(filepath.Join(s.Dir(), server.TokenFile))
	if err != nil {
		return "", err
	}
	c, err := client.New(s.URL(), strings.TrimSpace(string(token)))
	if err != nil {
		return "", err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	if err != nil {
		return "", err
	}
	return status.Instance, p.bringUp(ctx, c, docker, s.Dir(), container, console)
}

// bringUp starts the agents and says what to try.
func (p Project) bringUp(ctx context.Context, c *client.Client, docker *engine.Docker, dir, container string, console Console) error {
	console.Notef("Building an image from this binary, and starting three agents and a stand-in for their model…")
	if err := p.Build(ctx, docker, Good); err != nil {
		return err
	}
	built, err := docker.Image(ctx, p.image())
	if err == nil {
		err = docker.Tag(ctx, built.ID, p.modelImage())
	}
	if err != nil {
		return err
	}
	op, err := c.Apply(ctx, api.ApplyRequest{Project: p.compose()})
	if err != nil {
		return err
	}
	if err := console.Follow(ctx, c, op); err != nil {
		return err
	}
	link, err := c.Link(ctx, "")
	if err != nil {
		return err
	}
	drover, err := invocation(dir, container)
	if err != nil {
		return err
	}
	console.Printf(welcome, link.URL, drover)
	return nil
}

const welcome = `
Open the page (the link works once; "%[2]s open" makes another):

  %[1]s

Five things to try in another terminal, with the page in view:

  # Ship an upgrade. Each agent finishes its task first.
  %[2]s demo ship good

  # Ship a broken one. One agent tries it and gets its old container back; the others are not touched.
  %[2]s demo ship broken

  # Ship one that stays up without working. It never opens the port that the old one had open.
  %[2]s demo ship stuck

  # Ship one that migrates its data and then crashes. The old container comes back on its old data.
  %[2]s demo ship migrating

  # Talk to an agent.
  %[2]s send scout "What are you working on?"

The agents call a stand-in, not a real model, through the gateway. It needs no key and costs nothing.
Any other command works that way too: ps, usage, history scout, logs -f scout, checkpoint ls scout, rollover scout, halt, audit.
Ctrl-C here removes the demo's containers, volumes, images and files.`
