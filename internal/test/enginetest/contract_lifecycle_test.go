package enginetest_test

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	. "github.com/drover/drover/internal/test/enginetest"
)

func TestAContainersTimesFollowItsLife(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{})
		bp.Labels = map[string]string{"drover.agent": "scout"}
		id := w.create(bp)
		c := w.inspect(id)
		w.equal("created", []any{c.Name, c.ImageID, c.Status, c.Policy, c.Labels["drover.agent"], c.StartedAt.IsZero(), c.FinishedAt.IsZero(), c.Check == nil},
			[]any{bp.Name, bp.ImageID, engine.Created, "no", "scout", true, true, true})

		w.ok(w.Start(w.ctx, id))
		first := w.inspect(id)
		w.equal("running", []any{first.Status, first.StartedAt.IsZero(), first.FinishedAt.IsZero()}, []any{engine.Running, false, true})
		w.equal("its listing", w.list(bp.Name), []engine.Summary{first.Summary})

		w.ok(w.Stop(w.ctx, id, time.Minute))
		w.equal("listed at once after a stop", w.list(bp.Name)[0].Status, engine.Exited)
		stopped := w.inspect(id)
		w.equal("it ended after it began", stopped.FinishedAt.After(first.StartedAt), true)

		w.ok(w.Start(w.ctx, id))
		second := w.inspect(id)
		w.equal("started anew", second.StartedAt.After(first.StartedAt), true)
		w.equal("the last exit is kept", second.FinishedAt, stopped.FinishedAt)
	})
}

func TestRepeatingAStepIsASuccess(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{})
		id := w.create(bp)
		w.ok(w.Stop(w.ctx, id, time.Minute))
		w.equal("stopped before any start", w.inspect(id).Status, engine.Created)
		for _, step := range []func() error{
			func() error { return w.Prepare(w.ctx, bp.Spec) },
			func() error { return w.Connect(w.ctx, id, bp.Spec) },
			func() error { return w.Start(w.ctx, id) },
			func() error { return w.Rename(w.ctx, id, bp.Name+".drover-parked") },
			func() error { return w.Stop(w.ctx, id, time.Minute) },
			func() error { return w.Remove(w.ctx, id) },
		} {
			w.ok(step())
			w.ok(step())
		}
		w.ok(w.Stop(w.ctx, id, time.Minute))
		w.is(w.Start(w.ctx, id), engine.ErrNotFound)
		w.is(w.Rename(w.ctx, id, bp.Name), engine.ErrNotFound)
		w.is(w.SetPolicy(w.ctx, id, "no"), engine.ErrNotFound)
		_, err := w.Inspect(w.ctx, id)
		w.is(err, engine.ErrNotFound)
	})
}

func TestConcurrentRemovalsAllWaitUntilItIsGone(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{})
		id := w.create(bp)
		var removals sync.WaitGroup
		for range 8 {
			removals.Go(func() {
				w.is(w.Remove(w.ctx, id), nil)
				_, err := w.Inspect(w.ctx, id)
				w.is(err, engine.ErrNotFound)
			})
		}
		removals.Wait()
	})
}

func TestANameIsTakenOnceAndListedExactly(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{})
		dotted, other := bp.Name+".a", bp.Name+"xa"
		bp.Name = dotted
		id := w.create(bp)
		_, err := w.Create(w.ctx, bp)
		w.is(err, engine.ErrConflict)
		bp.Name = other
		w.is(w.Rename(w.ctx, w.create(bp), dotted), engine.ErrConflict)

		found := w.list(dotted, bp.Spec.Name, "(")
		if len(found) != 1 || found[0].ID != id {
			w.Errorf("listed %+v, want only %s", found, dotted)
		}
		w.equal("in the whole listing", slices.ContainsFunc(w.list(), func(c engine.Summary) bool { return c.Name == other }), true)

		bp.Name, bp.Image = Name(), Name()
		_, err = w.Create(w.ctx, bp)
		w.is(err, engine.ErrNotFound)
	})
}

func TestARunningContainerIsNotRemoved(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.run(w.blueprint(Behaviour{}))
		w.refuses("remove", w.Remove(w.ctx, id))
		w.equal("status", w.inspect(id).Status, engine.Running)
	})
}

