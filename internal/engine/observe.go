package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"

	"github.com/drover/drover/internal/worker/ports"
)

// List returns all containers, stopped ones too, or only those with exactly these names.
// It is never older than an event that Events has delivered, or a Stop that has returned.
func (d *Docker) List(ctx context.Context, names ...string) ([]Summary, error) {
	filter := filters.NewArgs()
	// The engine compiles each pattern anew for each of its containers, so it gets as few and as plain as will do.
	for _, name := range names {
		if !slices.ContainsFunc(names, func(other string) bool { return other != name && strings.Contains(name, other) }) {
			filter.Add("name", regexp.QuoteMeta(name))
		}
	}
	return d.list(ctx, filter, func(s Summary) bool { return len(names) == 0 || slices.Contains(names, s.Name) })
}

func (d *Docker) list(ctx context.Context, filter filters.Args, keep func(Summary) bool) ([]Summary, error) {
	suspects := d.lag.suspects()
	found, err := ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) ([]container.Summary, error) {
		return cli.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
	})
	if err != nil {
		return nil, err
	}
	list := make([]Summary, 0, len(found))
	for _, c := range found {
		if s := summarize(c); keep(s) {
			list = append(list, s)
		}
	}
	if err := d.catchUp(ctx, list, suspects); err != nil {
		return nil, err
	}
	return list, nil
}

func summarize(c container.Summary) Summary {
	s := Summary{ID: c.ID, ImageID: c.ImageID, Labels: c.Labels, Status: Status(c.State)}
	s.Content, s.Mounts = contentOf(c.ImageID, c.ImageManifestDescriptor), mountsOf(c.Mounts, nil)
	for _, name := range c.Names {
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") { // the others are links
			s.Name = name
		}
	}
	// Before API 1.52 a listing tells health only in its prose: "Up 2 minutes (healthy)".
	switch {
	case s.Status != Running:
	case strings.HasSuffix(c.Status, "(healthy)"):
		s.Health = Healthy
	case strings.HasSuffix(c.Status, "(unhealthy)"):
		s.Health = Unhealthy
	case strings.HasSuffix(c.Status, "(health: starting)"):
		s.Health = Starting
	}
	return s
}

// Inspect describes a container. Give it a full ID: the engine also resolves names and prefixes.
func (d *Docker) Inspect(ctx context.Context, id string) (Container, error) {
	c, err := d.inspect(ctx, id)
	if err != nil {
		return Container{}, err
	}
	described := describe(c)
	if described.Missing, err = d.missing(ctx, c); err != nil {
		return Container{}, err
	}
	if s, err := d.current(ctx); err == nil && s.info.Self == "" { // in a container, drover has neither the host's PIDs nor its ports
		described.Outside = outside(c)
	}
	return described, nil
}

func outside(c container.InspectResponse) *ports.Outside {
	if c.State.Pid == 0 || c.NetworkSettings == nil || sandbox.MatchString(c.HostConfig.Runtime) {
		return nil
	}
	o := &ports.Outside{Container: c.ID, PID: c.State.Pid, Published: map[int]netip.AddrPort{}}
	for port, bindings := range c.NetworkSettings.Ports {
		if port.Proto() != "tcp" || len(bindings) == 0 {
			continue
		}
		if address, err := netip.ParseAddrPort(net.JoinHostPort(bindings[0].HostIP, bindings[0].HostPort)); err == nil {
			o.Published[port.Int()] = address
		}
	}
	return o
}

func (d *Docker) inspect(ctx context.Context, id string) (container.InspectResponse, error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (container.InspectResponse, error) {
		return cli.ContainerInspect(ctx, id)
	})
}

// The engine names an anonymous volume with 32 random bytes. Once it is carried over by that name,
// nothing else tells it from a named one.
var anonymousName = regexp.MustCompile(`^[0-9a-f]{64}$`)

