package enginetest_test

import (
	"context"
	"errors"
	"net"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	. "github.com/drover/drover/internal/test/enginetest"
)

func TestAPauseCanBeRepeatedAndLeavesAFalseUnhealthy(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{Check: true, CheckInterval: time.Hour})
		id := w.create(bp)
		w.refuses("pausing what does not run", w.Pause(w.ctx, id))
		w.ok(w.Unpause(w.ctx, id))
		w.ok(w.Start(w.ctx, id))
		for range 2 {
			w.ok(w.Pause(w.ctx, id))
			w.equal("paused", w.list(bp.Name)[0].Status, engine.Paused)
		}
		for range 2 {
			w.ok(w.Unpause(w.ctx, id))
		}
		c := w.inspect(id)
		w.equal("afterwards", []any{c.Status, c.Health, c.Probe, c.Failing()}, []any{engine.Running, engine.Unhealthy, engine.Probe{}, false})
		w.is(w.Pause(w.ctx, Name()), engine.ErrNotFound)
		w.ok(w.Unpause(w.ctx, Name()))
	})
}

func TestASlowStarterFailsItsCheckWithOutputAndThenRecovers(t *testing.T) {
	onBoth(t, func(w *world) {
		never := w.run(w.blueprint(Behaviour{Check: true, CheckInterval: 100 * time.Millisecond, ReadyAfter: Forever}))
		slow := w.run(w.blueprint(Behaviour{Check: true, CheckInterval: 100 * time.Millisecond, ReadyAfter: time.Second}))
		w.until("it is unhealthy", func() bool { return w.inspect(never).Health == engine.Unhealthy })
		c := w.inspect(never)
		w.equal("failing", []any{c.Failing(), c.Probe.Failed, c.Probe.Output}, []any{true, true, "stat /dev/agent-ready: no such file or directory"})
		w.until("the slow one is healthy", func() bool { return w.inspect(slow).Health == engine.Healthy })
		w.equal("recovered", w.inspect(slow).Probe, engine.Probe{})
	})
}

func TestAContainerTellsItsGraceAndItsMounts(t *testing.T) {
	onBoth(t, func(w *world) {
		bp, dir := w.blueprint(Behaviour{Volumes: []string{"/data"}}), w.TempDir()
		bp.Spec.StopGracePeriod = new(api.Duration(5 * time.Minute))
		bp.Spec.Volumes = []spec.Mount{{Type: "bind", Source: dir, Target: "/config", ReadOnly: true}}
		c := w.inspect(w.create(bp))
		w.equal("its grace", c.StopTimeout, 5*time.Minute)
		w.equal("its volume has a path", c.Mounts[1].Source != "", true)
		for _, mounts := range [][]engine.Mount{c.Mounts, w.list(bp.Name)[0].Mounts} {
			mounts[1].Source = ""
			w.equal("its mounts", mounts, []engine.Mount{
				{Kind: "bind", Source: dir, Target: "/config"}, {Kind: "volume", Volume: c.Volumes["/data"], Target: "/data", Writable: true},
			})
		}
	})
}

// networked is a blueprint on new networks, which are named for it and the keys.
func (w *world) networked(internal bool, keys ...string) engine.Blueprint {
	name := Name()
	if w.fake == nil {
		raw := Raw(w)
		w.Cleanup(func() { // after the image's, which removes the containers
			for _, key := range keys {
				_ = raw.NetworkRemove(context.Background(), name+key) // the test may have
			}
		})
	}
	bp := w.blueprint(Behaviour{})
	s := &bp.Spec
	s.NetworkMode, s.Networks, s.Definitions.Networks = "", map[string]spec.Endpoint{}, map[string]spec.NetworkDefinition{}
	for _, key := range keys {
		s.Networks[key], s.Definitions.Networks[key] = spec.Endpoint{Network: name + key}, spec.NetworkDefinition{Name: name + key, Internal: internal}
	}
	s.Ports = []spec.Port{{Target: 80, Protocol: "tcp", HostIP: "127.0.0.1"}}
	w.ok(w.Prepare(w.ctx, *s))
	return bp
}

