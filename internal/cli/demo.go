package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
	"github.com/drover/drover/internal/demo"
	"github.com/drover/drover/internal/engine"
)

const demoFromImage = `the demo's agents run drover's own binary, so it must be one for Linux. Run it from its image:

  docker build -t drover .
  docker run --rm -it -p 127.0.0.1:7420:7420 -v /var/run/docker.sock:/var/run/docker.sock drover demo`

// demoScript is the drover command that the demo leaves in its data directory, for another terminal.
const demoScript = "drover"

func demoCommand(a *app) *cobra.Command {
	var opts serveOptions
	cmd := group("demo", "Serve three example agents, and remove them again on Ctrl-C", demoShipCommand(a), demoAgentCommand(a))
	cmd.PreRunE = a.flagsFromEnv
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if runtime.GOOS != "linux" {
			return errors.New(demoFromImage)
		}
		if !cmd.Flags().Changed("listen") && !isFree(opts.listen) {
			opts.listen = "127.0.0.1:0"
		}
		// Until it has cleared up, no second Ctrl-C, closed terminal or closed pipe may end the process.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		signal.Ignore(syscall.SIGPIPE)
		return a.runDemo(ctx, opts)
	}
	cmd.Flags().StringVar(&opts.listen, "listen", defaultListen, "the `address` of the API and the page; if the default is taken, any free port")
	cmd.Flags().StringVar(&opts.publicURL, "public-url", "", "the `URL` at which you reach the page, if that is not the address above")
	return cmd
}

func isFree(address string) bool {
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}

func (a *app) runDemo(ctx context.Context, opts serveOptions) (err error) {
	docker := engine.New(zerolog.Nop())
	defer docker.Close() //nolint:errcheck // it never fails
	info, err := docker.Ping(ctx)
	if err != nil {
		return err
	}
	removeDir, err := a.demoDir(info.Self != "")
	if err != nil {
		return err
	}
	project := demo.New()
	defer func() {
		a.notef("Removing the demo's containers, images and files…")
		err = errors.Join(err, project.Remove(context.WithoutCancel(ctx), docker), removeDir())
	}()
	log, err := a.logger("warn", "console")
	if err != nil {
		return err
	}
	s, err := a.openServer(opts, log)
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error)
	go func() { served <- errors.Join(s.serve(serving), s.close()) }()

	if err = a.startDemo(ctx, s, docker, project, info.Self); ctx.Err() != nil {
		err = nil // Ctrl-C is how a demo ends
	} else if err != nil {
		stop()
	}
	return errors.Join(err, <-served)
}

// demoDir settles the data directory, and returns the way to leave it as it was.
func (a *app) demoDir(inContainer bool) (remove func() error, err error) {
	if a.dataFlag == "" {
		parent := ""
		if inContainer {
			parent = systemDataDir // agents can share only what is on a volume
		}
		a.dataFlag, err = os.MkdirTemp(parent, "drover-demo-")
		return func() error { return os.RemoveAll(a.dataFlag) }, err
	}
	if _, err := os.Stat(a.dataFlag); err != nil {
		return func() error { return os.RemoveAll(a.dataFlag) }, nil
	}
	own := []string{databaseFile, tokenFile, urlFile, agentFolder, demoScript}
	for _, name := range own {
		if _, err := os.Lstat(a.dataPath(name)); err == nil {
			return nil, usagef("%s exists, and the demo removes its files when it ends: name an empty --data-dir, or none", a.dataPath(name))
		}
	}
	return func() (err error) {
		for _, name := range own {
			err = errors.Join(err, os.RemoveAll(a.dataPath(name)))
		}
		return err
	}, nil
}

func (a *app) startDemo(ctx context.Context, s *server, docker *engine.Docker, project demo.Project, container string) error {
	token, err := a.readData(tokenFile)
	if err != nil {
		return err
	}
	if a.api, err = client.New(s.url, token); err != nil {
		return err
	}
	a.notef("Building an image from this binary, and starting three agents…")
	if err := project.Build(ctx, docker, false); err != nil {
		return err
	}
	op, err := a.api.Apply(ctx, api.ApplyRequest{Project: project.Compose()})
	if err != nil {
		return err
	}
	if err := a.follow(ctx, op); err != nil {
		return err
	}
	link, err := a.api.Link(ctx, "")
	if err != nil {
		return err
	}
	drover, err := demoInvocation(s.dir, container)
	if err != nil {
		return err
	}
	a.printf(`
Open the page (the link works once; "%[2]s open" makes another):

  %[1]s

Three things to try in another terminal, with the page in view:

  # Ship an upgrade. Each agent finishes its task first.
  %[2]s demo ship good

  # Ship a broken one. One agent tries it and gets its old container back; the others are not touched.
  %[2]s demo ship broken

  # Talk to an agent.
  %[2]s send scout "What are you working on?"

Any other command works that way too: ps, logs -f scout, rollover scout, halt, audit.
Ctrl-C here removes all that the demo made.`, link.URL, drover)
	return nil
}

// demoInvocation returns words that run drover against this demo, whatever is on the PATH and
// whichever server the environment names.
func demoInvocation(dir, container string) (string, error) {
	if container != "" {
		return fmt.Sprintf("docker exec -e DROVER_DATA_DIR=%s %s drover", shellWord(dir), shortID(container)), nil
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	script := fmt.Sprintf("#!/bin/sh\nunset DROVER_URL DROVER_TOKEN\nDROVER_DATA_DIR=%s exec %s \"$@\"\n", shellWord(dir), shellWord(self))
	return shellWord(dir + "/" + demoScript), os.WriteFile(dir+"/"+demoScript, []byte(script), 0o700)
}

func shellWord(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789/._-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
