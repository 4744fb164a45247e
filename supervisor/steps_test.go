package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
)

// The steps and assertions that the behaviour tests share.

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func expectText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q does not say %q", got, part)
		}
	}
}

// expectRefusal returns the refusal, for a look at its words.
func expectRefusal(t *testing.T, code api.Code, err error) string {
	t.Helper()
	if api.CodeOf(err) != code {
		t.Fatalf("got %q (%v), want the refusal %q", api.CodeOf(err), err, code)
	}
	return err.Error()
}

func expectFailure(t *testing.T, code api.Code, op api.Operation) api.Operation {
	t.Helper()
	if op.State != api.OpFailed || op.Error.Code != code {
		t.Fatalf("%s %s with %+v (%s), want it failed with %q", op.Kind, op.State, op.Error, outcomes(op), code)
	}
	return op
}

func errOf[T any](_ T, err error) error { return err }

// outcomes is a result in a line: "recreated image_drift" or, for a run, "ann restarted, bob skipped busy".
func outcomes(op api.Operation) string {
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

// finishOrder names a run's agents in the order in which they ended.
func finishOrder(op api.Operation) string {
	var names []string
	for _, row := range op.Result.Agents {
		names = append(names, row.Agent)
	}
	return strings.Join(names, " ")
}

func stoppedEarly(counts api.Counts) api.StopReason {
	if counts.StoppedEarly == nil {
		return ""
	}
	return *counts.StoppedEarly
}

// xDrover is a service's x-drover key.
func xDrover(members ...string) string { return `"x-drover": {` + strings.Join(members, ", ") + `}` }

var withAPI = xDrover(`"api": true`)

func dependsOn(service, condition string) string {
	return fmt.Sprintf(`"depends_on": {%q: {"condition": %q, "required": true}}`, service, condition)
}

func environment(value string) string { return fmt.Sprintf(`"environment": {"MODEL": %q}`, value) }

// numbered is the services n0, n1, … with the same keys.
func numbered(count int, keys ...string) (services []string) {
	for i := range count {
		services = append(services, service(fmt.Sprint("n", i), slices.Clone(keys)...))
	}
	return services
}

func (w *world) apply(services ...string) (api.Operation, error) {
	return w.Fleet.Apply(admin, project(services...))
}

func (w *world) restartAll(options api.RunOptions) (api.Operation, error) {
	return w.Fleet.Restart(admin, api.FleetRequest{RunOptions: options})
}

func (w *world) upgradeWith(options api.RunOptions) (api.Operation, error) {
	return w.Fleet.Restart(admin, api.FleetRequest{OnlyDrifted: true, RunOptions: options})
}

// current reads an operation again.
func (w *world) current(op api.Operation) api.Operation { return must(w.Operations.Get(admin, op.ID)) }

// lastEntry is the audit entry with which an operation ended.
func (w *world) lastEntry(op api.Operation) api.Entry {
	w.t.Helper()
	entries := w.entries(api.AuditQuery{Operation: op.ID, Action: string(op.Kind)})
	if len(entries) != 1 {
		w.t.Fatalf("%s has the last entries %+v", op.ID, entries)
	}
	return entries[0]
}

// audited is the outcomes of an agent's entries with that action, in a line.
func (w *world) audited(agent, action string) string {
	var all []string
	for _, entry := range w.entries(api.AuditQuery{Agent: agent, Action: action}) {
		all = append(all, entry.Outcome)
	}
	return strings.Join(all, " ")
}

// attention is the code of an agent's attention, if it has one.
func (w *world) attention(name string) string {
	if at := w.agent(name).Attention; at != nil {
		return at.Code
	}
	return ""
}

func (w *world) runs(name string) bool {
	c, found := w.fake.Container(name)
	return found && c.Status == engine.Running
}

// untouched returns a check that those containers have run on since this call.
func (w *world) untouched(names ...string) (check func()) {
	w.t.Helper()
	var before []engine.Container
	for _, name := range names {
		before = append(before, w.container(name))
	}
	return func() {
		w.t.Helper()
		for _, was := range before {
			if now := w.container(was.Name); now.ID != was.ID || now.Status != engine.Running || !now.StartedAt.Equal(was.StartedAt) {
				w.t.Errorf("%s was disturbed: it is %s, started at %s, and was started at %s", was.Name, now.Status, now.StartedAt, was.StartedAt)
			}
		}
	}
}

func (w *world) sayBusy(name string) {
	must(w.Drain.Busy(w.self(name), api.BusyRequest{TTL: api.Duration(api.MaxTTL)}))
}

func (w *world) sayIdle(name string) { must(w.Drain.Idle(w.self(name), api.BusyRequest{})) }

// seize is an admin's forced take of one of drover's keys.
func (w *world) seize(key locks.Key) api.Lease {
	return must(w.locks.Acquire(context.Background(), admin, api.AcquireRequest{Key: key.String(), TTL: api.Duration(time.Hour), Force: true}))
}

func (w *world) breakLease(key locks.Key) {
	must(w.locks.Release(admin, api.ReleaseRequest{Key: key.String(), Force: true}))
}

// leaseOn returns the zero lease for a free key.
func (w *world) leaseOn(key string) api.Lease {
	for _, lease := range w.locks.List(key, "", api.MaxPage).Items {
		if lease.Key == key {
			return lease
		}
	}
	return api.Lease{}
}

// dockerRun starts a container that is not drover's, from the members of a service.
func (w *world) dockerRun(name string, keys ...string) string {
	keys = append(keys, fmt.Sprintf(`"image": %q`, image))
	s, _, err := spec.ParseService("other", "lab", name, []byte("{"+strings.Join(keys, ", ")+"}"))
	if err != nil {
		w.t.Fatal(err)
	}
	s.Name = name
	return must(w.fake.Run(s))
}

// instead puts a function around the nth call of that name from now on. reached is closed when it has returned.
func (w *world) instead(name string, nth int, around func(do func() error) error) (reached <-chan struct{}) {
	var mu sync.Mutex
	done := make(chan struct{})
	w.intercept(func(call string, do func() error) error {
		mu.Lock()
		if call == name {
			nth--
		}
		now := call == name && nth == 0
		mu.Unlock()
		if !now {
			return do()
		}
		defer close(done)
		return around(do)
	})
	return done
}

// before runs fn just before the next call of that name.
func (w *world) before(name string, fn func()) (reached <-chan struct{}) {
	return w.instead(name, 1, func(do func() error) error {
		fn()
		return do()
	})
}

// countCalls counts engine calls from now on: those with the given names, or all.
func (w *world) countCalls() (count func(names ...string) int) {
	var mu sync.Mutex
	var calls []string
	w.intercept(func(call string, do func() error) error {
		mu.Lock()
		calls = append(calls, call)
		mu.Unlock()
		return do()
	})
	return func(names ...string) (n int) {
		mu.Lock()
		defer mu.Unlock()
		for _, call := range calls {
			if names == nil || slices.Contains(names, call) {
				n++
			}
		}
		return n
	}
}

// until lets virtual time pass until cond holds.
func (w *world) until(what string, cond func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); !cond(); pass(latency) {
		if time.Now().After(deadline) {
			w.t.Fatalf("never came about: %s", what)
		}
	}
}
