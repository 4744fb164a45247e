package e2e

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// herd is a server with a few agents of one image.
type herd struct {
	*server
	services []string          // each a name, then perhaps more keys: "db, restart: always"
	first    string            // the ID of the image that they began on
	began    map[string]string // their first containers, by name
}

func newHerd(t testing.TB, does enginetest.Behaviour, services ...string) *herd {
	t.Helper()
	return serve(t).herd(does, services...)
}

func (s *server) herd(does enginetest.Behaviour, services ...string) *herd {
	s.t.Helper()
	h := &herd{server: s, services: services, first: s.image("agent", does)}
	h.configure("min_uptime: 100ms")
	h.began = h.up()
	return h
}

// configure applies the agents with these x-drover settings, which need no new container.
func (h *herd) configure(settings string) {
	h.t.Helper()
	compose := "services:\n"
	for _, service := range h.services {
		name, keys, _ := strings.Cut(service, ",")
		compose += fmt.Sprintf("  %s: {image: %s, network_mode: none, x-drover: {%s}, %s}\n", name, h.ref("agent"), settings, keys)
	}
	h.mustApply(compose)
}

// up returns the containers that run, by name.
func (h *herd) up() map[string]string {
	h.t.Helper()
	running := map[string]string{}
	for _, c := range h.containers() {
		if c.State == container.StateRunning && len(c.Names) > 0 {
			running[strings.TrimPrefix(c.Names[0], "/")] = c.ID
		}
	}
	return running
}

// expectImages checks that every agent runs, under its own name, and how many on each image.
func (h *herd) expectImages(want map[string]int) {
	h.t.Helper()
	got := map[string]int{}
	for _, c := range h.containers() {
		if _, named := h.began[strings.TrimPrefix(c.Names[0], "/")]; !named || c.State != container.StateRunning {
			h.t.Fatalf("%s is %s", c.Names[0], c.State)
		}
		got[c.ImageID]++
	}
	if !maps.Equal(got, want) {
		h.t.Fatalf("agents by image: got %v, want %v", got, want)
	}
}

// expectFirstContainers checks that every agent runs in the container that it began in.
func (h *herd) expectFirstContainers() {
	h.t.Helper()
	h.expectImages(map[string]int{h.first: len(h.services)})
	if up := h.up(); !maps.Equal(up, h.began) {
		h.t.Fatalf("running: got %v, want %v", up, h.began)
	}
}

// startTimes says when each agent's container last started.
func (h *herd) startTimes() map[string]string {
	h.t.Helper()
	times := map[string]string{}
	for name := range h.began {
		times[name] = h.inspect(name).State.StartedAt
	}
	return times
}

func (h *herd) upgrade(options api.RunOptions) (api.Operation, error) {
	return h.api.FleetRestart(context.Background(), api.FleetRequest{OnlyDrifted: true, RunOptions: options})
}

// heldUpgrade is a run onto an image whose containers pass their gate only when the test admits them.
type heldUpgrade struct {
	*herd
	op       api.Operation
	image    string
	admitted map[string]bool
}

// holdUpgrade returns once the run's first agent is at its gate.
func (h *herd) holdUpgrade() *heldUpgrade {
	h.t.Helper()
	held := &heldUpgrade{herd: h, admitted: map[string]bool{}}
	held.image = h.image("agent", enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
	var err error
	held.op, err = h.upgrade(api.RunOptions{Parallel: 1})
	check(h.t, err)
	held.atGate()
	return held
}

func (u *heldUpgrade) atGate() (id string) {
	u.t.Helper()
	eventually(u.t, "an agent is at its gate", func() bool {
		for _, c := range u.containers() {
			if c.ImageID == u.image && c.State == container.StateRunning && !u.admitted[c.ID] {
				id = c.ID
			}
		}
		return id != ""
	})
	return id
}

// admit lets so many agents pass, and returns the run once it has ended.
func (u *heldUpgrade) admit(agents int) api.Operation {
	u.t.Helper()
	for range agents {
		id := u.atGate()
		u.exec(id, enginetest.Agent, "write", "/dev/agent-ready", "now")
		u.admitted[id] = true
	}
	return u.wait(u.op, nil)
}

// expectRun checks a run's state and counts, in its result and in its last audit entry.
func (s *server) expectRun(op api.Operation, state api.OpState, want api.Counts, stopped api.StopReason) {
	s.t.Helper()
	entries := s.audit(api.AuditQuery{Operation: op.ID, Action: string(op.Kind)})
	if len(entries) == 0 || op.Result.Run == nil {
		s.t.Fatalf("the run has no audit entry or no result: %+v", op)
	}
	last := entries[len(entries)-1]
	if op.State != state || last.Outcome != string(state) || last.Details.Counts == nil {
		s.t.Fatalf("the run is %s, want %s: %v\nrows: %+v\naudited: %+v", op.State, state, op.Error, op.Result.Agents, last)
	}
	for where, got := range map[string]api.Counts{"result": op.Result.Counts, "audit entry": *last.Details.Counts} {
		var why api.StopReason
		if got.StoppedEarly != nil {
			why, got.StoppedEarly = *got.StoppedEarly, nil
		}
		if got != want || why != stopped {
			s.t.Fatalf("the run's %s: got %+v %q, want %+v %q\nrows: %+v", where, got, why, want, stopped, op.Result.Agents)
		}
	}
}

func allRecreated(n int) api.Counts {
	return api.Counts{Total: n, Processed: n, Successes: n, Recreated: n}
}
