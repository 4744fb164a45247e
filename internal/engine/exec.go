package engine

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"
)

// ExecCreate prepares a command in a running container. Nothing runs until ExecRun, so the ID can be stored first.
func (d *Docker) ExecCreate(ctx context.Context, id string, cmd, env []string) (execID string, err error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (string, error) {
		created, err := cli.ContainerExecCreate(ctx, id, container.ExecOptions{
			Cmd: cmd, Env: env, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		})
		if cerrdefs.IsConflict(err) { // it does not run
			return "", refusal(err)
		}
		return created.ID, err
	})
}

// ExecRun runs a prepared command to its end. A nil writer discards. When ctx ends it returns
// ErrUnknown at once, and the command runs on: the engine cannot kill it.
func (d *Docker) ExecRun(ctx context.Context, execID string, stdin []byte, stdout, stderr io.Writer) (exit int, err error) {
	stream, err := d.attach(ctx, execID)
	if err != nil {
		return 0, err
	}
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		// A command may end without reading its input; its exit code tells the rest.
		_, _ = stream.Conn.Write(stdin)
		_ = stream.CloseWrite()
	}()
	stop := context.AfterFunc(ctx, stream.Close)
	var head firstBytes // if the engine cannot launch the command, it writes its reason at the start of the output
	_, copyErr := stdcopy.StdCopy(head.and(stdout), head.and(stderr), stream.Reader)
	stop()
	stream.Close()
	<-fed
	if ctx.Err() != nil {
		return 0, Interrupted(ctx)
	}

	// The stream also ends if the connection is lost, and is reset if input was left unread.
	var state container.ExecInspect
	if err := poll(ctx, func() (done bool, err error) {
		state, err = d.inspectExec(ctx, execID)
		if err == nil && state.Running && copyErr != nil {
			return false, copyErr
		}
		return !state.Running, err
	}); err != nil {
		return 0, classifyFor(ctx, err)
	}
	if !execStarted(state) {
		return 0, classify(io.ErrUnexpectedEOF)
	}
	return state.ExitCode, launchError(state, head.text())
}

// noCommand matches only where the command is what is missing: a container that is just ending lacks its /proc and cgroup files.
var noCommand = regexp.MustCompile(`executable file not found|(exec: "|executable ).*no such file or directory`)

// launchError tells a command that the runtime could not launch from one that exits 126 or 127 itself.
func launchError(state container.ExecInspect, output string) error {
	switch {
	case state.Pid != 0 || state.ExitCode != 126 && state.ExitCode != 127:
		return nil
	case noCommand.MatchString(output):
		return &failure{ErrNoCommand, ErrNoCommand.Message + ": " + output}
	}
	return refusal(errors.New(output))
}

// attach starts the exec.
func (d *Docker) attach(ctx context.Context, execID string) (types.HijackedResponse, error) {
	return d.hijack(ctx, func(cli *client.Client) (types.HijackedResponse, error) {
		stream, err := cli.ContainerExecAttach(ctx, execID, container.ExecAttachOptions{})
		if err != nil && strings.HasSuffix(err.Error(), "received 404") { // the client keeps no status here
			err = &failure{ErrNotFound, "no such exec: its container has stopped"}
		}
		return stream, err
	})
}

// hijack opens a two-way stream. The client's handshake ignores ctx, so it is left to finish by itself.
func (d *Docker) hijack(ctx context.Context, open func(*client.Client) (types.HijackedResponse, error)) (types.HijackedResponse, error) {
	cli, err := d.conn(ctx)
	if err != nil {
		return types.HijackedResponse{}, err
	}
	if ctx.Err() != nil {
		return types.HijackedResponse{}, Interrupted(ctx)
	}
	type result struct {
		stream types.HijackedResponse
		err    error
	}
	attached := make(chan result)
	go func() {
		stream, err := open(cli)
		select {
		case attached <- result{stream, err}:
		case <-ctx.Done():
			if err == nil {
				stream.Close()
			}
		}
	}()
	select {
	case r := <-attached:
		return r.stream, classifyFor(ctx, r.err)
	case <-ctx.Done():
		return types.HijackedResponse{}, Interrupted(ctx)
	}
}

// ExecInspect tells how far an exec has come. The engine forgets one (ErrNotFound) when its container
// stops, and some minutes after it has ended.
func (d *Docker) ExecInspect(ctx context.Context, execID string) (ExecState, error) {
	state, err := d.inspectExec(ctx, execID)
	return ExecState{Started: execStarted(state), Running: state.Running, ExitCode: state.ExitCode}, err
}

func (d *Docker) inspectExec(ctx context.Context, execID string) (container.ExecInspect, error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (container.ExecInspect, error) {
		return cli.ContainerExecInspect(ctx, execID)
	})
}

func execStarted(state container.ExecInspect) bool {
	return state.Running || state.Pid != 0 || state.ExitCode != 0
}
