package enginetest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/worker/procs"
)

// Exec is a command that runs in a container of the fake.
type Exec struct {
	Container      engine.Summary
	Args           []string          // Args[0] is the command's name
	Env            map[string]string // the container's, with the exec's own
	Stdin          []byte
	Stdout, Stderr io.Writer
}

type execution struct {
	engine.ExecState
	box  *box
	args []string
	env  map[string]string

	kill context.CancelFunc // once it has started
	done chan struct{}
}

// Command puts a command into every image. run returns its exit code, and may block and use the fake;
// its context ends when the container stops or EndProcesses ends it, not when the client leaves. A container's health check
// needs no command: it follows Behaviour.ReadyAfter and SetHealth.
func (f *Fake) Command(name string, run func(context.Context, Exec) int) {
	f.locked(func() { f.commands[name] = run })
}

// ExecCreate is as engine.Docker's.
func (c *Client) ExecCreate(ctx context.Context, id string, cmd, env []string) (string, error) {
	return about(ctx, c, "ExecCreate", id, func(b *box) (string, error) {
		if b.Status != engine.Running || len(cmd) == 0 {
			return "", refused("cannot run %q in container %s, which is %s", cmd, b.ID, b.Status)
		}
		e := &execution{box: b, args: slices.Clone(cmd), env: merge(b.env)}
		for _, pair := range env {
			name, value, _ := strings.Cut(pair, "=")
			e.env[name] = value
		}
		execID := c.f.newID()
		c.f.execs[execID] = e
		return execID, nil
	})
}

// ExecInspect is as engine.Docker's.
func (c *Client) ExecInspect(ctx context.Context, execID string) (engine.ExecState, error) {
	return read(ctx, c, "ExecInspect", func() (engine.ExecState, error) {
		if e := c.f.execs[execID]; e != nil {
			return e.ExecState, nil
		}
		return engine.ExecState{}, missing("exec", execID)
	})
}

// ExecRun is as engine.Docker's, but the output comes all at once, at the end.
func (c *Client) ExecRun(ctx context.Context, execID string, stdin []byte, stdout, stderr io.Writer) (int, error) {
	return ask(ctx, c, "ExecRun", func(exit *int) (func() error, error) {
		f, e := c.f, c.f.execs[execID]
		switch {
		case e == nil:
			return nil, missing("exec", execID)
		case e.Started:
			return nil, refused("exec %s has already run", execID)
		}
		run := f.command(e)
		if e.Started = true; run == nil {
			e.ExitCode = 126
			return nil, fmt.Errorf("%w: %s", engine.ErrNoCommand, e.args[0])
		}
		e.Running = true
		var out, errOut bytes.Buffer
		life, kill := context.WithCancel(e.box.run.ctx)
		link, done := f.link, make(chan struct{})
		e.kill, e.done, f.processes[e] = kill, done, true
		call := Exec{e.box.snapshot().Summary, e.args, e.env, slices.Clone(stdin), &out, &errOut}
		f.workers.Go(func() {
			defer close(done)
			defer kill()
			code := run(life, call)
			if life.Err() != nil {
				code = 137
			}
			f.locked(func() {
				e.Running, e.ExitCode = false, code
				delete(f.processes, e)
			})
		})
		return func() error {
			if err := await(ctx, link, done); err != nil || ctx.Err() != nil {
				return engine.ErrUnknown
			}
			*exit = e.ExitCode
			if err := deliver(stdout, &out); err != nil {
				return err
			}
			return deliver(stderr, &errOut)
		}, nil
	})
}

// ProcessRuns is as engine.Docker's, for the commands that ExecRun started.
func (c *Client) ProcessRuns(ctx context.Context, id, entry string) (bool, error) {
	return read(ctx, c, "ProcessRuns", func() (bool, error) {
		found, err := c.f.marked(id, entry)
		return len(found) > 0, err
	})
}

// EndProcesses ends the contexts of those commands, and waits for them to return.
func (c *Client) EndProcesses(ctx context.Context, id, entry string, _ time.Duration) error {
	_, err := ask(ctx, c, "EndProcesses", func(*struct{}) (func() error, error) {
		found, err := c.f.marked(id, entry)
		for _, e := range found {
			e.kill()
		}
		link := c.f.link
		return func() error {
			for _, e := range found {
				if err := await(ctx, link, e.done); err != nil {
					return err
				}
			}
			return nil
		}, err
	})
	return err
}

func (f *Fake) marked(id, entry string) (found []*execution, err error) {
	if err := procs.CheckEntry(entry); err != nil {
		return nil, api.Errorf(api.Invalid, "%v", err)
	}
	name, value, _ := strings.Cut(entry, "=")
	for e := range f.processes {
		if e.box == f.find(id) && e.box.hasProcess() && e.env[name] == value {
			found = append(found, e)
		}
	}
	return found, nil
}

func deliver(w io.Writer, output *bytes.Buffer) error {
	if w == nil {
		return nil
	}
	_, err := output.WriteTo(w)
	return err
}

func (f *Fake) command(e *execution) func(context.Context, Exec) int {
	args, b := e.args, e.box
	switch run := f.commands[args[0]]; {
	case run != nil:
		return run
	case b.Check != nil && slices.Equal(args, b.Check.Command):
		args = []string{Agent, "health"}
	case args[0] != Agent || len(args) < 2:
		return nil
	}
	return func(ctx context.Context, call Exec) (exit int) {
		if args[1] == "sleep" {
			d, _ := time.ParseDuration(args[2])
			select {
			case <-ctx.Done():
			case <-time.After(d):
			}
			return 0
		}
		var output string
		f.locked(func() { output, exit = f.agent(b, args[1], strings.Join(args[2:], " "), call) })
		_, _ = io.WriteString(call.Stdout, output) // a buffer
		return exit
	}
}

// agent is the test agent's commands that take no time.
func (f *Fake) agent(b *box, command, rest string, call Exec) (output string, exit int) {
	file, found := f.read(b, rest)
	found = found && file.Regular
	ok := true
	switch command {
	case "echo":
		output = rest + "\n"
	case "env":
		output = call.Env[rest] + "\n"
	case "exit":
		exit, _ = strconv.Atoi(rest)
	case "health":
		ok = b.ready()
	case "cat":
		if output, ok = string(file.Data), found; rest == "" {
			output, ok = string(call.Stdin), true
		}
	case "write":
		path, text, given := strings.Cut(rest, " ")
		if !given {
			text = string(call.Stdin)
		}
		f.write(b, path, text)
	case "test":
		ok = found
	case "rm":
		f.erase(b, rest)
	default:
		exit = 2
	}
	if !ok {
		exit = 1
	}
	return output, exit
}
