package swap

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/roster"
)

// What is kept of a failed container's output.
const (
	logLines = 20
	logBytes = 8 << 10
)

// failure is a verdict against a container, as opposed to a failure to reach one.
type failure struct {
	cause       string // completes "the new container …"
	exited      bool
	probeOutput string
	detail      error // the engine's words, which may quote the spec, so that they go with the logs
}

func (f *failure) Error() string {
	if f.cause == "" {
		return "exited"
	}
	return f.cause
}

// reject takes the name from a container that failed its gate and records why; recovery does the rest.
// The rename comes first: were drover to die between the two, a rejected container must not be gated again.
func (x *executor) reject(c *engine.Container, f *failure) error {
	ctx := context.Background()
	replaces := c.Labels[roster.LabelReplaces] != ""
	record := roster.Failure{
		Operation: c.Labels[roster.LabelOperation], Container: c.ID, Logs: x.lastLines(c, f), RolledBack: replaces, Unconfirmed: replaces,
	}
	record.ExitCode, f.cause = x.exitAndCause(c, f)
	record.Cause = f.cause
	tried, known := x.revisionOf(c)
	by := x.makerOf(c)
	record.Image = tried.Spec.Image
	if record.RolledBack {
		if err := x.rename(ctx, c, roster.SuffixNew); err != nil {
			return err
		}
	}
	x.Log.Warn().Str("cause", f.cause).Msg("the new container failed its gate")
	err := x.edit(func(tx *store.Tx, a *roster.Agent) error {
		a.Failure, a.Moved = &record, moveTo(a, tried, by)
		a.Reject(tried.Key)
		a.Reject(tried.ByContent())
		a.FallBack()
		if a.Container == "" {
			a.Volumes = c.Volumes
		}
		if !known || a.Good != nil && a.Good.Key == tried.Key {
			return nil
		}
		return history.Failed(tx, a, tried, by)
	})
	if err != nil {
		return err
	}
	return f
}

// exitAndCause returns the exit code, if there is one, and the words that complete "the container …".
func (x *executor) exitAndCause(c *engine.Container, f *failure) (*int, string) {
	switch {
	case errors.Is(f.detail, engine.ErrAddressInUse):
		return nil, f.cause + ", because its port or address is in use"
	case !f.exited:
		return nil, f.cause
	}
	code := &c.ExitCode
	if c.Status == engine.Running { // again: its restart policy has erased the code
		e, _ := x.Roster.Get(x.Agent)
		code = e.Ending.ExitCode
	}
	switch {
	case code == nil:
		return nil, "exited"
	case c.OOMKilled && *code != 0:
		return code, "ran out of memory"
	case *code == 0:
		return code, "exited 0 (if it is meant to end, set `x-drover.job: true` and no restart policy)"
	}
	return code, fmt.Sprintf("exited %d", *code)
}

func (x *executor) lastLines(c *engine.Container, f *failure) string {
	if f.detail != nil {
		return f.detail.Error()
	}
	var out strings.Builder
	if err := x.Engine.Logs(context.Background(), c.ID, api.LogQuery{Tail: logLines}, &out); err != nil {
		x.Log.Warn().Err(err).Msg("the failed container's logs cannot be read")
	}
	if f.probeOutput != "" {
		out.WriteString("The probe printed:\n" + f.probeOutput)
	}
	return strings.ToValidUTF8(out.String()[max(0, out.Len()-logBytes):], "\uFFFD")
}

// FailedGate reports whether err is a gate's verdict. Its text then completes "the new container …".
func FailedGate(err error) bool {
	_, judged := errors.AsType[*failure](err)
	return judged
}
