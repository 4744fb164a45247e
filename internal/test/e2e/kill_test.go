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

// The images of the upgrades, by whether they are good. With a check, no delay lets a broken one pass.
var killedUpgrades = map[bool]enginetest.Behaviour{
	true:  {Check: true, StopTakes: 100 * time.Millisecond},
	false: {Check: true, ReadyAfter: enginetest.Forever, Exits: true, ExitCode: 1, ExitAfter: 100 * time.Millisecond},
}

// TestKillsAtRandomMomentsOfUpgrades kills drover with SIGKILL, boots it again, and expects the run to end
// as if nothing had happened. The harness watches throughout for an agent that runs twice. With data, every release
// migrates it, and no container may find data that is newer than itself, half restored or outdated.
//
// DROVER_KILLS sets how many kills must hit an unfinished run, and DROVER_SEED repeats their timing. If it is set,
// a fifth of those with data go to a group on PostgreSQL.
func TestKillsAtRandomMomentsOfUpgrades(t *testing.T) {
	t.Parallel()
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("DROVER_KILLS"), "4"))
	check(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("DROVER_SEED"), "1"), 10, 64)
	check(t, err)
	services := []string{"scout", "writer, restart: always", "critic, restart: always"}

	random := func(stream int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(stream))) }

	// A round mostly waits, so a long sweep is shared between several drovers.
	drovers, ofGroup := min(1+kills/20, 3), 0
	if os.Getenv("DROVER_KILLS") != "" {
		ofGroup = (kills + 4) / 5
		t.Run("group", func(t *testing.T) {
			t.Parallel()
			s := serve(t)
			s.sweepKills(s.stack(quickGates), ofGroup, random(drovers))
		})
	}
	for i := range drovers {
		t.Run(fmt.Sprint("plain/", i), func(t *testing.T) {
			t.Parallel()
			h := newHerd(t, killedUpgrades[true], services...)
			h.sweepKills(&killedHerd{herd: h}, (kills+i)/drovers, random(i))
		})
		t.Run(fmt.Sprint("data/", i), func(t *testing.T) {
			t.Parallel()
			h := newHerdWithData(t, killedUpgrades[true], services[0], services[2]) // workers double an agent's cost
			h.sweepKills(&killedHerd{herd: h, withData: true}, (kills-ofGroup+i)/drovers, random(i))
			for name := range h.began { // an agent checks its data as it stops, too
				h.must("stop", name)
			}
			h.expectNoRefusal()
		})
	}
}

// swept is agents that are upgraded again and again.
type swept interface {
	ship(release int, good bool)
	// expectEnd checks the run onto the release that was last shipped, and the agents after it.
	expectEnd(op api.Operation, good bool)
}

// sweepKills upgrades to good and broken releases in turn, until so many kills have hit an unfinished run.
func (s *server) sweepKills(agents swept, kills int, random *rand.Rand) {
	t, began := s.t, time.Now()
	lasts := map[bool]time.Duration{} // how long an upgrade takes, by whether it is good; the first is not killed
	hits, round := 0, 0
	for ; hits < kills; round++ {
		good := round%2 == 0
		agents.ship(round+2, good)
		op, err := s.api.FleetRestart(context.Background(), api.FleetRequest{OnlyDrifted: true})
		check(t, err)

		var killedAt []time.Time
		// Two times in three, the recovery is killed too.
		for again := lasts[good] > 0; again; again = random.IntN(3) > 0 {
			delay := time.Duration(random.Float64() * float64(lasts[good]) / float64(min(len(killedAt)+1, 3)))
			op, err = s.api.Wait(context.Background(), op.ID, delay)
			if check(t, err); op.State.Final() {
				break
			}
			s.kill()
			killedAt = append(killedAt, time.Now())
			s.boot()
		}
		op = s.wait(op, nil)
		var after []time.Duration
		for _, at := range killedAt {
			if at.Before(*op.FinishedAt) {
				after = append(after, at.Sub(op.CreatedAt).Round(time.Millisecond))
			}
		}
		if hits += len(after); len(after) == 0 {
			lasts[good] = op.FinishedAt.Sub(op.CreatedAt)
		}
		t.Logf("round %d: good image %v, killed after %v", round, good, after)
		agents.expectEnd(op, good)
	}
	t.Logf("%d kills in %d upgrades, with %d container starts, in %s", hits, round, s.overlaps.startCount(), time.Since(began).Round(time.Second))
}

// killedHerd is agents that share nothing but their image.
type killedHerd struct {
	*herd
	withData bool
	shipped  string
}

func (h *killedHerd) ship(number int, good bool) {
	does := killedUpgrades[good]
	if h.withData {
		does = release(number, does)
	}
	h.shipped = h.image("agent", does)
}

func (h *killedHerd) expectEnd(op api.Operation, good bool) {
	h.settle()
	h.expectNoRefusal()
	if agents := len(h.services); good {
		h.expectRun(op, api.OpSucceeded, allRecreated(agents), "")
		h.expectImages(map[string]int{h.shipped: agents})
		h.first, h.began = h.shipped, h.up()
	} else {
		h.expectRun(op, api.OpFailed, api.Counts{Total: agents, Processed: 1, Failures: 1}, api.StopAgentFailed)
		h.expectFirstContainers()
	}
	for name := range h.began {
		if agent := h.agent(name); agent.Desired != api.StateRunning {
			h.t.Fatalf("%s is now meant to be %s", name, agent.Desired)
		}
	}
}
