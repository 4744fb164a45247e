package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/procs"
)

// ProcessRuns reports whether a container has a process with this entry, "NAME=value", in its environment.
// That finds an exec which the engine has forgotten, and the children that it left. It costs a worker's start.
// A container that is gone or has stopped has none. After an error, nothing is known.
func (d *Docker) ProcessRuns(ctx context.Context, id, entry string) (bool, error) {
	found, err := d.processes(ctx, id, entry, callTimeout, procs.CountArgs(entry))
	return found > 0, err
}

// EndProcesses sends SIGTERM to the processes that ProcessRuns looks for, and SIGKILL after the grace.
// Nil means that none is left. Those of a paused container may not end until it is unpaused.
func (d *Docker) EndProcesses(ctx context.Context, id, entry string, grace time.Duration) error {
	left, err := d.processes(ctx, id, entry, grace+callTimeout, procs.EndArgs(entry, grace))
	if left > 0 {
		return api.Errorf(api.CommandFailed, "%d of the command's processes outlived SIGKILL", left)
	}
	return err
}

// processes runs package procs beside a container's processes, and returns the number that it prints.
func (d *Docker) processes(ctx context.Context, id, entry string, limit time.Duration, args []string) (int, error) {
	if err := procs.CheckEntry(entry); err != nil {
		return 0, api.Errorf(api.Invalid, "%v", err)
	}
	if alive, err := d.hasProcess(ctx, id); !alive {
		return 0, err
	}
	n, err := d.askWorker(ctx, limit, Worker{
		Args: args, PIDsOf: id,
		// The processes may be any user's, and may hold capabilities, which hides them even from that user.
		Capabilities: []string{"DAC_OVERRIDE", "SYS_PTRACE", "KILL"},
	})
	if err != nil {
		if alive, unseen := d.hasProcess(ctx, id); !alive && unseen == nil { // it took the worker with it
			return 0, nil
		}
	}
	return n, err
}

// besideProcesses sets a worker up to see and signal the processes of a container.
func (d *Docker) besideProcesses(ctx context.Context, id string, worker *container.HostConfig) error {
	c, err := d.inspect(ctx, id)
	if err != nil {
		return err
	}
	if runtime := c.HostConfig.Runtime; sandbox.MatchString(runtime) {
		return api.Errorf(api.CommandFailed, "the runtime %s hides the container's processes", runtime)
	}
	worker.PidMode, worker.UsernsMode = container.PidMode("container:"+id), c.HostConfig.UsernsMode
	if c.AppArmorProfile != "" { // Docker's profile lets a process read and signal only those that have the same one
		worker.SecurityOpt = append(worker.SecurityOpt, "apparmor="+c.AppArmorProfile)
	}
	return nil
}

// sandbox matches gVisor and Kata. A worker would find none of their processes, and take that for their end.
var sandbox = regexp.MustCompile(`runsc|gvisor|kata`)

func (d *Docker) hasProcess(ctx context.Context, id string) (bool, error) {
	c, err := d.inspect(ctx, id)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil && c.State.Running && !c.State.Restarting, err
}

// askWorker runs a worker and returns the number that it prints. The engine removes the worker when it exits,
// because nothing else would if drover were killed meanwhile.
func (d *Docker) askWorker(ctx context.Context, limit time.Duration, w Worker) (int, error) {
	w.AutoRemove = true
	stream, err := d.startWorker(ctx, w)
	if err != nil {
		return 0, err
	}
	defer d.discardWorker(ctx, stream.id)
	defer stream.Close() //nolint:errcheck // it never fails
	defer time.AfterFunc(limit, stream.conn.Close).Stop()
	answer, err := io.ReadAll(io.LimitReader(stream, 64))
	if err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(strings.TrimSpace(string(answer)))
	if err != nil {
		_ = stream.Close() // so that its standard error is complete
		return 0, fmt.Errorf("cannot look at the container's processes: %s", cmp.Or(stream.stderr.text(), "the worker gave no answer"))
	}
	return n, nil
}
