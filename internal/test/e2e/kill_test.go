package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

func TestSIGTERMMidUpgradeLeavesEveryAgentRunning(t *testing.T) {
	t.Parallel()
	// Slow to stop, so that the signal comes while an agent is down.
	h := newHerd(t, enginetest.Behaviour{StopTakes: time.Second}, "scout", "writer")
	rebuilt := h.image("agent", enginetest.Behaviour{})
	op, err := h.upgrade(api.RunOptions{})
	check(t, err)
	eventually(t, "an agent is parked", func() bool {
		up := h.up()
		return up[h.name("scout")] != h.began[h.name("scout")] || up[h.name("writer")] != h.began[h.name("writer")]
	})

	h.terminate()
	for name := range h.began {
		if state := h.inspect(name).State; !state.Running {
			t.Errorf("drover has exited, and %s is %s", name, state.Status)
		}
	}
	h.boot()
	h.expectRun(h.wait(op, nil), api.OpSucceeded, allRecreated(2), "")
	h.expectImages(map[string]int{rebuilt: 2})
}

// The kinds of image that the upgrades take in turn. With a check, no delay lets a broken one pass.
var killedUpgrades = []struct {
	does enginetest.Behaviour
	good bool
}{
	{enginetest.Behaviour{Check: true, StopTakes: 100 * time.Millisecond}, true},
	{enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever, Exits: true, ExitCode: 1, ExitAfter: 100 * time.Millisecond}, false},
}

// TestKillsAtRandomMomentsOfUpgrades kills drover with SIGKILL, boots it again, and expects the run to end
// as if nothing had happened. The harness watches throughout for an agent that runs twice. With data, every release
// migrates it, and no container may find data that is newer than itself, half restored or outdated.
//
// DROVER_KILLS sets how many kills must hit an unfinished run, and DROVER_SEED repeats their timing.
func TestKillsAtRandomMomentsOfUpgrades(t *testing.T) {
	t.Parallel()
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("DROVER_KILLS"), "6"))
	check(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("DROVER_SEED"), "1"), 10, 64)
	check(t, err)
	services := []string{"scout", "writer, restart: always", "critic, restart: always"}

	// A round mostly waits, so a long sweep is shared between several drovers.
	drovers := min(1+kills/20, 4)
	for i := range drovers {
		share, stream := (kills+i)/drovers, uint64(i)
		t.Run(fmt.Sprint("plain/", i), func(t *testing.T) {
			t.Parallel()
			h := newHerd(t, killedUpgrades[0].does, services...)
			h.sweep(share, rand.New(rand.NewPCG(seed, stream)), false)
		})
		t.Run(fmt.Sprint("data/", i), func(t *testing.T) {
			t.Parallel()
			h := newHerdWithData(t, killedUpgrades[0].does, services[0], services[2]) // workers double an agent's cost
			h.sweep(share, rand.New(rand.NewPCG(seed, stream)), true)
		})
	}
}

// sweep upgrades the herd again and again, until so many kills have hit an unfinished run.
func (h *herd) sweep(kills int, random *rand.Rand, withData bool) {
	t, agents, began := h.t, len(h.services), time.Now()
	lasts := make([]time.Duration, len(killedUpgrades)) // how long each kind takes; its first round is not killed
	hits, round := 0, 0
	for ; hits < kills; round++ {
		kind := round % len(killedUpgrades)
		upgrade := killedUpgrades[kind]
		if withData {
			upgrade.does = release(round+2, upgrade.does)
		}
		image := h.image("agent", upgrade.does)
		op, err := h.upgrade(api.RunOptions{})
		check(t, err)

		var killedAt []time.Time
		// Two times in three, the recovery is killed too.
		for again := lasts[kind] > 0; again; again = random.IntN(3) > 0 {
			delay := time.Duration(random.Float64() * float64(lasts[kind]) / float64(min(len(killedAt)+1, 3)))
			op, err = h.api.Wait(context.Background(), op.ID, delay)
			if check(t, err); op.State.Final() {
				break
			}
			h.kill()
			killedAt = append(killedAt, time.Now())
			h.boot()
		}
		op = h.wait(op, nil)
		var after []time.Duration
		for _, at := range killedAt {
			if at.Before(*op.FinishedAt) {
				after = append(after, at.Sub(op.CreatedAt).Round(time.Millisecond))
			}
		}
		if hits += len(after); len(after) == 0 {
			lasts[kind] = op.FinishedAt.Sub(op.CreatedAt)
		}
		t.Logf("round %d: good image %v, killed after %v", round, upgrade.good, after)

		h.settle()
		h.expectNoRefusal()
		if upgrade.good {
			h.expectRun(op, api.OpSucceeded, allRecreated(agents), "")
			h.expectImages(map[string]int{image: agents})
			h.first, h.began = image, h.up()
		} else {
			h.expectRun(op, api.OpFailed, api.Counts{Total: agents, Processed: 1, Failures: 1}, api.StopAgentFailed)
			h.expectFirstContainers()
		}
		for name := range h.began {
			if agent := h.agent(name); agent.Desired != api.StateRunning {
				t.Fatalf("%s is now meant to be %s", name, agent.Desired)
			}
		}
	}
	for name := range h.began { // an agent checks its data as it stops, too
		h.must("stop", name)
	}
	h.expectNoRefusal()
	t.Logf("%d kills in %d upgrades of %d agents, with %d container starts, in %s",
		hits, round, agents, h.overlaps.startCount(), time.Since(began).Round(time.Second))
}
