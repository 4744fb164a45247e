package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"path"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/client"

	"github.com/drover/drover/internal/api"
)

// WorkerLabel is on every worker and on its image.
const WorkerLabel = "drover.worker"

// Worker is a short-lived container that runs drover's own binary. It has no network of its own, no log, no restart
// policy and a read-only root. Its program must end when its input does: that is how it learns that drover has gone.
type Worker struct {
	Args         []string // drover's command line, without the program's name
	Labels       map[string]string
	User         string   // "UID" or "UID:GID", as numbers; empty for root
	Capabilities []string // such as "DAC_OVERRIDE"; it has no others, and only root can use them
	Mounts       []WorkerMount
	PIDsOf       string // the ID of a running container whose PID namespace it joins, and with which it ends
	NetworkOf    string // the ID of a running container whose network namespace it joins
	AutoRemove   bool   // the engine removes it when it exits, so its exit code cannot be had
}

// WorkerMount has one of Volume, HostPath and OwnPath, which must exist unless Create is set.
type WorkerMount struct {
	Volume   string
	Subpath  string // within Volume
	HostPath string // as the engine sees it, like Mount.Source
	Create   bool   // the engine makes a folder at a HostPath that does not exist
	OwnPath  string // as drover sees it
	Target   string
	Writable bool
}

// StartWorker makes a worker and starts it, attached. When ctx ends, the stream is closed.
// The container stays until RemoveWorker; after an error it may exist, and Workers finds it.
func (d *Docker) StartWorker(ctx context.Context, w Worker) (WorkerStream, error) {
	stream, err := d.startWorker(ctx, w)
	if err != nil {
		return nil, err
	}
	return stream, nil
}

func (d *Docker) startWorker(ctx context.Context, w Worker) (*workerStream, error) {
	config, host := workerConfig(w)
	if w.NetworkOf != "" {
		if err := d.besideSockets(ctx, w.NetworkOf, host); err != nil {
			return nil, err
		}
	}
	if w.PIDsOf != "" {
		if err := d.besideProcesses(ctx, w.PIDsOf, host); err != nil {
			return nil, err
		}
	}
	for _, m := range w.Mounts {
		resolved, err := d.workerMount(ctx, m)
		if err != nil {
			return nil, err
		}
		if m.Create && m.HostPath != "" && !strings.Contains(m.HostPath, ":") {
			mode := "ro"
			if m.Writable {
				mode = "rw"
			}
			host.Binds = append(host.Binds, m.HostPath+":"+m.Target+":"+mode)
		} else {
			host.Mounts = append(host.Mounts, resolved)
		}
	}
	id, err := d.createWorker(ctx, config, host)
	if err != nil {
		return nil, err
	}
	stream, err := d.attachWorker(ctx, id) // before the start, so that no output is lost
	if err == nil {
		if err = d.Start(ctx, id); err == nil {
			return stream, nil
		}
		_ = stream.Close() // it never fails
	}
	d.discardWorker(ctx, id)
	return nil, err
}

// besideSockets sets a worker up in the network namespace of a container.
func (d *Docker) besideSockets(ctx context.Context, id string, worker *container.HostConfig) error {
	c, err := d.inspect(ctx, id)
	if err != nil {
		return err
	}
	if runtime := c.HostConfig.Runtime; sandbox.MatchString(runtime) {
		return api.Errorf(api.CommandFailed, "the runtime %s hides the container's ports", runtime)
	}
	worker.NetworkMode = container.NetworkMode("container:" + id)
	return nil
}

// discardWorker tries briefly to remove a worker, also for a caller that has left.
func (d *Docker) discardWorker(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), PingTimeout)
	defer cancel()
	if err := d.RemoveWorker(ctx, id); err != nil {
		d.log.Debug().Err(err).Str("container", id).Msg("a worker stays for now")
	}
}

