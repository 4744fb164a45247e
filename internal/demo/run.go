package demo

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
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
	project := newProject()
	defer func() {
		console.Notef("Removing the demo's containers, volumes, images and files…")
		ctx := context.WithoutCancel(ctx)
		err = errors.Join(err, project.removeCheckpoints(ctx, docker, dir))
		err = errors.Join(err, project.remove(ctx, docker), removeFiles())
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

	err = project.start(ctx, s, docker, info.Self, console)
	if ctx.Err() != nil {
		err = nil // Ctrl-C is how a demo ends
	} else if err != nil {
		stop()
	}
	return errors.Join(err, <-served)
}

// start brings the agents up and says what to try. container is drover's own, if it runs in one.
func (p Project) start(ctx context.Context, s *server.Server, docker *engine.Docker, container string, console Console) error {
	token, err := os.ReadFile(filepath.Join(s.Dir(), server.TokenFile))
	if err != nil {
		return err
	}
	c, err := client.New(s.URL(), strings.TrimSpace(string(token)))
	if err != nil {
		return err
	}
	defer c.Close()
	console.Notef("Building an image from this binary, and starting three agents…")
	if err := p.Build(ctx, docker, Good); err != nil {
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
	drover, err := invocation(s.Dir(), container)
	if err != nil {
		return err
	}
	console.Printf(welcome, link.URL, drover)
	return nil
}

const welcome = `
Open the page (the link works once; "%[2]s open" makes another):

  %[1]s

Four things to try in another terminal, with the page in view:

  # Ship an upgrade. Each agent finishes its task first.
  %[2]s demo ship good

  # Ship a broken one. One agent tries it and gets its old container back; the others are not touched.
  %[2]s demo ship broken

  # Ship one that migrates its data and then crashes. The old container comes back on its old data.
  %[2]s demo ship migrating

  # Talk to an agent.
  %[2]s send scout "What are you working on?"

Any other command works that way too: ps, logs -f scout, checkpoint ls scout, rollover scout, halt, audit.
Ctrl-C here removes the demo's containers, volumes, images and files.`
