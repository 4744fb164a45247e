package message

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Command is a prompt or reset command in an agent. The agent is busy for as long as it runs.
type Command struct {
	Op      *ops.Op
	What    string // its key in the spec
	Stdin   []byte
	Exec    string         // once it is created
	InDrain bool           // it belongs to the operation that drains the agent
	stdout  *boundedBuffer // set if clients may read its output while it runs
	created bool           // by this process, so it is known not to have started
}

// create makes the exec once the agent runs and prepare has returned the command. The exec's ID is synced,
// together with whatever save writes, before anything starts: that is why it can never run twice.
func (m *Messenger) create(ctx context.Context, cmd *Command, prepare func(context.Context, roster.Entry) ([]string, error), save func(*store.Tx) error) error {
	name := cmd.Op.Agent
	for {
		var e roster.Entry
		err := m.Roster.Await(ctx, func() (known bool, _ error) {
			if e, known = m.Roster.Get(name); !known || e.Desired == api.StateStopped {
				return false, roster.NotRunning(name)
			}
			ready := e.Running() && !e.Changing && m.Roster.Status().OK && (cmd.InDrain || !m.drain.Draining(name))
			if !ready && cmd.Op.Kind == api.KindMessage {
				cmd.Op.Say("waiting for " + name + " to be up and taking work")
			}
			return ready, nil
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
		if err := tasks.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// Create is create for a command that waits for nothing but a running agent.
func (m *Messenger) Create(ctx context.Context, cmd *Command, argv []string, save func(*store.Tx) error) error {
	return m.create(ctx, cmd, func(context.Context, roster.Entry) ([]string, error) { return argv, nil }, save)
}

func (m *Messenger) tryCreate(ctx context.Context, cmd *Command, argv []string, save func(*store.Tx) error) (again bool, err error) {
	op := cmd.Op
	recorded, ok := m.drain.LetIn(op.Agent, cmd.InDrain)
	if !ok {
		return true, nil
	}
	defer recorded()
	e, err := m.Roster.Look(ctx, op.Agent)
	if err != nil || !e.Running() || e.Changing {
		return true, nil
	}
	process, err := m.Commands.Prepare(ctx, command.Command{Container: e.Named.ID, Args: argv, Mark: marker(op.ID)})
	if cmd.Exec = process.Exec; err != nil {
		now, _ := m.Roster.Look(ctx, op.Agent)
		return errors.Is(err, engine.ErrUnknown) || now.Life() != e.Life() || !now.Running(), err
	}
	if err := op.PassCancelPoint(); err != nil {
		return false, err
	}
	cmd.created = true
	return false, m.Store.Update(func(tx *store.Tx) error {
		return errors.Join(save(tx), m.Roster.Edit(tx, op.Agent, func(a *roster.Agent) error {
			a.Exec = &roster.Exec{ID: cmd.Exec, Life: e.Life(), Operation: op.ID, Since: time.Now().UTC()}
			return nil
		}))
	})
}

// Finish runs a created exec, or learns the end of one that was started before.
func (m *Messenger) Finish(ctx context.Context, cmd Command) (out *Output, err error) {
	op := cmd.Op
	out = &Output{stdout: cmp.Or(cmd.stdout, &boundedBuffer{limit: api.MaxReply}), stderr: &boundedBuffer{limit: maxStderr}}
	if err := op.PassCancelPoint(); err != nil && !cmd.created {
		return out, err
	}
	op.Say("running the " + cmd.What + " command of " + op.Agent)
	ended := false
	defer func() {
		if ended {
			m.clear(op.Agent, cmd.Exec)
		} else {
			m.keepBusy(op.Agent, cmd.Exec, op.ID)
		}
	}()

	exit := 0
	for unstarted := cmd.created; ; {
		if unstarted { // the engine starts an exec at most once, whatever is in flight
			exit, err = m.engine.ExecRun(ctx, cmd.Exec, cmd.Stdin, out.stdout, out.stderr)
			ended = err == nil || errors.Is(err, engine.ErrNoCommand)
			if ended {
				break
			}
		}
		state, lookErr := m.engine.ExecInspect(ctx, cmd.Exec)
		refused := err != nil && !errors.Is(err, engine.ErrUnknown)
		switch {
		case ctx.Err() != nil:
			return out, context.Cause(ctx)
		case lookErr != nil && !errors.Is(lookErr, engine.ErrUnknown), lookErr == nil && !state.Started && refused:
			if lookErr != nil {
				if err := m.awaitGone(ctx, op.Agent, cmd.Exec, cmd.reportStillRunning); err != nil {
					return out, err
				}
			}
			ended = true
			return out, api.Errorf(api.DeliveryUnknown, "drover lost track of the %s command of %s, and never repeats one; "+
				"`drover logs %[2]s` may show whether it ran", cmd.What, op.Agent)
		}
		ended = lookErr == nil && state.Started && !state.Running
		if ended {
			exit, err = state.ExitCode, nil
			if !refused {
				out.notes = []string{"drover was cut off while the command ran, so its output is missing or incomplete"}
			}
			break
		}
		unstarted = lookErr == nil && !state.Started
		if err := tasks.Sleep(ctx, execPoll); err != nil {
			return out, err
		}
	}
	switch {
	case err != nil:
		return out, api.Errorf(api.CommandFailed, "the %s command of %s does not exist in its image; mend `x-drover` and apply it", cmd.What, op.Agent)
	case exit != 0:
		out.Exit = &exit
		return out, api.Errorf(api.CommandFailed, "the %s command of %s %s", cmd.What, op.Agent, command.Describe(command.ExitError(exit)))
	}
	return out, nil
}

// reportStillRunning reports progress for a command that the engine has forgotten. err is set if drover could not look
// for its processes.
func (cmd Command) reportStillRunning(err error) {
	what := "the " + cmd.What + " command of " + cmd.Op.Agent
	if err != nil {
		cmd.Op.Log.Warn().Err(err).Msg("the agent's processes cannot be looked at, so it counts as busy")
		cmd.Op.Say(what + " may still run: the engine has forgotten it, and drover cannot look for it")
		return
	}
	cmd.Op.Say(what + " still runs, though the engine has forgotten it")
}