func workerConfig(w Worker) (*container.Config, *container.HostConfig) {
	config := &container.Config{
		Cmd: w.Args, User: w.User, Labels: maps.Clone(w.Labels),
		NetworkDisabled: w.NetworkOf == "", // which spares the engine the set-up of even an empty network
		OpenStdin:       true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	}
	host := &container.HostConfig{
		NetworkMode: network.NetworkNone, ReadonlyRootfs: true, LogConfig: container.LogConfig{Type: "none"},
		CapDrop: []string{"ALL"}, CapAdd: w.Capabilities, AutoRemove: w.AutoRemove,
		// SELinux would keep it from the files and processes of the container that it works on.
		SecurityOpt: []string{"no-new-privileges", "label=disable"},
		// Under userns-remap, only the host's own root can use both a container's files and drover's.
		UsernsMode: "host",
	}
	return config, host
}

// Validate refuses a mount that does not say what to mount, or where.
func (m WorkerMount) Validate() error {
	if source := cmp.Or(m.Volume, m.HostPath, m.OwnPath); source == "" || source != m.Volume+m.HostPath+m.OwnPath || !path.IsAbs(m.Target) {
		return api.Errorf(api.Invalid, "a worker's mount needs one source and an absolute target, not %+v", m)
	}
	return nil
}

func (d *Docker) workerMount(ctx context.Context, m WorkerMount) (mount.Mount, error) {
	resolved, err := mount.Mount{Type: mount.TypeBind, Source: m.HostPath, Target: m.Target, ReadOnly: !m.Writable}, m.Validate()
	switch {
	case err != nil:
	case m.OwnPath != "":
		resolved.Source, err = d.hostPath(ctx, m.OwnPath)
	case m.Volume != "":
		resolved.Type, resolved.Source = mount.TypeVolume, m.Volume
		resolved.VolumeOptions = &mount.VolumeOptions{NoCopy: true, Subpath: m.Subpath}
		err = tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
			_, err := cli.VolumeInspect(ctx, m.Volume) // the create would make an empty one
			return err
		})
		if errors.Is(err, ErrNotFound) {
			err = &MissingSourceError{Source: m.Volume, Err: err}
		}
	}
	return resolved, err
}

// createWorker makes the image whenever the engine lacks it: a prune, or another version of drover, can
// remove it at any time.
func (d *Docker) createWorker(ctx context.Context, config *container.Config, host *container.HostConfig) (id string, err error) {
	if config.Image, err = WorkerImage(); err != nil {
		return "", err
	}
	name := "drover-worker-" + strings.ToLower(rand.Text()[:10])
	for imports := 0; ; imports++ {
		created, err := ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (container.CreateResponse, error) {
			return cli.ContainerCreate(ctx, config, host, nil, nil, name)
		})
		if !errors.Is(err, ErrNotFound) || imports == 3 {
			return created.ID, err
		}
		if err := d.provideWorkerImage(ctx, config.Image); err != nil {
			return "", err
		}
	}
}

// Workers lists the workers, ended ones too, that have all of these labels.
func (d *Docker) Workers(ctx context.Context, labels map[string]string) ([]Summary, error) {
	filter := filters.NewArgs(filters.Arg("label", WorkerLabel))
	for name, value := range labels {
		filter.Add("label", name+"="+value)
	}
	return d.list(ctx, filter, func(Summary) bool { return true })
}

// KillWorker ends a worker at once, and returns when its process is gone. The container stays, with its labels.
// One that has ended or is gone is a success.
func (d *Docker) KillWorker(ctx context.Context, id string) error {
	if exists, err := d.isWorker(ctx, id); !exists {
		return err
	}
	err := tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		return cli.ContainerKill(ctx, id, "KILL")
	})
	if errors.Is(err, ErrUnknown) {
		return err
	}
	return d.Stop(ctx, id, 0) // it waits for the end, and tells a real refusal from a worker that had ended
}

// RemoveWorker kills and removes a worker. One that is gone is a success.
func (d *Docker) RemoveWorker(ctx context.Context, id string) error {
	if err := d.KillWorker(ctx, id); err != nil {
		return err
	}
	return d.Remove(ctx, id)
}

// isWorker refuses any other container, which is never to be killed.
func (d *Docker) isWorker(ctx context.Context, id string) (bool, error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (bool, error) {
		switch c, err := cli.ContainerInspect(ctx, id); {
		case cerrdefs.IsNotFound(err):
			return false, nil
		case err != nil:
			return false, err
		case c.Config.Labels[WorkerLabel] == "":
			return false, api.Errorf(api.Invalid, "container %s is not a worker of drover's", id)
		}
		return true, nil
	})
}
