package supervisor

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	maxStderr = 16 << 10
	execPoll  = time.Second // for an exec whose stream drover has lost
)

// command is a prompt or reset command in an agent. The agent is busy for as long as it runs.
type command struct {
	op      *ops.Op
	what    string // its key in the spec
	stdin   []byte
	exec    string // once it is created
	created bool   // by this process, so it is known not to have started
	inDrain bool   // it belongs to the operation that drains the agent
}

type output struct {
	stdout, stderr capped
	exit           *int
	notes          []string
}

// capped keeps the beginning of a stream, and swallows the rest.
type capped struct {
	kept  bytes.Buffer
	limit int
	cut   bool
}

func (c *capped) Write(p []byte) (int, error) {
	room := min(len(p), c.limit-c.kept.Len())
	c.cut = c.cut || room < len(p)
	c.kept.Write(p[:room])
	return len(p), nil
}

func (c *capped) Bytes() []byte  { return c.kept.Bytes() }
func (c *capped) String() string { return c.kept.String() }

// create makes the exec once the agent runs and prepare has returned the command. The exec's ID is synced,
// together with whatever save writes, before anything starts: that is why it can never run twice.
func (m *Messages) create(ctx context.Context, cmd *command, prepare func(context.Context, roster.Entry) ([]string, error), save func(*store.Tx) error) error {
	c, name := m.core, cmd.op.Agent
	for {
		var e roster.Entry
		err := c.await(ctx, func() (known bool, _ error) {
			if e, known = c.roster.Get(name); !known || e.Desired == api.StateStopped {
				return false, notRunning(name)
			}
			return e.Running() && !e.Changing && c.roster.Status().OK && (cmd.inDrain || !m.drain.isClosed(name)), nil
		})
		if err != nil {
			return err
		}
		argv, err := prepare(ctx, e)
		if err != nil {
			return err
		}
		if again, err := m.tryCreate(ctx, cmd, argv, save); !again {
			return err
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// always is the prepare of a command that waits for nothing.
func always(argv []string) func(context.Context, roster.Entry) ([]string, error) {
	return func(context.Context, roster.Entry) ([]string, error) { return argv, nil }
}

func (m *Messages) tryCreate(ctx context.Context, cmd *command, argv []string, save func(*store.Tx) error) (again bool, err error) {
	c, op := m.core, cmd.op
	recorded, ok := m.drain.letIn(op.Agent, func() bool { return cmd.inDrain || m.drain.closed[op.Agent] == 0 })
	if !ok {
		return true, nil
	}
	defer recorded()
	e, err := c.roster.Look(ctx, op.Agent)
	if err != nil || !e.Running() || e.Changing {
		return true, nil
	}
	if cmd.exec, err = c.engine.ExecCreate(ctx, e.Named.ID, argv, []string{"DROVER_MESSAGE=" + op.ID}); err != nil {
		now, _ := c.roster.Look(ctx, op.Agent)
		return errors.Is(err, engine.ErrUnknown) || now.Life() != e.Life() || !now.Running(), err
	}
	if err := op.Touch(); err != nil {
		return false, err
	}
	cmd.created = true
	return false, c.db.Update(func(tx *store.Tx) error {
		return errors.Join(save(tx), c.roster.Edit(tx, op.Agent, func(a *roster.Agent) error {
			a.Exec = &roster.Exec{ID: cmd.exec, Life: e.Life(), Operation: op.ID, Since: time.Now().UTC()}
			return nil
		}))
	})
}

// finish runs a created exec, or learns the end of one that was started before.
func (m *Messages) finish(ctx context.Context, cmd command) (out *output, err error) {
	c, op := m.core, cmd.op
	out = &output{stdout: capped{limit: api.MaxReply}, stderr: capped{limit: maxStderr}}
	if err := op.Touch(); err != nil && !cmd.created {
		return out, err
	}
	op.Say("running the " + cmd.what + " command of " + op.Agent)
	ended := false
	defer func() {
		if ended {
			m.clear(op.Agent, cmd.exec)
		} else {
			m.outlast(op.Agent, cmd.exec, op.ID)
		}
	}()

	exit := 0
	for unstarted := cmd.created; ; {
		if unstarted { // the engine starts an exec at most once, whatever is in flight
			exit, err = c.engine.ExecRun(ctx, cmd.exec, cmd.stdin, &out.stdout, &out.stderr)
			if ended = err == nil || errors.Is(err, engine.ErrNoCommand); ended {
				break
			}
		}
		state, lookErr := c.engine.ExecInspect(ctx, cmd.exec)
		refused := err != nil && !errors.Is(err, engine.ErrUnknown)
		switch {
		case ctx.Err() != nil:
			return out, context.Cause(ctx)
		case lookErr != nil && !errors.Is(lookErr, engine.ErrUnknown), lookErr == nil && !state.Started && refused:
			ended = true
			return out, api.Errorf(api.DeliveryUnknown, "drover lost track of the %s command of %s, and never repeats one; "+
				"`drover logs %[2]s` may show whether it ran", cmd.what, op.Agent)
		}
		if ended = lookErr == nil && state.Started && !state.Running; ended {
			if exit, err = state.ExitCode, nil; !refused {
				out.notes = []string{"drover was cut off while the command ran, so its output is missing or incomplete"}
			}
			break
		}
		unstarted = lookErr == nil && !state.Started
		if err := sleep(ctx, execPoll); err != nil {
			return out, err
		}
	}
	switch {
	case err != nil:
		return out, api.Errorf(api.CommandFailed, "the %s command of %s does not exist in its image; mend `x-drover` and apply it", cmd.what, op.Agent)
	case exit != 0:
		out.exit = &exit
		return out, api.Errorf(api.CommandFailed, "the %s command of %s exited %d", cmd.what, op.Agent, exit)
	}
	return out, nil
}

// outlast keeps an agent busy until an exec ends that nobody waits for. Docker cannot kill one.
func (m *Messages) outlast(name, exec, operation string) {
	c := m.core
	c.background(func(ctx context.Context) {
		for sleep(ctx, execPoll) == nil {
			if e, known := c.roster.Get(name); !known || e.Exec == nil || e.Exec.ID != exec {
				return
			}
			if c.runner.Op(operation) != nil {
				continue
			}
			if state, err := c.engine.ExecInspect(ctx, exec); !state.Running && !errors.Is(err, engine.ErrUnknown) {
				m.clear(name, exec)
			}
		}
	})
}

// watchRunning takes up the execs that the last process left running.
func (m *Messages) watchRunning() {
	for _, e := range m.core.roster.All() {
		if e.Exec != nil {
			m.outlast(e.Spec.Name, e.Exec.ID, e.Exec.Operation)
		}
	}
}

func (m *Messages) clear(name, exec string) {
	m.core.edit(name, func(_ *store.Tx, a *roster.Agent) error {
		if a.Exec != nil && a.Exec.ID == exec {
			a.Exec = nil
		}
		return nil
	})
}
