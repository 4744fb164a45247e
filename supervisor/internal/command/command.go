// Package command runs commands in containers, and ends the processes of those that overrun. Docker cannot end an
// exec, so each command carries a mark in its environment, by which a worker finds it and its children.
package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
)

// Engine is what commands ask of Docker.
type Engine interface {
	ExecCreate(ctx context.Context, id string, cmd, env []string) (string, error)
	ExecRun(ctx context.Context, execID string, stdin []byte, stdout, stderr io.Writer) (int, error)
	ExecInspect(ctx context.Context, execID string) (engine.ExecState, error)
	EndProcesses(ctx context.Context, id, entry string, grace time.Duration) error
}

// Command is what to run, and where.
type Command struct {
	Container string
	Args      []string
	Env       []string
	Mark      string    // the entry, NAME=value, by which its processes are found; by default one that only this run has
	Output    io.Writer // gets both of its streams; nil drops them
	Timeout   time.Duration
	// Queue, if set, keeps it from running beside another command of that queue in the container, or beside what is
	// left of one. It waits for at most another Timeout.
	Queue string
}

// Probe is an agent's probe. All of an agent's probes have one mark, which the agent may read.
func Probe(container string, args, env []string, timeout time.Duration) Command {
	return Command{Container: container, Args: args, Env: env, Mark: "DROVER_PROBE=1", Timeout: timeout, Queue: "probe"}
}

// Runner runs the commands of all containers.
type Runner struct {
	engine Engine
	tasks  *tasks.Group
	log    zerolog.Logger

	mu      sync.Mutex
	running map[queue]chan struct{} // closed when the queue's command has ended
}

type queue struct{ container, name string }

// New returns a Runner that ends overrunning commands in that group.
func New(eng Engine, group *tasks.Group, log zerolog.Logger) *Runner {
	return &Runner{engine: eng, tasks: group, log: log, running: map[queue]chan struct{}{}}
}

// Run returns nil if the command exits 0, and otherwise an ExitError, ErrTimeout or an error of the engine.
// It returns at the time-out, or when ctx ends. Either way, a command that outlives its time-out is ended.
func (r *Runner) Run(ctx context.Context, c Command) error {
	leave, err := r.enter(ctx, c)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(c.Timeout)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	p, err := r.Prepare(limited, c)
	if err != nil {
		leave()
		return err
	}
	exit, err := r.engine.ExecRun(limited, p.Exec, nil, c.Output, c.Output)
	if err == nil && exit != 0 {
		err = ExitError(exit)
	}
	if !errors.Is(err, engine.ErrUnknown) {
		leave()
		return err
	}
	r.tasks.Go(func(ctx context.Context) {
		defer leave()
		r.endBy(ctx, p, deadline)
	})
	if ctx.Err() == nil && limited.Err() != nil {
		return ErrTimeout
	}
	return err
}

// Prepare makes the command's exec and starts nothing. It is for a caller that stores the exec before it runs it.
func (r *Runner) Prepare(ctx context.Context, c Command) (p Process, err error) {
	p = Process{Container: c.Container, Mark: cmp.Or(c.Mark, "DROVER_COMMAND="+rand.Text())}
	p.Exec, err = r.engine.ExecCreate(ctx, c.Container, c.Args, append(slices.Clip(c.Env), p.Mark))
	return p, err
}

// enter waits until the command's queue is free, and takes it.
func (r *Runner) enter(ctx context.Context, c Command) (leave func(), err error) {
	if c.Queue == "" {
		return func() {}, nil
	}
	key, own, tooLong := queue{c.Container, c.Queue}, make(chan struct{}), time.After(c.Timeout)
	for {
		r.mu.Lock()
		other, taken := r.running[key]
		if !taken {
			r.running[key] = own
		}
		r.mu.Unlock()
		if !taken {
			break
		}
		select {
		case <-other:
		case <-tooLong:
			return nil, ErrTimeout
		case <-ctx.Done():
			return nil, engine.Interrupted(ctx)
		}
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.running, key)
		close(own)
	}, nil
}
