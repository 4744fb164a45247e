package engine

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"
)

// WorkerStream is a worker's standard input and output. One goroutine may read while another writes.
// The output also ends if the engine is lost, so a protocol on it must mark its own end.
type WorkerStream interface {
	io.ReadWriter
	// ID is the worker's container.
	ID() string
	// CloseWrite ends its input. Its output can still be read.
	CloseWrite() error
	// Close ends its input and drops its output. It must be called, and can be repeated.
	Close() error
	// Wait drops any unread output, and returns when the worker has ended: nil for exit code 0, a *WorkerError
	// for another, and ErrUnknown if the engine was lost.
	Wait(ctx context.Context) error
}

// WorkerError is a worker's exit code other than 0.
type WorkerError struct {
	Exit   int
	Stderr string // its first 4 KiB
}

func (e *WorkerError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("drover's worker container exited with code %d: %s", e.Exit, e.Stderr), ": ")
}

type workerStream struct {
	d       *Docker
	id      string
	conn    types.HijackedResponse
	output  *io.PipeReader
	release func() bool

	drained chan struct{} // closed when the output has ended; stderr is complete by then
	stderr  firstBytes
}

func (d *Docker) attachWorker(ctx context.Context, id string) (*workerStream, error) {
	conn, err := d.hijack(ctx, func(cli *client.Client) (types.HijackedResponse, error) {
		return cli.ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	})
	if err != nil {
		return nil, err
	}
	output, w := io.Pipe()
	s := &workerStream{d: d, id: id, conn: conn, output: output, drained: make(chan struct{})}
	s.release = context.AfterFunc(ctx, func() {
		w.CloseWithError(Interrupted(ctx))
		conn.Close()
	})
	go func() {
		defer close(s.drained)
		_, err := stdcopy.StdCopy(w, &s.stderr, conn.Reader)
		w.CloseWithError(classifyFor(ctx, err))
	}()
	return s, nil
}

func (s *workerStream) ID() string                 { return s.id }
func (s *workerStream) Read(p []byte) (int, error) { return s.output.Read(p) }
func (s *workerStream) CloseWrite() error          { return classify(s.conn.CloseWrite()) }

func (s *workerStream) Write(p []byte) (int, error) {
	n, err := s.conn.Conn.Write(p)
	return n, classify(err)
}

func (s *workerStream) Close() error {
	s.release()
	s.conn.Close()
	_ = s.output.Close() // it never fails
	<-s.drained
	return nil
}

func (s *workerStream) Wait(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()
	_, _ = io.Copy(io.Discard, s.output) // the container's state tells how it ended
	<-s.drained
	// The output ends a moment before the engine records the exit.
	var state *container.State
	err := tell(ctx, s.d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		return poll(ctx, func() (bool, error) {
			c, err := cli.ContainerInspect(ctx, s.id)
			if err != nil {
				return false, err
			}
			state = c.State
			return !state.Running, nil
		})
	})
	switch {
	case err != nil:
		return err
	case state.ExitCode != 0:
		return &WorkerError{state.ExitCode, s.stderr.text()}
	}
	return nil
}

// firstBytes keeps the start of what is written to it.
type firstBytes struct{ kept []byte }

func (f *firstBytes) Write(p []byte) (int, error) {
	f.kept = append(f.kept, p[:min(len(p), 4096-len(f.kept))]...)
	return len(p), nil
}

// and returns a writer that writes to both f and w, which may be nil.
func (f *firstBytes) and(w io.Writer) io.Writer {
	if w == nil {
		return f
	}
	return io.MultiWriter(f, w)
}

func (f *firstBytes) text() string { return string(bytes.TrimSpace(f.kept)) }
