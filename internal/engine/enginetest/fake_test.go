package enginetest_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/engine"
	. "github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/spec"
)

// inBubble is for what the real engine cannot be put through while others use it.
func inBubble(t *testing.T, test func(w *world, fake *Fake)) {
	synctest.Test(t, func(t *testing.T) {
		fake := NewFake()
		defer fake.Close()
		test(&world{t, fake.Client(nil), t.Context(), fake.Build, fake}, fake)
	})
}

func TestABootBringsBackWhatThePoliciesSay(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		fake.Build("agent", Behaviour{})
		for _, policy := range []string{"no", "always", "unless-stopped"} {
			for _, state := range []string{"running", "stopped"} {
				_, err := fake.Run(spec.Spec{Name: state + "." + policy, Image: "agent", Restart: policy})
				w.ok(err)
			}
			fake.Stop("stopped." + policy)
		}
		var up []string
		fake.OnStart(func(running []engine.Summary) { up = append(up, running[0].Name) })
		fake.Reboot()
		w.equal("started", up, []string{"running.always", "stopped.always", "running.unless-stopped"})
		w.equal("cut off", w.inspect("running.no").ExitCode, 255)
	})
}

func TestAShutdownLooksLikeAStopButKeepsThePolicyArmed(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		bp := w.blueprint(Behaviour{StopTakes: time.Second})
		bp.Spec.Restart = "always"
		id, events := w.run(bp), w.watch()
		fake.Shutdown()
		time.Sleep(2 * time.Second)
		_, err := w.Ping(w.ctx)
		w.is(err, engine.ErrUnknown)
		w.equal("on an old connection", w.inspect(id).Status, engine.Exited)
		w.equal("events", []int{count(events(id), "kill"), count(events(id), "die"), count(events(id), "stop")}, []int{1, 1, 1})

		fake.Down()
		_, err = w.List(w.ctx)
		w.is(err, engine.ErrUnknown)
		fake.Up()
		w.equal("after the boot", w.inspect(id).Status, engine.Running)
	})
}

func TestACallCanLandAfterItsClientHasDied(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		var late func() error
		ctx, die := context.WithCancel(w.ctx)
		bp := w.blueprint(Behaviour{})
		_, err := fake.Client(func(_ string, do func() error) error {
			late = do
			return engine.ErrUnknown
		}).Create(ctx, bp)
		w.is(err, engine.ErrUnknown)
		die()
		w.equal("before", len(w.list()), 0)
		w.ok(late())
		w.equal("after", slices.ContainsFunc(w.list(), func(c engine.Summary) bool { return c.Name == bp.Name }), true)
	})
}
