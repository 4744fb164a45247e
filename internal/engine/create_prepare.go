package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// need is something that must exist before a container can be made and started.
type need struct {
	kind, name string
	// look fails if it is missing, and otherwise reports whether it is as the spec defines it.
	look func(context.Context, *client.Client) (same bool, err error)
	make func(context.Context, *client.Client) error // nil if it is not drover's to make
}

// making keeps two agents from making one network twice: before API 1.44 the engine lets them, and from
// then on neither can be joined by name.
var making sync.Mutex

// Prepare makes the networks and volumes that a spec lacks, and refuses a spec that this engine cannot run.
// Old engines would tell of a missing network only at the start, when the old container has been stopped.
func (d *Docker) Prepare(ctx context.Context, s spec.Spec) error {
	return tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		if err := checkAPIVersion(s, cli.ClientVersion()); err != nil {
			return err
		}
		for _, n := range needsOf(s) {
			_, err := n.look(ctx, cli)
			if cerrdefs.IsNotFound(err) {
				err = n.provide(ctx, cli)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (n need) provide(ctx context.Context, cli *client.Client) error {
	if n.make == nil {
		return api.Errorf(api.Invalid, "%s", n.missing())
	}
	making.Lock()
	defer making.Unlock()
	_, err := n.look(ctx, cli)
	if !cerrdefs.IsNotFound(err) {
		return err
	}
	if err = n.make(ctx, cli); err == nil || cerrdefs.IsConflict(err) { // someone else has just made it
		return nil
	}
	if errors.Is(classify(err), ErrUnknown) {
		return err
	}
	return api.Errorf(api.EngineRefused, "the Docker engine refused to create %s %s: %s", n.kind, n.name, engineText(err))
}

func (n need) missing() string {
	if n.make != nil {
		return fmt.Sprintf("%s %s will be created", n.kind, n.name)
	}
	return fmt.Sprintf("external %s %s does not exist; make it with `docker %[1]s create`", n.kind, n.name)
}

// Check returns the lines that a plan should have for a spec, and changes nothing. It fails as Prepare would
// if the engine is too old for a key.
func (d *Docker) Check(ctx context.Context, s spec.Spec) ([]string, error) {
	session, err := d.current(ctx)
	if err != nil {
		return nil, err
	}
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (notes []string, err error) {
		if err := checkAPIVersion(s, cli.ClientVersion()); err != nil {
			return nil, err
		}
		if s.Healthcheck.StartInterval != 0 && versions.LessThan(cli.ClientVersion(), "1.44") {
			notes = append(notes, "healthcheck.start_interval is left out: it needs Docker 25 (API 1.44) or later")
		}
		for _, n := range needsOf(s) {
			switch same, err := n.look(ctx, cli); {
			case cerrdefs.IsNotFound(err):
				notes = append(notes, n.missing())
			case err != nil:
				return nil, err
			case !same && n.make != nil:
				notes = append(notes, fmt.Sprintf("%s %s exists with other settings, and is used as it is; give it another name for a new one", n.kind, n.name))
			}
		}
		if session.info.Self == "" && strings.HasPrefix(d.Endpoint(), "unix://") { // drover sees the host's files
			notes = append(notes, missingSources(s)...)
		}
		return notes, nil
	})
}

func missingSources(s spec.Spec) (notes []string) {
	for _, m := range hostMounts(s) {
		if m.Type != "bind" {
			continue
		}
		if _, err := os.Stat(m.Source); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if m.CreatePath || asBind(m) {
			notes = append(notes, fmt.Sprintf("bind source %s does not exist, and will be created as an empty folder", m.Source))
		} else {
			notes = append(notes, fmt.Sprintf("bind source %s does not exist; create it first", m.Source))
		}
	}
	return notes
}

func needsOf(s spec.Spec) []need {
	var needs []need
	if s.IsGateway() {
		s.Project = "" // the gateway's networks and volume get no Compose labels
	}
	for _, key := range slices.Sorted(maps.Keys(s.Definitions.Networks)) {
		needs = append(needs, networkNeed(s.Project, key, s.Definitions.Networks[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Definitions.Volumes)) {
		needs = append(needs, volumeNeed(s.Project, key, s.Definitions.Volumes[key]))
	}
	if s.NetworkMode != "" && container.NetworkMode(joinMode(s.NetworkMode)).IsUserDefined() {
		needs = append(needs, networkNeed("", "", spec.NetworkDefinition{Name: s.NetworkMode, External: true}))
	}
	for _, mode := range []string{s.NetworkMode, s.IPC, s.PID} {
		if name, ok := strings.CutPrefix(mode, "container:"); ok {
			needs = append(needs, need{kind: "container", name: name, look: func(ctx context.Context, cli *client.Client) (bool, error) {
				_, err := cli.ContainerInspect(ctx, name)
				return true, err
			}})
		}
	}
	return needs
}

func networkNeed(project, key string, def spec.NetworkDefinition) need {
	n := need{kind: "network", name: def.Name}
	n.look = func(ctx context.Context, cli *client.Client) (bool, error) {
		found, err := cli.NetworkInspect(ctx, def.Name, network.InspectOptions{})
		if err == nil && found.Name != def.Name && found.ID != def.Name { // the name is the start of another's ID
			return false, cerrdefs.ErrNotFound
		}
		same := found.Internal == def.Internal && (def.Driver == "" || def.Driver == found.Driver) && includes(found.Options, def.DriverOpts)
		for _, pool := range def.IPAM.Pools {
			same = same && slices.ContainsFunc(found.IPAM.Config, func(c network.IPAMConfig) bool { return pool.Subnet == "" || pool.Subnet == c.Subnet })
		}
		return same, err
	}
	if def.External {
		return n
	}
	n.make = func(ctx context.Context, cli *client.Client) error {
		options := network.CreateOptions{
			Driver: def.Driver, Options: def.DriverOpts, Labels: resourceLabels(def.Labels, project, n.kind, key),
			Internal: def.Internal, Attachable: def.Attachable, EnableIPv4: def.EnableIPv4, EnableIPv6: def.EnableIPv6,
		}
		if def.IPAM.Driver != "" || len(def.IPAM.Options)+len(def.IPAM.Pools) > 0 {
			options.IPAM = &network.IPAM{Driver: def.IPAM.Driver, Options: def.IPAM.Options}
		}
		for _, pool := range def.IPAM.Pools {
			options.IPAM.Config = append(options.IPAM.Config,
				network.IPAMConfig{Subnet: pool.Subnet, Gateway: pool.Gateway, IPRange: pool.IPRange, AuxAddress: pool.Reserved})
		}
		_, err := cli.NetworkCreate(ctx, def.Name, options)
		return err
	}
	return n
}

func volumeNeed(project, key string, def spec.VolumeDefinition) need {
	n := need{kind: "volume", name: def.Name}
	n.look = func(ctx context.Context, cli *client.Client) (bool, error) {
		found, err := cli.VolumeInspect(ctx, def.Name)
		return (def.Driver == "" || def.Driver == found.Driver) && includes(found.Options, def.DriverOpts), err
	}
	if def.External {
		return n
	}
	n.make = func(ctx context.Context, cli *client.Client) error {
		_, err := cli.VolumeCreate(ctx, volume.CreateOptions{
			Name: def.Name, Driver: def.Driver, DriverOpts: def.DriverOpts, Labels: resourceLabels(def.Labels, project, n.kind, key),
		})
		return err
	}
	return n
}

// resourceLabels make Compose accept a network or a volume as its own. Without a config-hash, Compose does not recreate it.
func resourceLabels(own map[string]string, project, kind, key string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, own)
	if project != "" {
		labels[composePrefix+"project"], labels[composePrefix+kind] = project, key
	}
	return labels
}

func includes(all, some map[string]string) bool {
	for key, value := range some {
		if all[key] != value {
			return false
		}
	}
	return true
}
