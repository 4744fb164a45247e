package main

import (
	"context"
	"io"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"golang.org/x/sync/errgroup"
)

// drover's defaults for an agent with a health check.
const (
	parallel  = 4
	minUptime = time.Second
)

// bare calls use with a new fleet that nothing supervises, and removes it afterwards.
func (b *bench) bare(ctx context.Context, agents int, kind agentKind, use func(*fleet) error) error {
	return b.withFleet(ctx, agents, kind, func(f *fleet) error {
		if _, err := f.docker.NetworkCreate(ctx, f.name, network.CreateOptions{Labels: map[string]string{projectLabel: f.name}}); err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(parallel)
		for _, service := range f.services {
			group.Go(func() error {
				id, err := f.create(ctx, service, f.name+"-"+service)
				if err != nil {
					return err
				}
				return f.docker.ContainerStart(ctx, id, container.StartOptions{})
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return use(f)
	})
}

// bareUpgrade follows drover's plan with engine calls alone: no store, no leases, no second look.
// It is what an upgrade would take if drover cost nothing.
func (f *fleet) bareUpgrade(ctx context.Context) error {
	slots := make(chan struct{}, parallel)
	replace := func(service string) error {
		name := f.name + "-" + service
		slots <- struct{}{}
		started, err := f.swap(ctx, service, name)
		<-slots
		if err != nil {
			return err
		}
		if err := pause(ctx, minUptime-time.Since(started)); err != nil {
			return err
		}
		if _, err := f.docker.ContainerInspect(ctx, name); err != nil {
			return err
		}
		return f.docker.ContainerRemove(ctx, name+".parked", container.RemoveOptions{})
	}
	if err := replace(f.services[0]); err != nil { // the canary
		return err
	}
	var group errgroup.Group
	for _, service := range f.services[1:] {
		group.Go(func() error { return replace(service) })
	}
	return group.Wait()
}

// swap returns once the new container has passed its health check. It knows when that will be, and checks no sooner.
func (f *fleet) swap(ctx context.Context, service, name string) (started time.Time, err error) {
	id, err := f.create(ctx, service, name+".new")
	if err == nil {
		err = f.docker.ContainerRename(ctx, name, name+".parked")
	}
	if err == nil {
		err = f.docker.ContainerStop(ctx, name+".parked", container.StopOptions{})
	}
	if err == nil {
		err = f.docker.ContainerRename(ctx, id, name)
	}
	if err == nil {
		err = f.docker.ContainerStart(ctx, id, container.StartOptions{})
	}
	if err != nil {
		return started, err
	}
	started = time.Now()
	err = pause(ctx, f.kind.readyAfter)
	for passed := false; !passed && err == nil; {
		passed, err = f.check(ctx, id)
	}
	return started, err
}

func (f *fleet) create(ctx context.Context, service, name string) (string, error) {
	created, err := f.docker.ContainerCreate(ctx,
		&container.Config{
			Image:       f.name,
			Labels:      map[string]string{projectLabel: f.name, serviceLabel: service},
			Healthcheck: f.kind.health(),
		},
		&container.HostConfig{NetworkMode: container.NetworkMode(f.name)},
		&network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{f.name: {Aliases: []string{service}}}},
		nil, name)
	return created.ID, err
}

func (f *fleet) check(ctx context.Context, id string) (passed bool, err error) {
	exec, err := f.docker.ContainerExecCreate(ctx, id, container.ExecOptions{Cmd: healthCheck, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return false, err
	}
	attached, err := f.docker.ContainerExecAttach(ctx, exec.ID, container.ExecAttachOptions{})
	if err != nil {
		return false, err
	}
	defer attached.Close()
	if _, err := io.Copy(io.Discard, attached.Reader); err != nil {
		return false, err
	}
	ended, err := f.docker.ContainerExecInspect(ctx, exec.ID)
	return ended.ExitCode == 0, err
}
