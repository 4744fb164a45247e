package enginetest

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/drover/drover/internal/engine"
)

// workerStream is the fake's engine.WorkerStream.
type workerStream struct {
	id      string
	link    context.Context
	in, out *pipe
	done    chan struct{} // closed when the program has returned
	result  engine.WorkerError
}

func (s *workerStream) ID() string                  { return s.id }
func (s *workerStream) Read(p []byte) (int, error)  { return s.out.Read(p) }
func (s *workerStream) Write(p []byte) (int, error) { return s.in.Write(p) }

func (s *workerStream) CloseWrite() error {
	s.in.close(io.EOF, engine.ErrUnknown)
	return nil
}

func (s *workerStream) Close() error {
	s.hangUp(io.ErrClosedPipe)
	return nil
}

func (s *workerStream) Wait(ctx context.Context) error {
	if err := await(ctx, s.link, s.done); err != nil || s.result.Exit == 0 {
		return err
	}
	return new(s.result)
}

// hangUp is the client's leaving. The program's input ends, and the engine swallows its output.
func (s *workerStream) hangUp(why error) {
	s.out.close(why, nil)
	s.in.close(io.EOF, why)
}

func (s *workerStream) ended() {
	s.in.close(io.ErrClosedPipe, engine.ErrUnknown)
	s.out.close(io.EOF, io.ErrClosedPipe)
}

// pipe never blocks its writer, as a socket does not for a short message.
type pipe struct {
	arrived           *sync.Cond
	data              bytes.Buffer
	readErr, writeErr error
}

func newPipe() *pipe { return &pipe{arrived: sync.NewCond(new(sync.Mutex))} }

func (p *pipe) Read(b []byte) (int, error) {
	p.arrived.L.Lock()
	defer p.arrived.L.Unlock()
	for p.data.Len() == 0 {
		if p.readErr != nil {
			return 0, p.readErr
		}
		p.arrived.Wait()
	}
	return p.data.Read(b)
}

func (p *pipe) Write(b []byte) (int, error) {
	p.arrived.L.Lock()
	defer p.arrived.L.Unlock()
	switch {
	case p.writeErr != nil:
		return 0, p.writeErr
	case p.readErr != nil:
		return len(b), nil
	}
	p.arrived.Broadcast()
	return p.data.Write(b)
}

// close sets what reads return once the data is used up, and what writes return. The first of each stands.
func (p *pipe) close(readErr, writeErr error) {
	p.arrived.L.Lock()
	defer p.arrived.L.Unlock()
	if p.readErr == nil {
		p.readErr = readErr
	}
	if p.writeErr == nil {
		p.writeErr = writeErr
	}
	p.arrived.Broadcast()
}
