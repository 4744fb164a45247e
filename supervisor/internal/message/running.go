package message

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/tasks"
)

const (
	execPoll    = time.Second     // for an exec whose stream drover has lost
	processPoll = 5 * time.Second // for one that the engine has forgotten: each look starts a worker
)

// marker is the entry in the environment by which an operation's command can be found.
func marker(operation string) string { return "DROVER_MESSAGE=" + operation }

// WatchRunning takes up the work that goes on without a word from its agent: the execs that the last process
// left running, and the holds of paused agents.
func (m *Messenger) WatchRunning() {
	for _, e := range m.roster.All() {
		if e.Exec != nil {
			m.keepBusy(e.Spec.Name, e.Exec.ID, e.Exec.Operation)
		}
	}
	m.tasks.Go(m.drain.KeepPausedHolds)
}

// keepBusy keeps an agent busy until an exec ends that nobody waits for. Docker cannot kill one.
func (m *Messenger) keepBusy(name, exec, operation string) {
	m.tasks.Go(func(ctx context.Context) {
		for tasks.Sleep(ctx, execPoll) == nil {
			if e, known := m.roster.Get(name); !known || e.Exec == nil || e.Exec.ID != exec {
				return
			}
			if m.runner.Op(operation) != nil {
				continue
			}
			state, err := m.engine.ExecInspect(ctx, exec)
			if state.Running || errors.Is(err, engine.ErrUnknown) {
				continue
			}
			if err == nil || m.awaitGone(ctx, name, exec, func(error) {}) == nil {
				m.clear(name, exec)
			}
		}
	})
}

// awaitGone waits for the end of an exec that the engine has forgotten, as it does when it restarts with
// live-restore. Either the container's life ends, or no process of the command is left in it.
// Until then it calls waiting after each look, with the error of one that failed.
func (m *Messenger) awaitGone(ctx context.Context, name, exec string, waiting func(error)) error {
	for {
		e, known := m.roster.Get(name)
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
	m.roster.Update(name, func(_ *store.Tx, a *roster.Agent) error {
		if a.Exec != nil && a.Exec.ID == exec {
			a.Exec = nil
		}
		return nil
	})
}
