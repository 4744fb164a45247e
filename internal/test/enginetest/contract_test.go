package enginetest_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	. "github.com/drover/drover/internal/test/enginetest"
)

// Engine is what the real engine and the fake have in common.
type Engine interface {
	Endpoint() string
	Ping(context.Context) (engine.Info, error)
	Events(context.Context, func(engine.Event)) (<-chan error, error)
	List(context.Context, ...string) ([]engine.Summary, error)
	Inspect(context.Context, string) (engine.Container, error)
	Check(context.Context, spec.Spec) ([]string, error)
	HasVolume(context.Context, string) (bool, error)
	Prepare(context.Context, spec.Spec) error
	Create(context.Context, engine.Blueprint) (string, error)
	Connect(context.Context, string, spec.Spec) error
	Start(context.Context, string) error
	Stop(context.Context, string, time.Duration) error
	Rename(ctx context.Context, id, name string) error
	Remove(context.Context, string) error
	SetPolicy(ctx context.Context, id, policy string) error
	Diff(context.Context, string) ([]string, error)
	Logs(context.Context, string, api.LogQuery, io.Writer) error
	Usage(context.Context, string) (engine.Usage, error)
	ReadFile(ctx context.Context, id, path string, limit int64) (engine.File, error)
	ExecCreate(ctx context.Context, id string, cmd, env []string) (string, error)
	ExecRun(ctx context.Context, id string, stdin []byte, stdout, stderr io.Writer) (int, error)
	ExecInspect(context.Context, string) (engine.ExecState, error)
	Image(context.Context, string) (engine.Image, error)
	Images(context.Context, []string, string) (engine.Images, error)
	Pull(context.Context, spec.Spec, api.Credentials, func(string)) error
	Tag(ctx context.Context, id, ref string) error
	Forget(context.Context, string) (bool, error)
	Boot(context.Context) (string, error)
	Pause(context.Context, string) error
	Unpause(context.Context, string) error
	ImageFor(ctx context.Context, ref, platform string) (engine.Image, error)
	ImageSize(ctx context.Context, ref string) (int64, error)
	StartWorker(context.Context, engine.Worker) (engine.WorkerStream, error)
	Workers(context.Context, map[string]string) ([]engine.Summary, error)
	KillWorker(context.Context, string) error
	RemoveWorker(context.Context, string) error
	ProcessRuns(ctx context.Context, id, entry string) (bool, error)
	EndProcesses(ctx context.Context, id, entry string, grace time.Duration) error
}

// world is one of the two engines, in one test.
type world struct {
	*testing.T
	Engine
	ctx   context.Context
	build func(ref string, does Behaviour) string
	fake  *Fake // nil on the real engine
}

// onBoth runs a case of the contract against the fake and against the real engine.
func onBoth(t *testing.T, test func(w *world)) {
	t.Parallel()
	t.Run("fake", func(t *testing.T) {
		fake := NewFake()
		t.Cleanup(fake.Close)
		test(&world{t, fake.Client(nil), t.Context(), fake.Build, fake})
	})
	t.Run("real", func(t *testing.T) {
		test(&world{t, Real(t), t.Context(), func(ref string, does Behaviour) string { return Build(t, ref, does) }, nil})
	})
}

// blueprint builds an image, and describes a container of it with no network.
func (w *world) blueprint(does Behaviour) engine.Blueprint {
	name := Name()
	s := spec.Spec{Name: name, Project: name, Service: "agent", Image: name, Network: spec.Network{NetworkMode: "none"}}
	return engine.Blueprint{Name: name, Spec: s, Image: name, ImageID: w.build(name, does)}
}

func (w *world) create(bp engine.Blueprint) string {
	w.Helper()
	id, err := w.Create(w.ctx, bp)
	w.ok(err)
	return id
}

func (w *world) run(bp engine.Blueprint) string {
	w.Helper()
	id := w.create(bp)
	w.ok(w.Start(w.ctx, id))
	return id
}

// runReady runs an agent until it has printed its line, by when it has also set up its signals.
func (w *world) runReady(does Behaviour) string {
	w.Helper()
	does.Output = "ready"
	id := w.run(w.blueprint(does))
	w.until("it is ready", func() bool { return w.logs(id, api.LogQuery{Tail: -1}) != "" })
	return id
}

func (w *world) inspect(id string) engine.Container {
	w.Helper()
	c, err := w.Inspect(w.ctx, id)
	w.ok(err)
	return c
}

func (w *world) list(names ...string) []engine.Summary {
	w.Helper()
	list, err := w.List(w.ctx, names...)
	w.ok(err)
	return list
}

func (w *world) logs(id string, q api.LogQuery) string {
	w.Helper()
	var output bytes.Buffer
	w.ok(w.Logs(w.ctx, id, q, &output))
	return output.String()
}

func (w *world) execID(id string, cmd ...string) string {
	w.Helper()
	execID, err := w.ExecCreate(w.ctx, id, cmd, []string{"GIVEN=to the exec"})
	w.ok(err)
	return execID
}

// agent runs one of the test agent's commands.
func (w *world) agent(id string, args ...string) (output string, exit int) {
	w.Helper()
	var stdout bytes.Buffer
	exit, err := w.ExecRun(w.ctx, w.execID(id, append([]string{Agent}, args...)...), nil, &stdout, nil)
	w.ok(err)
	return stdout.String(), exit
}

// watch subscribes, and returns a function that gives the events so far of one container or image.
func (w *world) watch() func(id string) []engine.Event {
	var mu sync.Mutex
	seen := map[string][]engine.Event{}
	done, err := w.Events(w.ctx, func(e engine.Event) {
		mu.Lock()
		defer mu.Unlock()
		seen[e.ID] = append(seen[e.ID], e)
	})
	w.ok(err)
	w.Cleanup(func() { w.is(<-done, engine.ErrUnknown) })
	return func(id string) []engine.Event {
		mu.Lock()
		defer mu.Unlock()
		return seen[id]
	}
}

func (w *world) until(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("waited in vain until %s", what)
		}
	}
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Errorf("got the error %v, want %v", err, want)
	}
}

func (w *world) refuses(what string, err error) {
	w.Helper()
	if api.CodeOf(err) != api.EngineRefused {
		w.Errorf("%s: got %v (%s), want a refusal", what, err, api.CodeOf(err))
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
