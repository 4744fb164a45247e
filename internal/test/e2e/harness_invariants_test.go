package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	dockerclient "github.com/docker/docker/client"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
)

// finish ends every test.
func (s *server) finish() {
	defer s.removeAll()
	if s.alive() && !s.untidy && !s.t.Failed() {
		s.settle()
	}
}

// settle waits until drover has nothing in hand and has left nothing behind, and checks the audit chain.
func (s *server) settle() {
	s.t.Helper()
	var err error
	if !within(patience, func() bool { err = s.unsettled(); return err == nil }) {
		s.t.Fatalf("drover does not come to rest: %v", err)
	}
	check(s.t, s.overlaps.fault())
	verdict, err := s.api.VerifyAudit(context.Background())
	if err != nil || !verdict.OK {
		s.t.Fatalf("the audit chain is broken: %+v, %v", verdict, err)
	}
}

func (s *server) unsettled() error {
	ctx := context.Background()
	for _, state := range []api.OpState{api.OpQueued, api.OpRunning} {
		if ops, err := s.api.Operations(ctx, api.OperationQuery{State: state}); err != nil || len(ops.Items) > 0 {
			return errors.Join(err, fmt.Errorf("unfinished operations: %+v", ops.Items))
		}
	}
	for _, prefix := range []string{"ops:", "agent:"} {
		leases, err := s.api.Locks(ctx, prefix, "", 0)
		if err != nil {
			return err
		}
		for _, lease := range leases.Items {
			if strings.HasPrefix(lease.Owner, "op_") { // the others are clients'
				return fmt.Errorf("%s still holds %s", lease.Owner, lease.Key)
			}
		}
	}
	status, err := s.api.Status(ctx)
	if err != nil || status.Halted { // a halt keeps a parked container for the resume
		return err
	}
	for _, c := range s.containersAndWorkers() {
		if isWorker(c) || slices.ContainsFunc(c.Names, func(name string) bool { return strings.Contains(name, ".drover-") }) {
			return fmt.Errorf("%v is left over", c.Names)
		}
	}
	return nil
}

// removeAll stops drover, and removes what carries its label or is named for the test's project.
func (s *server) removeAll() {
	if s.alive() {
		_ = s.process.Process.Kill()
		<-s.exited
	}
	if s.overlaps != nil {
		if err := s.overlaps.stop(); err != nil {
			s.t.Error(err)
		}
	}
	log := s.log()
	if strings.Contains(log, "goroutine ") {
		s.t.Error("drover panicked")
	}
	if s.t.Failed() {
		s.t.Logf("the end of drover's log:\n%s", log[max(len(log)-16<<10, 0):])
	}

	ctx, named := context.Background(), filters.NewArgs(filters.Arg("name", s.project))
	tolerate := func(err error) {
		if err != nil && !cerrdefs.IsNotFound(err) {
			s.t.Errorf("cleaning up: %v", err)
		}
	}
	if s.instance != "" {
		enginetest.RemoveContainers(s.t, s.docker, filters.Arg("label", "drover.instance="+s.instance))
	}
	enginetest.RemoveContainers(s.t, s.docker, filters.Arg("name", s.project))
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	networks, err := s.docker.NetworkList(ctx, network.ListOptions{Filters: named})
	tolerate(err)
	for _, n := range networks {
		// Engine 20.10 can lose count of a network's endpoints, which is no fault of the test's.
		if err := s.docker.NetworkRemove(ctx, n.ID); err != nil {
			s.t.Logf("left behind: %v", err)
		}
	}
	volumes, err := s.docker.VolumeList(ctx, volume.ListOptions{Filters: named})
	tolerate(err)
	for _, v := range volumes.Volumes {
		tolerate(s.docker.VolumeRemove(ctx, v.Name, false))
	}
	images, err := s.docker.ImageList(ctx, image.ListOptions{})
	tolerate(err)
	for _, found := range images {
		for _, tag := range found.RepoTags {
			// By tag, since the build cache may give another test the same image.
			if strings.Contains(tag, s.project) || s.instance != "" && strings.Contains(tag, strings.ToLower(s.instance[:12])) {
				_, err := s.docker.ImageRemove(ctx, tag, image.RemoveOptions{Force: true, PruneChildren: true})
				tolerate(err)
			}
		}
	}
}

// overlapWatch checks "never twice" from the engine's events, which miss no instant as polling would.
type overlapWatch struct {
	cancel context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	running map[string]string // container to agent
	starts  int
	faults  []error

	refusals []string // the containers that exited because of the data that they found
}

func watchOverlaps(docker *dockerclient.Client, instance string) *overlapWatch {
	ctx, cancel := context.WithCancel(context.Background())
	w := &overlapWatch{cancel: cancel, done: make(chan struct{}), running: map[string]string{}}
	messages, failed := docker.Events(ctx, events.ListOptions{Filters: filters.NewArgs(
		filters.Arg("label", "drover.instance="+instance), filters.Arg("event", "start"), filters.Arg("event", "die"),
	)})
	go func() {
		defer close(w.done)
		for {
			select {
			case m := <-messages:
				w.see(m)
			case err := <-failed:
				if ctx.Err() == nil {
					w.mu.Lock()
					defer w.mu.Unlock()
					w.faults = append(w.faults, fmt.Errorf("the engine's events broke off: %w", err))
				}
				return
			}
		}
	}()
	return w
}

func (w *overlapWatch) see(m events.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	agent := m.Actor.Attributes["drover.agent"]
	if m.Action == events.ActionDie && m.Actor.Attributes["exitCode"] == refusedData {
		w.refusals = append(w.refusals, fmt.Sprintf("%s in %.12s", agent, m.Actor.ID))
	}
	if delete(w.running, m.Actor.ID); m.Action == events.ActionDie || m.Actor.Attributes[engine.WorkerLabel] != "" {
		return
	}
	for other, owner := range w.running {
		if owner == agent {
			at := time.Unix(0, m.TimeNano).UTC().Format(time.RFC3339Nano)
			w.faults = append(w.faults, fmt.Errorf("%s ran twice: at %s %.12s started beside %.12s", agent, at, m.Actor.ID, other))
		}
	}
	w.running[m.Actor.ID] = agent
	w.starts++
}

func (w *overlapWatch) stop() error {
	w.cancel()
	<-w.done
	return w.fault()
}

func (w *overlapWatch) fault() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.faults...)
}

func (w *overlapWatch) startCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.starts
}
