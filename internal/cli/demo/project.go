// Package demo is a small fleet to try drover on: its Compose project, its image and its agents.
// The image holds drover's own binary and nothing else, so the demo needs no registry.
package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/selfbin"
	"github.com/drover/drover/internal/spec"
)

// Project is a demo's Compose project, by name. The name is random, so that demos can share an engine.
type Project string

// newProject names a new demo.
func newProject() Project { return Project("demo-" + strings.ToLower(rand.Text()[:4])) }

// Of finds the demo among a server's agents.
func Of(agents []api.Agent) (Project, bool) {
	for _, agent := range agents {
		if p := Project(agent.Project); strings.HasPrefix(agent.Project, "demo-") && agent.Image == p.image() {
			return p, true
		}
	}
	return "", false
}

func (p Project) image() string { return "drover-" + string(p) }

const labelKey = "drover.demo"

// label is on the demo's volumes and images, and so on the containers that are made from them.
func (p Project) label() string { return labelKey + "=" + string(p) }

const service = `{
  "image": %q,
  "environment": {"DEMO_ROLE": %q},
  "networks": {"default": {}},
  "pull_policy": "never",
  "expose": ["` + statusPort + `"],
  "volumes": [{"type": "volume", "source": %q, "target": %q}],
  "x-drover": {
    "api": true,
    "models": ["stand-in"],
    "budget": {"tokens_per_hour": 2000000},
    "activity": {"settle": "500ms"},
    "min_uptime": "2s",
    "ready_timeout": "10s",
    "drain_timeout": "1m",
    "prompt": ["/drover", "demo", "agent", "reply"],
    "rollover": {
      "handover": %q,
      "reset": ["/drover", "demo", "agent", "reset"],
      "prompt": ["/drover", "demo", "agent", "bootstrap"]
    }
  }
}`

const model = `%q: {
  "image": %q,
  "command": ["/drover", "demo", "model"],
  "networks": {"default": {}},
  "pull_policy": "never",
  "x-drover": {"min_uptime": "500ms"}
}`

// The network is internal, so the agents reach nothing outside.
const project = `{
  "name": %q,
  "services": {%s},
  "volumes": {%s},
  "networks": {"default": {"name": %q, "internal": true}},
  "x-drover-project": {"models": {"stand-in": {"api": "anthropic", "url": %q}}}
}`

func (p Project) network() string { return string(p) + "_default" }

// modelImage is a tag of its own on the first image, so that a release leaves the stand-in alone.
func (p Project) modelImage() string { return p.image() + ":stand-in" }

// compose is the project as POST /apply takes it.
func (p Project) compose() json.RawMessage {
	var services, volumes []string
	for name := range roles {
		services = append(services, fmt.Sprintf("%q: "+service, name, p.image(), name, name, dataFolder, handoverFile))
		volumes = append(volumes, fmt.Sprintf(`%q: {"name": "%s_%[1]s", "labels": {%[3]q: %[2]q}}`, name, p, labelKey))
	}
	services = append(services, fmt.Sprintf(model, modelService, p.modelImage()))
	return fmt.Appendf(nil, project, p, strings.Join(services, ","), strings.Join(volumes, ","), p.network(), "http://"+modelService+":"+modelPort)
}

// Release is how a version of the demo's image behaves.
type Release string

// The releases.
const (
	Good      Release = "good"
	Broken    Release = "broken"    // it exits as it starts
	Stuck     Release = "stuck"     // it stays up, and never gets to work
	Migrating Release = "migrating" // it migrates its data, and then exits
)

// Build makes a new version of the demo's image under the same tag.
func (p Project) Build(ctx context.Context, docker *engine.Docker, release Release) error {
	layer, w := io.Pipe()
	go func() { w.CloseWithError(selfbin.Layer(w)) }()
	defer layer.Close() //nolint:errcheck // it never fails
	// An import that was abandoned could land after remove had looked.
	return docker.Import(context.WithoutCancel(ctx), p.image(), layer,
		"LABEL "+p.label(),
		fmt.Sprintf("ENV LD_LIBRARY_PATH=/lib DEMO_BUILD=%s DEMO_RELEASE=%s", time.Now().Format(time.TimeOnly), release),
		`CMD ["/drover", "demo", "agent"]`)
}

// remove takes the demo's containers, volumes and images off the engine. The gateway has no label of the demo's.
func (p Project) remove(ctx context.Context, docker *engine.Docker, instance string) error {
	gateway := engine.Named{Container: spec.GatewayName(string(p)), Volume: p.gatewayResource()}
	if instance != "" {
		gateway.Tag = spec.GatewayImage(instance)
	}
	if err := errors.Join(docker.Sweep(ctx, p.label()), docker.RemoveNamed(ctx, gateway)); err != nil {
		return fmt.Errorf("the containers, volumes and images of %s were not all removed: %w", p, err)
	}
	return nil
}

// gatewayResource names both the gateway's volume and its network.
func (p Project) gatewayResource() string { return string(p) + "_" + spec.GatewayService }

// removeNetworks only warns, since Docker 20.10 can miscount a network's endpoints, and then keeps it until it restarts.
func (p Project) removeNetworks(ctx context.Context, docker *engine.Docker, console Console) {
	for _, name := range []string{p.gatewayResource(), p.network()} {
		if err := docker.RemoveNetwork(ctx, name); err != nil {
			console.Notef("The network %s is left, for `docker network rm` once the engine has restarted: %v", name, err)
		}
	}
}
