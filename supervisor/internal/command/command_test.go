package command

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/test/enginetest"
)

// host has one container, whose command "hang" runs until it is ended or released.
type host struct {
	*Runner
	fake           *enginetest.Fake
	hang           Command
	release        chan struct{}
	begun, running atomic.Int32
	noWorker       atomic.Bool
}

func onHost(t *testing.T, test func(*testing.T, *host)) {
	synctest.Test(t, func(t *testing.T) {
		h, group := &host{fake: enginetest.NewFake(), release: make(chan struct{})}, tasks.NewGroup(zerolog.Nop())
		defer h.fake.Close()
		defer group.Wait()
		defer group.Stop(nil)
		client := h.fake.Client(func(call string, do func() error) error {
			if call == "EndProcesses" && h.noWorker.Load() {
				return engine.ErrDiskFull
			}
			return do()
		})
		id, err := client.Create(t.Context(), engine.Blueprint{
			Name: "ann", Spec: spec.Spec{Name: "ann", Network: spec.Network{NetworkMode: "none"}}, Image: "ann", ImageID: h.fake.Build("ann", enginetest.Behaviour{}),
		})
		if err := errors.Join(err, client.Start(t.Context(), id)); err != nil {
			t.Fatal(err)
		}
		h.fake.Command("hang", func(ctx context.Context, _ enginetest.Exec) int {
			h.begun.Add(1)
			h.running.Add(1)
			defer h.running.Add(-1)
			select {
			case <-ctx.Done():
			case <-h.release:
			}
			return 0
		})
		h.Runner, h.hang = New(client, group, zerolog.Nop()), Command{Container: id, Args: []string{"hang"}, Timeout: time.Minute}
		test(t, h)
	})
}

// after lets time pass, and checks how many commands run then.
func (h *host) after(t *testing.T, d time.Duration, running int32) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := h.running.Load(); got != running {
		t.Fatalf("%d commands run, want %d", got, running)
	}
}

func (h *host) run(ctx context.Context, t *testing.T, c Command, want error) {
	t.Helper()
	if err := h.Run(ctx, c); !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestOnlyAnExitCodeThatACommandChoseIsAnAnswer(t *testing.T) {
	onHost(t, func(t *testing.T, h *host) {
		for code, want := range map[string]string{
			"1": "exited 1", "125": "exited 125", "255": "exited 255",
			"126": "exited 126, as when a program that it calls is not executable",
			"127": "exited 127, as when a program that it calls is not in the image",
			"137": "exited 137, as when signal 9 ends it",
		} {
			err := h.Run(t.Context(), Command{Container: h.hang.Container, Args: []string{enginetest.Agent, "exit", code}, Timeout: time.Second})
			if Describe(err) != want || SaidNo(err) != (code == "1" || code == "125") {
				t.Errorf("%s: %q, and it said no: %t", code, Describe(err), SaidNo(err))
			}
		}
	})
}

func TestATimeOutEndsThatCommandAndNoOther(t *testing.T) {
	onHost(t, func(t *testing.T, h *host) {
		patient := h.hang
		patient.Timeout = time.Hour
		go h.run(t.Context(), t, patient, nil)
		h.run(t.Context(), t, h.hang, ErrTimeout)
		h.after(t, 0, 1)
		close(h.release)
		h.after(t, 0, 0)
	})
}

func TestACommandThatNobodyWaitsForIsEndedAtItsTimeOut(t *testing.T) {
	for name, c := range map[string]struct {
		cut     func(h *host, leave func())
		running int32 // before its time-out
	}{
		"its caller left":      {func(_ *host, leave func()) { leave() }, 1},
		"the engine forgot it": {func(h *host, _ func()) { h.fake.DownLive(); time.Sleep(5 * time.Second); h.fake.Up() }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			onHost(t, func(t *testing.T, h *host) {
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				go h.run(ctx, t, h.hang, engine.ErrUnknown)
				h.after(t, time.Second, 1)
				c.cut(h, leave)
				h.after(t, 30*time.Second, c.running)
				h.after(t, time.Minute, 0)
			})
		})
	}
}

func TestCommandsThatCannotBeEndedDoNotPileUp(t *testing.T) {
	onHost(t, func(t *testing.T, h *host) {
		h.hang.Queue = "busy"
		h.noWorker.Store(true)
		for range 5 {
			h.run(t.Context(), t, h.hang, ErrTimeout)
		}
		if h.after(t, 0, 1); h.begun.Load() != 1 {
			t.Errorf("%d were begun", h.begun.Load())
		}
		h.noWorker.Store(false)
		h.after(t, 2*lastRetry, 0)
		close(h.release)
		h.run(t.Context(), t, h.hang, nil)
	})
}
