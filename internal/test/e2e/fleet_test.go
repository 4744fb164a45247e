package e2e

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/locks"
)

func TestAFleetRestartAdoptsARebuiltImage(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout", "writer")
	rebuilt := h.image("agent", enginetest.Behaviour{Output: "version 2"})
	eventually(t, "the drift is shown", func() bool {
		drift := h.agent("writer").Drift
		return drift != nil && *drift == api.ImageDrift
	})

	id := strings.TrimSpace(h.must("restart", "--all", "--detach"))
	op := h.wait(api.Operation{ID: id}, nil)
	h.expectRun(op, api.OpSucceeded, allRecreated(2), "")
	h.expectImages(map[string]int{rebuilt: 2})
	for _, row := range op.Result.Agents {
		if agent := h.agent(row.Agent); row.Reason != api.ImageDrift || agent.Drift != nil || agent.ImageID != rebuilt || agent.State != api.StateRunning {
			t.Errorf("the row %+v, and after it the agent %+v", row, agent)
		}
	}
	eventually(t, "the logs are the new container's", func() bool { return h.must("logs", "scout") == "version 2\n" })

	before := h.startTimes()
	h.expectRun(h.wait(h.upgrade(api.RunOptions{})), api.OpSucceeded, api.Counts{}, "")
	if after := h.startTimes(); !maps.Equal(before, after) {
		t.Errorf("an upgrade with nothing to do restarted agents: %v, then %v", before, after)
	}
}

func TestASecondFleetRunIsRefusedAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	run := newHerd(t, enginetest.Behaviour{}, "scout", "writer").holdUpgrade()

	_, err := run.upgrade(api.RunOptions{})
	if api.CodeOf(err) != api.FleetRestartInProgress || !strings.Contains(err.Error(), run.op.ID) {
		t.Errorf("a second caller got %v", err)
	}
	if r := run.run("restart", "--all"); r.code != 3 || !strings.Contains(r.stderr, run.op.ID) {
		t.Errorf("a second command: %s", r)
	}
	run.expectRun(run.admit(2), api.OpSucceeded, allRecreated(2), "")
	run.expectImages(map[string]int{run.image: 2})
}

func TestARunWhoseLeaseIsTakenByForceBeginsNoMoreAgents(t *testing.T) {
	t.Parallel()
	run := newHerd(t, enginetest.Behaviour{}, "scout", "writer", "critic").holdUpgrade()
	key := locks.FleetKey().String()
	taken, err := run.api.Acquire(t.Context(), api.AcquireRequest{Key: key, Owner: "maintenance", TTL: api.Duration(time.Hour), Force: true})
	check(t, err)

	run.expectRun(run.admit(1), api.OpFailed, api.Counts{Total: 3, Processed: 1, Successes: 1, Recreated: 1}, api.StopLeaseLost)
	run.expectImages(map[string]int{run.image: 1, run.first: 2})

	leases, err := run.api.Locks(t.Context(), key, "", 0)
	check(t, err)
	if len(leases.Items) != 1 || leases.Items[0].Fence != taken.Fence || leases.Items[0].ExpiresAt.Sub(taken.ExpiresAt).Abs() > time.Second {
		t.Errorf("the run's end touched the other's lease: %+v", leases.Items)
	}
	if seen := run.log() + run.must("audit", "export") + run.must("lock", "ls", "--json"); strings.Contains(seen, taken.Token) {
		t.Error("the lease's token is shown")
	}
	if reply, err := run.api.Release(t.Context(), api.ReleaseRequest{Key: key, Token: taken.Token}); !reply.Released {
		t.Errorf("its holder could not release it: %v", err)
	}
}

func TestARunWhoseLeaseIsBrokenTakesItAgain(t *testing.T) {
	t.Parallel()
	run := newHerd(t, enginetest.Behaviour{}, "scout", "writer").holdUpgrade()
	run.must("lock", "break", locks.FleetKey().String())

	want := allRecreated(2)
	want.LeaseReacquired = true
	run.expectRun(run.admit(2), api.OpSucceeded, want, "")
	run.expectImages(map[string]int{run.image: 2})
}

func TestSixteenStartsOfADriftedAgentMakeOneContainer(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout")
	h.must("stop", "scout")
	rebuilt := h.image("agent", enginetest.Behaviour{})

	ops, errs := make([]api.Operation, 16), make([]error, 16)
	var callers sync.WaitGroup
	for i := range ops {
		callers.Go(func() { ops[i], errs[i] = h.api.Act(t.Context(), api.KindStart, "scout", api.ActRequest{}) })
	}
	callers.Wait()
	ends := map[string]int{}
	for i := range ops {
		op := h.wait(ops[i], errs[i])
		ends[fmt.Sprint(op.State, " ", op.Result.Outcome)]++
	}
	if want := map[string]int{"succeeded recreated": 1, "succeeded unchanged": 15}; !maps.Equal(ends, want) {
		t.Errorf("got %v, want %v", ends, want)
	}
	h.expectImages(map[string]int{rebuilt: 1})
	if starts := h.overlaps.startCount(); starts > 2 {
		t.Errorf("the engine started containers %d times, want the first and its replacement", starts)
	}
}

func TestTwoDroversShareAnEngineAndAnEmptyStoreTouchesNothing(t *testing.T) {
	t.Parallel()
	theirs := newHerd(t, enginetest.Behaviour{}, "scout")
	before := theirs.startTimes()
	ours := newHerd(t, enginetest.Behaviour{}, "scout")

	same := fmt.Sprintf("services: {scout: {image: %s, network_mode: none}}", theirs.ref("agent"))
	if r := ours.apply(same, "--project", theirs.project, "--json"); r.code == 0 || !strings.Contains(r.stdout+r.stderr, string(api.NameTaken)) {
		t.Errorf("applying the other drover's project: %s", r)
	}
	ours.run("rm", "--project", theirs.project) // whether or not the refused spec was kept
	for _, command := range [][]string{{"restart", "--all"}, {"halt"}, {"resume"}, {"rm", "--project", ours.project}} {
		ours.must(command...)
	}
	ours.kill()
	ours.boot()
	ours.settle()

	theirs.expectFirstContainers()
	if after := theirs.startTimes(); !maps.Equal(before, after) {
		t.Errorf("the other drover's agent was restarted: %v, then %v", before, after)
	}
	if left := ours.containers(); len(left) != 0 {
		t.Errorf("left after rm: %+v", left)
	}
}
