package drain_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/sim"
)

// Not knowing is not idle.

// stallStore keeps the store's writer, and so every answer to an agent, waiting for d.
func stallStore(w *sim.World, d time.Duration) {
	w.T.Helper()
	err := w.DB.Update(func(*store.Tx) error {
		time.Sleep(d)
		return nil
	})
	sim.Expect(w.T, "the stall", err, nil)
}

func TestACommandThatTheEngineForgotKeepsItsAgentBusyUntilItIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		timeout   string
		meanwhile func(*sim.World)
		code      api.Code
	}{
		"its message waits":     {"1h", func(*sim.World) {}, api.DeliveryUnknown},
		"across a boot":         {"1h", (*sim.World).Crash, api.DeliveryUnknown},
		"its message timed out": {"1m", (*sim.World).Crash, api.Expired},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				heard := w.ThinkFor(5 * time.Minute)
				w.Deploy(sim.Talker("ann", fmt.Sprintf(`"prompt_timeout": %q`, c.timeout)))
				undisturbed, first := w.Untouched("ann"), sim.Must(w.Tell("ann", "one"))
				sim.Pass(10 * time.Second)
				w.Fake.DownLive()
				sim.Pass(5 * time.Second)
				w.Fake.Up()
				sim.Pass(time.Minute)
				c.meanwhile(w)

				next := sim.Must(w.Tell("ann", "two"))
				sim.Pass(30 * time.Second)
				sim.Expect(t, "heard", heard.String(), "one;")
				sim.Must(w.Operations.Cancel(sim.Admin, next.ID))
				restart := sim.Must(w.Act(api.KindRestart, "ann"))
				sim.Pass(3 * time.Minute)
				undisturbed()
				sim.Expect(t, "busy with", fmt.Sprint(w.Agent("ann").BusyWith), "[message "+first.ID+"]")
				w.Succeed(restart, nil)
				sim.ExpectFailure(t, c.code, w.Current(first))
			})
		})
	}
}

func TestAForgottenCommandThatCannotBeLookedForCountsUntilItsContainerEnds(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Minute)
		w.Deploy(sim.Talker("ann"))
		w.Intercept(func(call string, do func() error) error {
			if call == "ProcessRuns" {
				return api.Errorf(api.EngineRefused, "no worker")
			}
			return do()
		})
		op := sim.Must(w.Tell("ann", "one"))
		sim.Pass(time.Second)
		w.Fake.DownLive()
		w.Fake.Up()
		sim.Pass(5 * time.Minute)
		sim.Expect(t, "busy", w.Agent("ann").Busy, true)
		sim.ExpectText(t, w.Current(op).Progress, "cannot look for it")
		w.ForceRestart("ann")
		sim.ExpectFailure(t, api.DeliveryUnknown, w.Ended(op, nil))
		sim.Expect(t, "busy", w.Agent("ann").Busy, false)
	})
}

func TestABusyCommandThatHangsRunsOneAtATimeWhoeverWaits(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		var running atomic.Int32
		unblocked := make(chan struct{})
		w.Fake.Command("working", func(ctx context.Context, _ enginetest.Exec) int {
			defer running.Add(-1)
			if running.Add(1) > 1 {
				t.Error("two run at once")
			}
			select {
			case <-unblocked:
			case <-ctx.Done():
			}
			return 1
		})
		w.Deploy(sim.Service("db"), sim.Service("ann", sim.AsksIfWorking, sim.DependsOn("db", "service_started")))
		ofAnn, ofDB := sim.Must(w.Act(api.KindRestart, "ann")), sim.Must(w.Act(api.KindRestart, "db"))
		sim.ExpectText(t, sim.ExpectFailure(t, api.Busy, w.Ended(ofAnn, nil)).Error.Message, "did not answer")
		sim.Pass(time.Minute)
		close(unblocked)
		w.Succeed(ofDB, nil)
	})
}

func TestADrainsDeadlineDoesNotRunWhileDroverIsFrozen(t *testing.T) {
	for name, begin := range map[string]func(*sim.World){
		"a restart":          func(w *sim.World) { sim.Must(w.Act(api.KindRestart, "ann")) },
		"an unhealthy agent": func(w *sim.World) { w.Fake.SetHealth("ann", engine.Unhealthy) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.XDrover(`"api": true`, `"drain_timeout": "1m"`)))
				w.SayBusy("ann")
				undisturbed := w.Untouched("ann")
				begin(w)
				w.Until("it drains", func() bool { return len(w.Agent("ann").Waiting) > 0 })
				sim.Pass(10 * time.Second)
				stallStore(w, 5*time.Minute)
				sim.Pass(45 * time.Second)
				undisturbed()
				waiting := w.Agent("ann").Waiting
				if len(waiting) != 1 {
					t.Fatalf("what waits for it: %+v", waiting)
				}
				sim.Pass(time.Until(waiting[0].Until) + 5*time.Second)
				sim.Expect(t, "waiters after the deadline that was shown", len(w.Agent("ann").Waiting), 0)
			})
		})
	}
}

func TestAPausedAgentsHoldLosesNoneOfItsTime(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		sim.Must(w.Drain.Busy(w.Self("ann"), api.BusyRequest{TTL: api.Duration(2 * time.Minute)}))
		w.Fake.Pause("ann", true)
		sim.Pass(5 * time.Minute)
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Minute)
		w.Fake.Pause("ann", false)
		sim.Pass(110 * time.Second)
		sim.ExpectText(t, w.Current(op).Progress, "hold default")
		w.Succeed(op, nil)
	})
}

func TestAPausedAgentWithABusyCommandIsNotIdle(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.WorkingCommand()
		w.Deploy(sim.Service("ann", sim.AsksIfWorking))
		w.Fake.Pause("ann", true)
		sim.Pass(time.Second)
		sim.ExpectText(t, sim.ExpectFailure(t, api.Busy, w.Ended(w.Act(api.KindRestart, "ann"))).Error.Message, "it is paused")
		w.Fake.Pause("ann", false)
		w.Succeed(w.Act(api.KindRestart, "ann"))
	})
}

func TestADrainDoesNotEndWhileTheEngineIsUnreachable(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		w.SayBusy("ann")
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Second)
		w.Fake.Down()
		sim.Pass(time.Second)
		w.SayIdle("ann")
		sim.Pass(time.Minute)
		sim.ExpectText(t, w.Current(op).Progress, "not known to be idle")
		w.Fake.Up()
		w.Succeed(op, nil)
	})
}

func TestAnAgentThatHasNotBeenObservedIsStillBusyWithItsWork(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Minute)
		w.Deploy(sim.Talker("ann"))
		op := sim.Must(w.Tell("ann", "one"))
		sim.Pass(time.Second)
		w.SayBusy("ann")
		w.Fake.Down()
		w.Crash()
		sim.Expect(t, "busy with", fmt.Sprint(w.Agent("ann").BusyWith), "[hold default message "+op.ID+"]")
		w.Fake.Up()
	})
}