func (w *world) lacks(id string, s spec.Spec) []string {
	c := w.inspect(id)
	return c.Lacks(s)
}

func TestAContainerLacksTheNetworksAndPortsThatItLost(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.networked(false, "a", "b")
		id, first, second := w.run(bp), bp.Spec.Networks["a"].Network, bp.Spec.Networks["b"].Network
		disconnect := func(network string) {
			if w.fake != nil {
				w.fake.Disconnect(id, network)
			} else {
				w.ok(Raw(w).NetworkDisconnect(w.ctx, network, id, false))
			}
		}
		w.equal("whole", w.lacks(id, bp.Spec), []string(nil))
		disconnect(second)
		w.equal("without the second", w.lacks(id, bp.Spec), []string{"network " + second})
		disconnect(first)
		w.equal("by the engine's record", w.lacks(id, spec.Spec{}), []string{"network " + first, "port 80/tcp"})
		w.ok(w.Stop(w.ctx, id, 0))
		w.equal("stopped", w.lacks(id, bp.Spec), []string(nil))
	})
}

func TestPortsThatCannotBePublishedAreNotLacking(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.networked(true, "a")
		w.equal("on an internal network", w.lacks(w.run(bp), bp.Spec), []string(nil))
		bp.Name, bp.Spec.NetworkMode, bp.Spec.Networks = Name(), "none", nil
		w.equal("on none", w.lacks(w.run(bp), bp.Spec), []string(nil))
	})
}

func TestAfterAStartOnATakenPortAContainerHasItsPortOrLacksIt(t *testing.T) {
	onBoth(t, func(w *world) {
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		w.ok(err)
		bp, port := w.networked(false, "a"), strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)
		bp.Spec.Ports[0].Published = port
		if w.fake != nil {
			w.fake.DropNetworksOnFailedStart()
			w.fake.TakePort(port, true)
		}
		id := w.create(bp)
		w.refuses("the first start", w.Start(w.ctx, id))
		w.ok(taken.Close())
		w.ok(w.Start(w.ctx, id))
		conn, err := net.Dial("tcp", taken.Addr().String())
		if err == nil {
			w.ok(conn.Close())
		}
		lacks := w.lacks(id, bp.Spec)
		w.Logf("it lacks %q", lacks)
		w.equal("it lacks nothing", len(lacks) == 0, err == nil)
	})
}

func TestAStartSaysThatItsNetworkIsGoneEvenOnceTheNameIsBack(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.networked(false, "a")
		id := w.run(bp)
		w.ok(w.Stop(w.ctx, id, 0))
		if w.fake != nil {
			w.fake.PruneNetworks()
		} else {
			w.ok(Raw(w).NetworkRemove(w.ctx, bp.Spec.Networks["a"].Network))
		}
		err := w.Start(w.ctx, id)
		w.is(err, engine.ErrNoNetwork)
		w.refuses("the start", err)
		w.ok(w.Prepare(w.ctx, bp.Spec))
		w.is(w.Start(w.ctx, id), engine.ErrNoNetwork)
		bp.Name = Name()
		w.equal("a new container", w.lacks(w.run(bp), bp.Spec), []string(nil))
	})
}

func TestASignalThatIsSurvivedIsAKillEventAndNoMore(t *testing.T) {
	onBoth(t, func(w *world) {
		events, id := w.watch(), w.runReady(Behaviour{})
		if w.fake != nil {
			w.fake.Signal(id, int(syscall.SIGWINCH))
		} else {
			w.ok(Raw(w).ContainerKill(w.ctx, id, "WINCH"))
		}
		w.until("it is told", func() bool { return count(events(id), "kill") == 1 })
		w.equal("afterwards", []any{w.inspect(id).Status, events(id)[len(events(id))-1].Signal}, []any{engine.Running, int(syscall.SIGWINCH)})
	})
}

