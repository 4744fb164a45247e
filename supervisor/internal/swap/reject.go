package swap

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// failure is a verdict against a container, as opposed to a failure to reach one.
type failure struct {
	verdict.Verdict
	probeOutput string
	detail      error // the engine's words, which may quote the spec, so that they go with the logs
}

func failed(kind verdict.Kind) *failure { return &failure{Verdict: verdict.Verdict{Kind: kind}} }

func (f *failure) Error() string { return f.String() }

// reject takes the name from a container that failed its gate and records why; recovery does the rest.
// The sign comes first: were drover to die between the two, a rejected container must not be gated again.
//
// A release that has worked unwatched is treated as one that has failed its probation, so its work is not simply rewound.
func (x *executor) reject(c *engine.Container, f *failure) error {
	record := roster.Failure{Container: c.ID, Logs: x.lastLines(c, f)}
	record.ExitCode = x.complete(f, c)
	record.Cause = f.Verdict
	x.excuseNow(c, &record)
	if r := x.record(); r != nil {
		next := roster.Rewind
		if r.Phase == roster.Unwatched || r.Phase == roster.Retreat {
			next, f.Unwatched, f.Into = roster.Retreat, true, time.Since(r.Opened)
		}
		if r.Phase == roster.Unwatched && r.Member(x.Agent).Advances {
			return cmp.Or[error](x.accept(c, false, f.Verdict), f)
		}
		if err := x.enter(next); err != nil {
			return err
		}
	}
	x.log.Warn().Stringer("cause", f.Verdict).Msg("the new container failed its gate")
	return cmp.Or[error](x.recordFailure(c, record), f)
}

// giveUp records that a member's new container goes back because another member has failed. c is nil if that is gone.
func (x *executor) giveUp(r *roster.Record, c *engine.Container) error {
	m := r.Member(x.Agent)
	if c == nil {
		c = &engine.Container{Summary: engine.Summary{ID: m.New, Labels: map[string]string{roster.LabelOperation: r.Operation}}}
	}
	cause := verdict.Verdict{Kind: verdict.WithGroup, Detail: x.plan.Culprit}
	return x.recordFailure(c, roster.Failure{Container: m.New, Cause: cause, Spared: !x.plan.Blamed || c.ImageID == ""})
}

func (x *executor) recordFailure(c *engine.Container, f roster.Failure) error {
	tried, by, keeps := x.revisionOf(c), x.makerOf(c), c.ID == x.entry.Container
	replaces := !keeps && c.Labels[roster.LabelReplaces] != ""
	f.Operation, f.Image, f.RolledBack, f.Unconfirmed = by.Operation, tried.Spec.Image, replaces || keeps, replaces || keeps
	if replaces {
		if err := x.rename(context.Background(), c, roster.SuffixNew); err != nil {
			return err
		}
	}
	return x.Edit(x.Op, x.Agent, func(tx *store.Tx, a *roster.Agent) error {
		if a.Container == "" {
			a.Volumes = c.Volumes
		}
		return history.Failed(tx, a, f, tried, by, x.checkpoint())
	})
}

// complete adds to a verdict what the container's state shows, and returns its exit code if it has exited.
func (x *executor) complete(f *failure, c *engine.Container) *int {
	if errors.Is(f.detail, engine.ErrAddressInUse) {
		f.Kind = verdict.PortInUse
	}
	if f.Kind != verdict.Exited {
		return nil
	}
	code := &c.ExitCode
	if c.Status == engine.Running { // again: its restart policy has erased the code
		e, _ := x.Roster.Get(x.Agent)
		code = e.Ending.ExitCode
	}
	if code != nil {
		f.Verdict = verdict.Exit(*code, c.OOMKilled && *code != 0)
	}
	if c.Status != engine.Running {
		f.Ran = max(0, c.FinishedAt.Sub(c.StartedAt))
	}
	if s, _ := x.entry.SpecOf(c); code != nil && *code == 0 {
		f.Job, f.Restarts = s.Settings.Job, !plan.EndsOnSuccess(s)
	}
	return code
}

func (x *executor) lastLines(c *engine.Container, f *failure) string {
	if f.detail != nil {
		return f.detail.Error()
	}
	if lines := chooseLines(f.probeOutput, alarms); lines != "" {
		return lines
	}
	return x.LastLines(c.ID, f.Verdict)
}

// FailedGate reports whether err is a gate's verdict. Its text then completes "the new container …".
func FailedGate(err error) bool {
	_, judged := errors.AsType[*failure](err)
	return judged
}