func TestAStopOutlivesItsClientAndAStartDuringItDoesNothing(t *testing.T) {
	onBoth(t, func(w *world) {
		events, id := w.watch(), w.runReady(Behaviour{StopTakes: Forever})
		before := w.inspect(id)
		abandon := func(timeout time.Duration, signals int) {
			ctx, leave := context.WithCancel(w.ctx)
			stopped := make(chan error)
			go func() { stopped <- w.Stop(ctx, id, timeout) }()
			w.until("it is signalled", func() bool { return count(events(id), "kill") >= signals })
			leave()
			if err := <-stopped; timeout > time.Minute {
				w.is(err, engine.ErrUnknown)
			}
		}
		abandon(10*time.Minute, 1)
		w.ok(w.Start(w.ctx, id))
		w.equal("the same run", w.inspect(id).StartedAt, before.StartedAt)

		abandon(time.Second, 2)
		w.until("it is killed", func() bool { return w.inspect(id).Status == engine.Exited })
		w.equal("exit code", w.inspect(id).ExitCode, 137)
	})
}

func count(events []engine.Event, action string) (n int) {
	for _, e := range events {
		if e.Action == action {
			n++
		}
	}
	return n
}

func TestEventsTellAStopFromACrash(t *testing.T) {
	onBoth(t, func(w *world) {
		events := w.watch()
		story := func(id string) string {
			w.until("its end is told", func() bool { return count(events(id), "destroy") > 0 })
			var told []string
			for _, e := range events(id) {
				if e.Action != "stop" { // before or after die, by the engine's version
					told = append(told, e.Action+strconv.Itoa(e.Signal+e.Exit))
				}
			}
			return strings.Join(told, " ")
		}
		stopped := w.runReady(Behaviour{StopTakes: 200 * time.Millisecond})
		w.agent(stopped, "echo")
		w.ok(w.Rename(w.ctx, stopped, Name()))
		w.ok(w.Stop(w.ctx, stopped, time.Minute))
		w.until("its death is told", func() bool { return count(events(stopped), "die") > 0 })
		w.ok(w.Remove(w.ctx, stopped))
		w.equal("a stop", story(stopped), "create0 start0 rename0 kill15 die0 destroy0")
		w.equal("stop events", count(events(stopped), "stop"), 1)

		bp := w.blueprint(Behaviour{Exits: true, ExitCode: 3})
		crashed := w.run(bp)
		w.until("its death is told", func() bool { return count(events(crashed), "die") > 0 })
		w.ok(w.Remove(w.ctx, crashed))
		w.equal("a crash", story(crashed), "create0 start0 die3 destroy0")
		w.equal("stop events", count(events(crashed), "stop"), 0)
		w.equal("the name", events(crashed)[0].Name, bp.Name)

		w.ok(w.Tag(w.ctx, bp.ImageID, Name()))
		w.until("the tag is told", func() bool {
			return slices.ContainsFunc(events(bp.ImageID), func(e engine.Event) bool { return e.Image && e.Action == "tag" })
		})
	})
}

func TestAListingMadeOnADeathShowsIt(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{Exits: true, ExitAfter: 200 * time.Millisecond})
		id, died := w.create(bp), make(chan struct{}, 1)
		_, err := w.Events(w.ctx, func(e engine.Event) {
			if e.ID == id && e.Action == "die" {
				died <- struct{}{}
			}
		})
		w.ok(err)
		for range 3 {
			w.ok(w.Start(w.ctx, id))
			<-died
			w.equal("status", w.list(bp.Name)[0].Status, engine.Exited)
		}
	})
}

func TestAFailedStartIsARefusalAndLeavesItCreated(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.create(w.blueprint(Behaviour{CannotStart: true}))
		w.refuses("start", w.Start(w.ctx, id))
		c := w.inspect(id)
		w.equal("after it", []any{c.Status, c.ExitCode, c.StartedAt.IsZero()}, []any{engine.Created, 127, true})
	})
}

func TestOnlyARunningContainerHoldsItsPort(t *testing.T) {
	onBoth(t, func(w *world) {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		w.ok(err)
		_, port, _ := net.SplitHostPort(free.Addr().String())
		w.ok(free.Close())
		bp := w.blueprint(Behaviour{})
		bp.Spec.NetworkMode, bp.Spec.Ports = "bridge", []spec.Port{{HostIP: "127.0.0.1", Published: port, Target: 80, Protocol: "tcp"}}
		first := w.run(bp)
		bp.Name = Name()
		second := w.create(bp)
		w.refuses("start", w.Start(w.ctx, second))
		w.equal("exit code", w.inspect(second).ExitCode, 128)
		w.ok(w.Stop(w.ctx, first, time.Minute))
		w.ok(w.Start(w.ctx, second))
	})
}