func TestACancelledCallMatchesItsCauseAndStaysUnknown(t *testing.T) {
	onBoth(t, func(w *world) {
		id, cause := w.runReady(Behaviour{StopTakes: Forever}), api.Errorf(api.Halted, "the caller's reason")
		ctx, cancel := context.WithCancelCause(w.ctx)
		time.AfterFunc(100*time.Millisecond, func() { cancel(cause) })
		during := w.Stop(ctx, id, time.Minute)
		_, ping := w.Ping(ctx)
		_, exec := w.ExecRun(ctx, "any", nil, nil, nil)
		for _, err := range []error{during, ping, exec, w.Start(ctx, id), w.Pull(ctx, spec.Spec{Image: "127.0.0.1:1/none"}, nil, nil)} {
			if !errors.Is(err, cause) || !errors.Is(err, engine.ErrUnknown) || api.CodeOf(err) != api.EngineUnavailable {
				w.Errorf("got %v (%s)", err, api.CodeOf(err))
			}
		}
	})
}

func TestTheBootMarkerHoldsWhileTheEngineStaysUp(t *testing.T) {
	onBoth(t, func(w *world) {
		before, err := w.Boot(w.ctx)
		w.ok(err)
		ctx, leave := context.WithCancel(w.ctx)
		done, err := w.Events(ctx, func(engine.Event) {})
		w.ok(err)
		leave()
		w.is(<-done, context.Canceled)
		after, err := w.Boot(w.ctx)
		w.equal("the marker", []any{after, err}, []any{before, nil})
	})
}

func TestAnImageTellsItsLabelsAndWhatItsContainersRun(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{Labels: map[string]string{engine.VersionLabel: "1.4"}})
		image, err := w.ImageFor(w.ctx, bp.Image, "")
		w.ok(err)
		w.equal("a local image", []string{image.Labels[engine.VersionLabel], image.Pinned(bp.Image)}, []string{"1.4", ""})
		images, err := w.Images(w.ctx, []string{bp.Image}, "")
		w.ok(err)
		c := w.inspect(w.create(bp))
		w.equal("its content", []string{c.Content, w.list(bp.Name)[0].Content, images.Content(image.ID, "")}, []string{image.Content, image.Content, image.Content})
		w.equal("it has one", image.Content != "", true)
	})
}

func TestAnImageHasASizeByNameAndByID(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{})
		byName, err := w.ImageSize(w.ctx, bp.Image)
		w.equal("it has one", []any{byName > 0, err}, []any{true, nil})
		byID, err := w.ImageSize(w.ctx, bp.ImageID)
		w.equal("by its ID", []any{byID, err}, []any{byName, nil})
		_, err = w.ImageSize(w.ctx, bp.Image+"-absent")
		w.is(err, engine.ErrNotFound)
	})
}

func TestAnImageForAnotherPlatformIsMissing(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{Platform: "linux/s390x"})
		_, err := w.ImageFor(w.ctx, bp.Image, "linux/"+runtime.GOARCH)
		w.is(err, engine.ErrNotFound)
		for _, platform := range []string{"linux/s390x", ""} {
			image, err := w.ImageFor(w.ctx, bp.Image, platform)
			w.equal("for "+platform, []any{image.ID, err}, []any{bp.ImageID, nil})
		}
	})
}

func TestAnImageIsPulledAgainByDigestAfterItsTagHasMoved(t *testing.T) {
	onBoth(t, func(w *world) {
		ref, auth := "registry.example/scout", api.Credentials{}
		publish := func() { w.fake.Publish(ref, Behaviour{}) }
		if w.fake == nil {
			registry := StartRegistry(w)
			auth[registry.Host] = registry.Login
			publish = func() { ref = registry.Publish("scout", Behaviour{}) }
		}
		pull := func(ref string) engine.Image {
			w.ok(w.Pull(w.ctx, spec.Spec{Image: ref}, auth, nil))
			image, err := w.Image(w.ctx, ref)
			w.ok(err)
			gone, err := w.Forget(w.ctx, ref)
			w.equal("removed", []any{gone, err}, []any{true, nil})
			return image
		}
		publish()
		first := pull(ref)
		publish()
		w.equal("by digest", pull(first.Pinned(ref)).ID, first.ID)
	})
}