func describe(raw container.InspectResponse) Container {
	state, host := raw.State, raw.HostConfig
	c := Container{
		Summary: Summary{
			ID: raw.ID, Name: strings.TrimPrefix(raw.Name, "/"), ImageID: raw.Image,
			Labels: raw.Config.Labels, Status: Status(state.Status),
			Content: contentOf(raw.Image, raw.ImageManifestDescriptor), Mounts: mountsOf(raw.Mounts, host.Mounts),
		},
		ExitCode: state.ExitCode, OOMKilled: state.OOMKilled, RestartCount: raw.RestartCount,
		Policy:      cmp.Or(string(host.RestartPolicy.Name), "no"),
		Check:       healthCheck(raw.Config),
		Volumes:     map[string]string{},
		StopTimeout: stopTimeout(raw.Config.StopTimeout), Networks: slices.Sorted(maps.Keys(attached(raw))),
	}
	// "Never" is written as the zero time, which is also what a failed parse gives.
	c.StartedAt, _ = time.Parse(time.RFC3339Nano, state.StartedAt)
	c.FinishedAt, _ = time.Parse(time.RFC3339Nano, state.FinishedAt)
	if c.Status == Running && state.Health != nil { // a stopped container reads "unhealthy"
		c.Health = Health(state.Health.Status)
	}
	if (c.Status == Running || c.Status == Paused) && state.Health != nil {
		c.Probe = lastProbe(state.Health, c.StartedAt)
	}
	if limit := host.RestartPolicy.MaximumRetryCount; limit > 0 {
		c.Policy += fmt.Sprintf(":%d", limit)
	}
	for _, m := range raw.Mounts {
		if m.Type == mount.TypeVolume && anonymousName.MatchString(m.Name) {
			c.Volumes[m.Destination] = m.Name
		}
	}
	c.ImageName = raw.Config.Image
	for _, entry := range raw.Config.Env {
		name, _, _ := strings.Cut(entry, "=")
		c.Variables = append(c.Variables, name)
	}
	for port := range raw.Config.ExposedPorts {
		if port.Proto() != "tcp" {
			continue
		}
		c.Exposed = append(c.Exposed, port.Int())
		if len(host.PortBindings[port]) > 0 && !host.NetworkMode.IsHost() {
			c.Published = append(c.Published, port.Int())
		}
	}
	slices.Sort(c.Exposed)
	slices.Sort(c.Published)
	for _, name := range c.Networks {
		endpoint := raw.NetworkSettings.Networks[name]
		c.Addresses = append(c.Addresses, strings.Fields(endpoint.IPAddress+" "+endpoint.GlobalIPv6Address)...)
	}
	for _, id := range []string{host.NetworkMode.ConnectedContainer(), host.IpcMode.Container(), host.PidMode.Container()} {
		if id != "" && !slices.Contains(c.Joins, id) {
			c.Joins = append(c.Joins, id)
		}
	}
	return c
}

func mountsOf(points []container.MountPoint, asked []mount.Mount) (mounts []Mount) {
	for _, p := range points {
		m := Mount{Kind: string(p.Type), Volume: p.Name, Source: p.Source, Target: p.Destination, Writable: p.RW}
		for _, a := range asked {
			if a.VolumeOptions != nil && path.Clean(a.Target) == m.Target {
				m.Subpath = a.VolumeOptions.Subpath
			}
		}
		mounts = append(mounts, m)
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return cmp.Compare(a.Target, b.Target) })
	return mounts
}

func stopTimeout(seconds *int) time.Duration {
	switch {
	case seconds == nil:
		return 10 * time.Second
	case *seconds < 0:
		return time.Hour
	}
	return time.Duration(*seconds) * time.Second
}

func lastProbe(health *container.Health, started time.Time) Probe {
	probe := Probe{Failures: health.FailingStreak}
	if n := len(health.Log); n > 0 && !health.Log[n-1].Start.Before(started) { // the log outlives a restart
		probe.Failed, probe.Output = health.Log[n-1].ExitCode != 0, strings.TrimSpace(health.Log[n-1].Output)
	}
	return probe
}

func healthCheck(config *container.Config) *Check {
	h := config.Healthcheck
	if h == nil || len(h.Test) < 2 || h.Test[0] == "NONE" {
		return nil
	}
	command := h.Test[1:]
	if h.Test[0] == "CMD-SHELL" {
		shell := []string(config.Shell)
		if len(shell) == 0 {
			shell = []string{"/bin/sh", "-c"}
		}
		command = slices.Concat(shell, command)
	}
	return &Check{
		Command:     command,
		Interval:    cmp.Or(h.Interval, 30*time.Second),
		Timeout:     cmp.Or(h.Timeout, 30*time.Second),
		StartPeriod: h.StartPeriod,
		Retries:     cmp.Or(h.Retries, 3),
	}
}
