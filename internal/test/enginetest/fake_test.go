package enginetest_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	. "github.com/drover/drover/internal/test/enginetest"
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

func TestAQueueingSocketHidesARestartFromAllButTheBootMarker(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		fake.QueueCalls(true)
		before, err := w.Boot(w.ctx)
		w.ok(err)
		fake.Shutdown()
		time.AfterFunc(time.Second, fake.Down)
		time.AfterFunc(3*time.Second, fake.Up)
		after, err := w.Boot(w.ctx)
		w.equal("it has changed", []any{after != before, err}, []any{true, nil})
	})
}

func TestAFrozenEngineAnswersNothingUntilItGoesOn(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		id, events := w.run(w.blueprint(Behaviour{})), w.watch()
		fake.Freeze(true)
		fake.Crash(id, 1)
		began := time.Now()
		_, err := w.Ping(w.ctx)
		w.is(err, engine.ErrUnknown)
		w.equal("the wait and the events", []any{time.Since(began), len(events(id))}, []any{engine.PingTimeout, 0})
		time.AfterFunc(time.Second, func() { fake.Freeze(false) })
		w.equal("a call that waited", w.inspect(id).Status, engine.Exited)
		synctest.Wait()
		w.equal("the event that was held", count(events(id), "die"), 1)
	})
}

func TestLiveRestoreForgetsAnExecWhoseProcessGoesOn(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		id := w.run(w.blueprint(Behaviour{}))
		execID := w.execID(id, Agent, "sleep", "1m")
		time.AfterFunc(time.Second, fake.DownLive)
		_, err := w.ExecRun(w.ctx, execID, nil, nil, nil)
		w.is(err, engine.ErrUnknown)
		fake.Up()
		_, err = w.ExecInspect(w.ctx, execID)
		w.is(err, engine.ErrNotFound)
		for _, want := range []bool{true, false} {
			runs, err := w.ProcessRuns(w.ctx, id, "GIVEN=to the exec")
			w.equal("it runs", []any{runs, err}, []any{want, nil})
			time.Sleep(time.Minute)
		}
	})
}

func TestAPruneTakesWhatNothingRunsOn(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		kept, lost := w.networked(false, "a"), w.networked(false, "a")
		w.run(kept)
		fake.Stop(w.run(lost))
		fake.Prune()
		w.equal("what is left", []any{len(w.list()), fake.ImageIDs()}, []any{1, []string{kept.ImageID}})
		lost.Image = kept.Image
		w.is(w.Start(w.ctx, w.create(lost)), engine.ErrNoNetwork)
	})
}

func TestAPullCanStallOrMeetABusyRegistry(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		fake.Publish("scout", Behaviour{})
		for kind, takes := range map[*api.Error]time.Duration{engine.ErrPullStalled: engine.PullStall, engine.ErrRegistryBusy: 0} {
			fake.FailPulls("scout", kind)
			began := time.Now()
			w.is(w.Pull(w.ctx, spec.Spec{Image: "scout"}, nil, nil), kind)
			w.equal("it took", time.Since(began), takes)
		}
		fake.FailPulls("scout", nil)
		w.ok(w.Pull(w.ctx, spec.Spec{Image: "scout"}, nil, nil))
	})
}

func TestAnotherPlatformsRebuildChangesTheIDAndNotTheContent(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		bp := w.blueprint(Behaviour{})
		c := w.inspect(w.run(bp))
		fake.RebuildOtherPlatform(bp.Image)
		image, err := w.ImageFor(w.ctx, bp.Image, "")
		w.equal("the same ID, the same content", []any{image.ID == c.ImageID, image.Content == c.Content, err}, []any{false, true, nil})
	})
}

func TestAnAgentOnDiskCanRefuseItsData(t *testing.T) {
	inBubble(t, func(w *world, fake *Fake) {
		fake.OnDisk(w.TempDir())
		id := w.run(w.blueprint(Behaviour{
			Volumes: []string{"/data"},
			Starts:  func(d Disk) int { return len(d.Read("/data/version")) },
			Stops:   func(d Disk) { d.Write("/data/version", "new") },
		}))
		w.ok(fake.Restart(id))
		time.Sleep(time.Second)
		file, err := w.ReadFile(w.ctx, id, "/data/version", 10)
		w.equal("its exit and its data", []any{w.inspect(id).ExitCode, string(file.Data), err}, []any{3, "new", nil})
	})
}
