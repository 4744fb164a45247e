package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

// drover is `drover serve` with default settings.
type drover struct {
	*server
	bench  *bench
	token  string
	client *client.Client
}

func (b *bench) startDrover(ctx context.Context) (*drover, error) {
	s, err := b.newServer()
	if err != nil {
		return nil, err
	}
	d := &drover{server: s, bench: b}
	return d, d.boot(ctx, 0)
}

// boot returns once drover answers, and lists so many agents as up.
func (d *drover) boot(ctx context.Context, agents int) error {
	return d.start(d.bench.command(ctx, d.bench.drover, "serve", "--data-dir", d.dir, "--listen", d.address), func() error {
		token, err := os.ReadFile(filepath.Join(d.dir, "admin.token"))
		if err != nil {
			return err
		}
		d.token = strings.TrimSpace(string(token))
		if d.client, err = client.New("http://"+d.address, d.token); err != nil {
			return err
		}
		list, err := d.client.Agents(ctx)
		for _, agent := range list.Items {
			// An agent is "starting" until the engine's first probe, which is no part of a boot.
			if agent.State != api.StateRunning && agent.State != api.StateStarting {
				return fmt.Errorf("%s is %s", agent.Name, agent.State)
			}
		}
		if err == nil && len(list.Items) != agents {
			return fmt.Errorf("it lists %d agents of %d", len(list.Items), agents)
		}
		return err
	})
}

// run runs one of drover's commands, as a user would.
func (d *drover) run(ctx context.Context, args ...string) error {
	cmd := d.bench.command(ctx, d.bench.drover, args...)
	cmd.Env = append(cmd.Env, "DROVER_URL=http://"+d.address, "DROVER_TOKEN="+d.token)
	_, err := output(cmd)
	return err
}

func (d *drover) get(ctx context.Context, path string, w io.Writer) error {
	return get(ctx, http.DefaultClient, "http://"+d.address+path, http.Header{"Authorization": {"Bearer " + d.token}}, w)
}

func (d *drover) list(ctx context.Context) error { return d.get(ctx, api.Prefix+"/agents", io.Discard) }

func get(ctx context.Context, c *http.Client, url string, header http.Header, w io.Writer) (err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := c.Do(req)
	if err != nil {
		return err
	}
	defer also(&err, resp.Body.Close)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, resp.Status)
	}
	_, err = io.Copy(w, resp.Body)
	return err
}

// supervised calls use with a new drover that runs a new fleet, and removes both afterwards.
func (b *bench) supervised(ctx context.Context, agents int, kind agentKind, use func(*drover, *fleet) error) error {
	return b.withFleet(ctx, agents, kind, func(f *fleet) error {
		d, err := b.startDrover(ctx)
		if err != nil {
			return err
		}
		defer d.stop()
		if err := d.run(ctx, "apply", "-f", f.file); err != nil {
			return err
		}
		return use(d, f)
	})
}
