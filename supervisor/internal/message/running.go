package message

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	execPoll    = time.Second     // for an exec whose stream drover has lost
	processPoll = 5 * time.Second // for one that the engine has forgotten: each look starts a worker
)

// marker is the entry in the environment by which an operation's command can be found.
func marker(operation string) string { return "DROVER_MESSAGE=" + operation }

// WatchRunning keeps track of the execs that the last process left running.
func (m *Messenger) WatchRunning() {
	for _, e := range m.Roster.All() {
		if e.Exec != nil {
			m.keepBusy(e.Spec.Name, e.Exec.ID, e.Exec.Operation)
		}
	}
}

// keepBusy watches an exec that no operation waits for, so that its agent counts as busy until it ends. If the exec is
// cancelled, keepBusy ends its processes.
func (m *Messenger) keepBusy(name, exec, operation string) {
	m.Tasks.Go(func(ctx context.Context) {
		retry := processPoll
		for wait := execPoll; tasks.Sleep(ctx, wait) == nil; {
			wait = execPoll
			e, known := m.Roster.Get(name)
			if !known || e.Exec == nil || e.Exec.ID != exec {
				return
			}
			cancelled := e.Exec.Cancelled && !lifeEnded(e)
			if !cancelled && m.Runner.Op(operation) != nil || cancelled && (e.Paused() || !m.Roster.Status().OK) {
				continue
			}
			runs, costly, err := m.stillRuns(ctx, e, cancelled)
			switch {
			case err == nil && !runs:
				m.clear(name, exec)
			case runs && !e.Exec.Overdue && (cancelled || m.expired(operation)):
				m.markOverdue(e)
			}
			if cancelled {
				wait, retry = retry, min(2*retry, time.Minute)
			} else if costly {
				wait = processPoll
			}
		}
	})
}

// stillRuns looks for an agent's exec, after ending its processes if asked to. What cannot be ended counts as
// running. costly says that the look needed a worker.
func (m *Messenger) stillRuns(ctx context.Context, e roster.Entry, end bool) (runs, costly bool, err error) {
	container, entry := e.Exec.Life.Container, marker(e.Exec.Operation)
	if end { // also if the exec itself has ended, since its children may not have
		err := m.Commands.End(ctx, command.Process{Container: container, Mark: entry, Exec: e.Exec.ID}, endGrace)
		if err != nil {
			m.Log.Warn().Err(err).Str("agent", e.Spec.Name).Str("operation", e.Exec.Operation).Msg("a cancelled command has not been ended")
		}
		return err != nil && ctx.Err() == nil, true, err
	}
	state, err := m.engine.ExecInspect(ctx, e.Exec.ID)
	switch {
	case err == nil, errors.Is(err, engine.ErrUnknown):
		return state.Running, false, err
	case lifeEnded(e):
		return false, false, nil
	}
	runs, err = m.engine.ProcessRuns(ctx, container, entry) // the engine has forgotten the exec
	return runs, true, err
}

func (m *Messenger) expired(operation string) bool {
	record, _, err := m.Runner.Get(operation)
	return err == nil && record.Error != nil && record.Error.Code == api.Expired
}

// markOverdue leads to the attention `stuck`.
func (m *Messenger) markOverdue(e roster.Entry) {
	m.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
		if a.Exec != nil && a.Exec.ID == e.Exec.ID && a.Exec.Cancelled == e.Exec.Cancelled {
			a.Exec.Overdue = true
		}
		return nil
	})
}

// awaitGone waits for the end of an exec that the engine has forgotten, as it does when it restarts with
// live-restore. Either the container's life ends, or no process of the command is left in it.
// Until then it calls waiting after each look, with the error of one that failed.
func (m *Messenger) awaitGone(ctx context.Context, name, exec string, waiting func(error)) error {
	for {
		e, known := m.Roster.Get(name)
		if !known || e.Exec == nil || e.Exec.ID != exec || lifeEnded(e) {
			return nil
		}
		runs, err := m.engine.ProcessRuns(ctx, e.Exec.Life.Container, marker(e.Exec.Operation))
		if err == nil && !runs {
			return nil
		}
		waiting(err)
		if err := tasks.Sleep(ctx, processPoll); err != nil {
			return err
		}
	}
}

// lifeEnded reports whether the agent was seen in a later life than the one that its exec began in.
func lifeEnded(e roster.Entry) bool { return e.Running() && e.Life() != e.Exec.Life }

func (m *Messenger) clear(name, exec string) {
	m.Roster.Update(name, func(_ *store.Tx, a *roster.Agent) error {
		if a.Exec != nil && a.Exec.ID == exec {
			a.Exec = nil
		}
		return nil
	})
}
