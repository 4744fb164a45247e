package sim

import (
	"context"
	"time"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor"
)

// Process is one life of drover.
type Process struct {
	*supervisor.Supervisor
	DB    *store.DB
	Locks *locks.Manager
	Audit *audit.Log
	Die   func() // from this instant, it reaches neither the engine nor the disk

	alive   context.Context // ends at Die
	serving context.Context // ends when it begins to shut down
	hangUp  func()
}

func (p *Process) IsDead() bool { return p.alive.Err() != nil }

func (w *World) commit(p *Process, commit func() error) error {
	w.mu.Lock()
	around := w.onCommit
	w.mu.Unlock()
	unlessDead := func() error {
		if p.IsDead() {
			return ErrDead
		}
		return commit()
	}
	if around == nil || p.IsDead() {
		return unlessDead()
	}
	return around(unlessDead)
}

// call lets a stop go on in the engine after the process that asked for it has died.
func (w *World) call(p *Process, call string, do func() error) error {
	w.mu.Lock()
	around := w.onCall
	w.mu.Unlock()
	if p.IsDead() {
		return ErrDead
	}
	send := func() error {
		time.Sleep(Latency)
		if call != "Stop" {
			return do()
		}
		answer := make(chan error, 1)
		w.Calls.Go(func() { answer <- do() })
		select {
		case err := <-answer:
			return err
		case <-p.alive.Done():
			return ErrDead
		}
	}
	var err error
	if around == nil {
		err = send()
	} else {
		err = around(call, send)
	}
	if p.IsDead() {
		return ErrDead
	}
	return err
}

// mortalClient cuts a process off from its workers when it dies. The workers themselves live on.
type mortalClient struct {
	*enginetest.Client
	process *Process
}

func (c mortalClient) StartWorker(ctx context.Context, worker engine.Worker) (engine.WorkerStream, error) {
	stream, err := c.Client.StartWorker(ctx, worker)
	if err != nil {
		return nil, err
	}
	go func() {
		<-c.process.alive.Done()
		_ = stream.Close() // the fake's streams do not fail
	}()
	return mortalStream{stream, c.process}, nil
}

type mortalStream struct {
	engine.WorkerStream
	process *Process
}

func (s mortalStream) Write(data []byte) (int, error) {
	if s.process.IsDead() {
		return 0, ErrDead
	}
	return s.WorkerStream.Write(data)
}

func (s mortalStream) Read(data []byte) (int, error) {
	n, err := s.WorkerStream.Read(data)
	if s.process.IsDead() {
		return 0, ErrDead
	}
	return n, err
}

func (s mortalStream) Wait(ctx context.Context) error {
	if s.process.IsDead() {
		return ErrDead
	}
	return s.WorkerStream.Wait(ctx)
}
