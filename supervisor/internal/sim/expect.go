package sim

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

func ExpectState(t *testing.T, op api.Operation, want api.OpState) {
	t.Helper()
	if op.State != want {
		t.Errorf("the %s is %s (%s), want it %s: %v", op.Kind, op.State, Outcomes(op), want, op.Error)
	}
}

// Expect fails the test, and lets it go on, if got is not want.
func Expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// ExpectText wants each part in got.
func ExpectText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q does not say %q", got, part)
		}
	}
}

// ExpectRefusal returns the refusal, for a look at its words.
func ExpectRefusal(t *testing.T, code api.Code, err error) string {
	t.Helper()
	if api.CodeOf(err) != code {
		t.Fatalf("got %q (%v), want the refusal %q", api.CodeOf(err), err, code)
	}
	return err.Error()
}

func ExpectFailure(t *testing.T, code api.Code, op api.Operation) api.Operation {
	t.Helper()
	if op.State != api.OpFailed || op.Error.Code != code {
		t.Fatalf("%s %s with %+v (%s), want it failed with %q", op.Kind, op.State, op.Error, Outcomes(op), code)
	}
	return op
}

func ErrOf[T any](_ T, err error) error { return err }

// Outcomes is a result in a line: "recreated image_drift" or, for a run, "ann restarted, bob skipped busy".
func Outcomes(op api.Operation) string {
	line := func(c api.Change) string { return strings.TrimSpace(string(c.Outcome) + " " + string(c.Reason)) }
	if op.Result.Run == nil {
		return line(op.Result.Change)
	}
	var rows []string
	for _, row := range op.Result.Agents {
		rows = append(rows, row.Agent+" "+line(row.Change))
	}
	slices.Sort(rows)
	return strings.Join(rows, ", ")
}

// FinishOrder names a run's agents in the order in which they ended.
func FinishOrder(op api.Operation) string {
	var names []string
	for _, row := range op.Result.Agents {
		names = append(names, row.Agent)
	}
	return strings.Join(names, " ")
}

func StoppedEarly(counts api.Counts) api.StopReason {
	if counts.StoppedEarly == nil {
		return ""
	}
	return *counts.StoppedEarly
}

// Untouched returns a check that those containers have run on since this call.
func (w *World) Untouched(names ...string) (check func()) {
	w.T.Helper()
	var before []engine.Container
	for _, name := range names {
		before = append(before, w.Container(name))
	}
	return func() {
		w.T.Helper()
		for _, was := range before {
			if now := w.Container(was.Name); now.ID != was.ID || now.Status != engine.Running || !now.StartedAt.Equal(was.StartedAt) {
				w.T.Errorf("%s was disturbed: it is %s, started at %s, and was started at %s", was.Name, now.Status, now.StartedAt, was.StartedAt)
			}
		}
	}
}

func (w *World) WantRunning(name, imageID string) {
	w.T.Helper()
	if c := w.Container(name); c.Status != engine.Running || c.ImageID != imageID {
		w.T.Fatalf("%s is %s on %s, want it running on %s", name, c.Status, c.ImageID, imageID)
	}
}

// Must panics if a step that only sets a test up has failed.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(errors.Join(errors.New("the test's setup failed"), err))
	}
	return value
}

// RowOf returns the zero row if the run has not counted that agent.
func RowOf(op api.Operation, name string) api.Row {
	if op.Result.Run != nil {
		for _, row := range op.Result.Agents {
			if row.Agent == name {
				return row
			}
		}
	}
	return api.Row{}
}

func NotesOf(op api.Operation, name string) string { return strings.Join(RowOf(op, name).Notes, "\n") }

func (w *World) WantStaysUp(name, imageID string) {
	w.T.Helper()
	Pass(2 * time.Minute)
	w.WantRunning(name, imageID)
	Expect(w.T, "the desired state", w.Agent(name).Desired, api.StateRunning)
}

// FailureOf is why a request was refused or failed.
func (w *World) FailureOf(op api.Operation, err error) string {
	w.T.Helper()
	if err != nil {
		return err.Error()
	}
	if op = w.Ended(op, nil); op.Error == nil {
		w.T.Fatalf("the %s is %s", op.Kind, op.State)
	}
	return op.Error.Message
}