func TestARestartPolicyGoesOnUntilAStop(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{Exits: true})
		bp.Spec.Restart = "always"
		id := w.run(bp)
		w.until("it waits for a restart", func() bool {
			c := w.inspect(id)
			return c.RestartCount >= 4 && c.Status == engine.Restarting
		})
		w.ok(w.Start(w.ctx, id))
		w.ok(w.Rename(w.ctx, id, bp.Name+".drover-parked")) // a crash-looping agent must be replaceable
		w.ok(w.Stop(w.ctx, id, time.Minute))
		c := w.inspect(id)
		w.equal("stopped", []any{c.Name, c.Status, c.Policy}, []any{bp.Name + ".drover-parked", engine.Exited, "unless-stopped"})

		w.ok(w.SetPolicy(w.ctx, id, "on-failure:2"))
		w.ok(w.Start(w.ctx, id))
		w.until("exit 0 ends it", func() bool { return w.inspect(id).Status == engine.Exited })
		c = w.inspect(id)
		w.equal("after a start", []any{c.RestartCount, c.Policy}, []any{0, "on-failure:2"})
	})
}

func TestOnFailureGivesUpAtItsLimit(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{Exits: true, ExitCode: 3})
		bp.Spec.Restart = "on-failure:2"
		id := w.run(bp)
		w.until("it gives up", func() bool { return w.inspect(id).Status == engine.Exited })
		c := w.inspect(id)
		w.equal("restarts and exit code", []int{c.RestartCount, c.ExitCode}, []int{2, 3})
	})
}

func TestHealthIsToldOnlyOfARunningContainer(t *testing.T) {
	onBoth(t, func(w *world) {
		for health, readyAfter := range map[engine.Health]time.Duration{engine.Healthy: 0, engine.Unhealthy: Forever} {
			events, bp := w.watch(), w.blueprint(Behaviour{Check: true, CheckInterval: 100 * time.Millisecond, ReadyAfter: readyAfter})
			id := w.run(bp)
			w.until("it is "+string(health), func() bool { return w.list(bp.Name)[0].Health == health && count(events(id), "health_status") > 0 })
			w.equal("inspected", w.inspect(id).Health, health)
			_, exit := w.agent(id, "health")
			w.equal("the check passes by exec", exit == 0, health == engine.Healthy)
			w.ok(w.Stop(w.ctx, id, time.Minute))
			w.equal("stopped", w.inspect(id).Health+w.list(bp.Name)[0].Health, engine.Health(""))
		}
	})
}

func TestACheckHasTheEnginesDefaults(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{Check: true})
		id := w.run(bp)
		want := engine.Check{Command: []string{Agent, "health"}, Interval: 30 * time.Second, Timeout: 30 * time.Second, Retries: 3}
		w.equal("the image's", w.inspect(id).Check, &want)
		w.equal("before the first probe", w.list(bp.Name)[0].Health, engine.Starting)

		bp.Name, bp.Spec.Healthcheck = Name(), spec.Healthcheck{Test: []string{"CMD-SHELL", "true && true"}, Retries: 7}
		want.Command, want.Retries = []string{"/bin/sh", "-c", "true && true"}, 7
		w.equal("its own", w.inspect(w.create(bp)).Check, &want)

		bp.Name, bp.Spec.Healthcheck = Name(), spec.Healthcheck{Test: []string{"NONE"}}
		w.equal("turned off", w.inspect(w.create(bp)).Check, (*engine.Check)(nil))
	})
}

func TestASharedNamespaceIsJoinedByIDAndNeedsItsOwnerRunning(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{})
		owner := w.create(bp)
		bp.Name, bp.Spec.NetworkMode = Name(), spec.AgentPrefix+bp.Name
		id := w.create(bp)
		w.equal("joins", w.inspect(id).Joins, []string{owner})
		w.refuses("start before the owner", w.Start(w.ctx, id))
		w.ok(w.Start(w.ctx, owner))
		w.ok(w.Start(w.ctx, id))

		w.ok(w.Stop(w.ctx, owner, time.Minute))
		w.ok(w.Remove(w.ctx, owner))
		w.equal("without its owner", w.inspect(id).Status, engine.Running)
		w.ok(w.Stop(w.ctx, id, time.Minute))
		w.refuses("start after the owner has gone", w.Start(w.ctx, id)) // the engine says 404, of the owner
	})
}
