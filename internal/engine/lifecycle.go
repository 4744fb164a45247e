package engine

import (
	"context"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
)

// Start starts a container. Nil does not mean that this call started it: the engine says the same
// of one that runs, is between restarts, or is still being stopped.
func (d *Docker) Start(ctx context.Context, id string) error {
	return d.confirm(ctx, id, tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		err := cli.ContainerStart(ctx, id, container.StartOptions{})
		if cerrdefs.IsConflict(err) { // it is paused, or being removed
			return refusal(err)
		}
		return err
	}))
}

// Pause freezes a running container's processes. One that is paused already is a success.
func (d *Docker) Pause(ctx context.Context, id string) error {
	return d.setPaused(ctx, id, true, (*client.Client).ContainerPause)
}

// Unpause lets a container go on. One that is not paused, or is gone, is a success.
func (d *Docker) Unpause(ctx context.Context, id string) error {
	if err := d.setPaused(ctx, id, false, (*client.Client).ContainerUnpause); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func (d *Docker) setPaused(ctx context.Context, id string, paused bool, call func(*client.Client, context.Context, string) error) error {
	defer d.lag.note("pause", id)
	return tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		err := call(cli, ctx, id)
		if err == nil || errors.Is(classify(err), ErrUnknown) {
			return err
		}
		if c, unseen := cli.ContainerInspect(ctx, id); unseen != nil || c.State.Paused == paused {
			return unseen
		}
		return refusal(err)
	})
}

// confirm keeps ErrNotFound only if the container itself is missing. If something else is, such as its
// network, the error becomes a refusal.
func (d *Docker) confirm(ctx context.Context, id string, err error) error {
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	if _, missing := d.inspect(ctx, id); missing != nil {
		return missing
	}
	return refusal(err)
}

// Stop sends the stop signal, kills after the timeout, and returns once the process has ended.
// A container that is gone or stopped is a success. A stop goes on after its caller has left.
func (d *Docker) Stop(ctx context.Context, id string, timeout time.Duration) error {
	seconds := int(math.Ceil(max(timeout, 0).Seconds())) // a negative one would wait for ever
	defer d.lag.note("die", id)
	return tell(ctx, d, max(timeout, 0)+callTimeout, func(ctx context.Context, cli *client.Client) error {
		err := cli.ContainerStop(ctx, id, container.StopOptions{Timeout: &seconds})
		if err == nil || errors.Is(classify(err), ErrUnknown) {
			return err
		}
		// A process that ends by itself at the wrong moment can make the engine report a failure.
		c, unseen := cli.ContainerInspect(ctx, id)
		if cerrdefs.IsNotFound(unseen) || unseen == nil && !c.State.Running {
			return nil
		}
		if unseen != nil {
			return unseen
		}
		return refusal(err)
	})
}

// The engine's longest wait before it restarts a container, and how often a rename tries meanwhile.
const (
	longestBackoff = time.Minute
	renameRetry    = 50 * time.Millisecond
)

// Rename gives a container a name. One that has it already is a success.
//
// Docker 20.10 cannot rename a container that is Restarting, whose network sandbox is gone, so Rename
// then waits for its next run. A caller that is about to stop it saves that wait by stopping it first.
func (d *Docker) Rename(ctx context.Context, id, name string) error {
	return tell(ctx, d, longestBackoff+callTimeout, func(ctx context.Context, cli *client.Client) error {
		err := cli.ContainerRename(ctx, id, name)
		// No growing pause here: a run may be so short that only a call which arrives during its start meets it.
		for err != nil && noSandbox.MatchString(err.Error()) {
			time.Sleep(renameRetry)
			err = cli.ContainerRename(ctx, id, name)
		}
		if !cerrdefs.IsInvalidArgument(err) && !cerrdefs.IsNotFound(err) {
			return err
		}
		if c, unseen := cli.ContainerInspect(ctx, id); unseen != nil || c.Name == "/"+name {
			return unseen
		}
		return refusal(err)
	})
}

var noSandbox = regexp.MustCompile(`sandbox \w+ not found`)

// Remove removes a container that does not run, and leaves its volumes. One that is gone is a success.
func (d *Docker) Remove(ctx context.Context, id string) error {
	return tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		// Asking again, rather than watching, also covers an earlier removal that fails.
		return poll(ctx, func() (bool, error) {
			switch err := cli.ContainerRemove(ctx, id, container.RemoveOptions{}); {
			case cerrdefs.IsNotFound(err):
				return true, nil
			case !cerrdefs.IsConflict(err):
				return true, err
			case strings.Contains(err.Error(), "already in progress"):
				return false, nil
			default:
				return true, refusal(err)
			}
		})
	})
}

// SetPolicy changes a container's restart policy, given as Container.Policy has it.
func (d *Docker) SetPolicy(ctx context.Context, id, policy string) error {
	return tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		_, err := cli.ContainerUpdate(ctx, id, container.UpdateConfig{RestartPolicy: parsePolicy(policy)})
		if cerrdefs.IsConflict(err) {
			return refusal(err)
		}
		return err
	})
}

func parsePolicy(policy string) container.RestartPolicy {
	if policy == "" { // in an update, an empty name would mean "leave it"
		return container.RestartPolicy{Name: container.RestartPolicyDisabled}
	}
	name, count, _ := strings.Cut(policy, ":")
	limit, _ := strconv.Atoi(count) // no count is no limit
	return container.RestartPolicy{Name: container.RestartPolicyMode(name), MaximumRetryCount: limit}
}
