package sim

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

// Cut is one way for drover to die: at the nth point, where a point lies before and after each engine call and commit.
type Cut struct {
	N      int
	Late   time.Duration // an engine call that was about to be made lands this much later all the same
	Reboot bool          // the host goes down with it
	Prune  bool          // the stopped containers are removed before the next boot
	// Counts picks the points to count; nil counts all.
	Counts func(point string) bool
}

// How late each call that changes something may land: during the next boot's first look, during its recovery, or long after.
// A stop that began long after would be a person's in every respect, and recovery assumes that a start lands
// before a later stop of that container ends.
var Lateness = map[string][]time.Duration{
	"Create":    {5 * Latency, 20 * Latency, 20 * time.Second},
	"Rename":    {5 * Latency, 20 * Latency, 20 * time.Second},
	"Remove":    {5 * Latency, 20 * Latency, 20 * time.Second},
	"Stop":      {5 * Latency, 20 * Latency},
	"SetPolicy": {5 * Latency},
	"Start":     {5 * Latency},
}

// Scenario sets a world up and returns the request to be cut, and what must hold once drover has recovered from that.
type Scenario func(t *testing.T, w *World, c Cut) (Request, Check)

// Request asks drover for an operation.
type Request func() (api.Operation, error)

// Check is given the request's operation, if that was accepted.
type Check func(op api.Operation, accepted bool)

// AllCuts plays every way to die at every point, which takes minutes. .ci/deep asks for it.
var AllCuts = os.Getenv("DROVER_ALL_CUTS") != ""

// reads are the engine's calls that change nothing.
var reads = []string{"Archive", "MountPoints", "Boot", "Check", "Diff", "Events", "ExecInspect", "Image", "Images", "Inspect", "List", "Logs", "Ping", "ReadFile", "Usage", "Workers"}

// leavesATrace reports whether dying at a point leaves the engine or the store otherwise than dying at the one before it.
func leavesATrace(point string) bool {
	moment, call, _ := strings.Cut(point, " ")
	return Lateness[call] != nil || moment == "after" && !slices.Contains(reads, call)
}

// CutEverywhere plays a scenario once for each point in it, until one is played to its end uncut.
// Without AllCuts, only the points that leave a trace count, and a call lands late in only one way at each.
func CutEverywhere(t *testing.T, kind api.Kind, play Scenario) {
	t.Parallel()
	counts, fewest := leavesATrace, 3
	if AllCuts {
		counts, fewest = nil, 10
	}
	for n := 0; !t.Failed(); n++ {
		at := PlayCut(t, kind, Cut{N: n, Counts: counts}, play)
		if at == "" {
			if n < fewest {
				t.Fatalf("the scenario has only %d points", n)
			}
			return
		}
		moment, call, _ := strings.Cut(at, " ")
		if moment == "before" {
			for i, late := range Lateness[call] {
				if AllCuts || i == n%len(Lateness[call]) {
					PlayCut(t, kind, Cut{N: n, Late: late, Counts: counts}, play)
				}
			}
		} else if Lateness[call] != nil {
			PlayCut(t, kind, Cut{N: n, Reboot: true, Counts: counts}, play)
		}
	}
}

// InWorker begins the name of each call that drover makes to a checkpoint worker.
const InWorker = "worker: "

// LateInWorker is an interceptor's answer that has the worker make its call that much later, unless it is killed first.
type LateInWorker time.Duration

func (LateInWorker) Error() string { return "the worker is slow" }

// PlayCut plays a scenario with one cut. It returns the point at which drover died, if it did.
func PlayCut(t *testing.T, kind api.Kind, c Cut, play Scenario) (at string) {
	if !strings.Contains(t.Name(), "CutAnywhere") {
		t.Fatal("name this test TestCutAnywhere…, or .ci/deep will not find it")
	}
	Run(t, func(t *testing.T, w *World) {
		request, check := play(t, w, c)
		Pass(time.Second)
		before := Must(w.Operations.List(Admin, api.OperationQuery{Kind: kind})).Items

		p := w.Process
		var mu sync.Mutex
		points := 0
		reached := func(point string) bool {
			if c.Counts != nil && !c.Counts(point) {
				return false
			}
			mu.Lock()
			defer mu.Unlock()
			if points++; points-1 == c.N {
				at = point
				p.Die()
			}
			return points-1 == c.N
		}
		w.Intercept(func(call string, do func() error) error {
			if reached("before " + call) {
				if c.Late > 0 && strings.HasPrefix(call, InWorker) {
					return LateInWorker(c.Late)
				}
				if late := c.Late; late > 0 {
					if Lateness[call] != nil { // a group's calls come in any order, so the cut may have been meant for another
						late = min(late, slices.Max(Lateness[call]))
					}
					w.Calls.Go(func() { time.Sleep(late); _ = do() }) // nobody is left to hear the answer
				}
				return ErrDead
			}
			defer reached("after " + call)
			return do()
		})
		w.InterceptCommits(func(commit func() error) error {
			reached("before commit")
			defer reached("after commit")
			return commit()
		})
		if op, err := request(); err == nil {
			Must(p.Operations.Wait(p.alive, Admin, op.ID))
		}
		w.Intercept(nil)
		w.InterceptCommits(nil)
		mu.Lock()
		points = c.N + 1
		mu.Unlock()
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("cut %+v, %s", c, at)
			}
		})
		w.Kill()
		if c.Reboot {
			w.Fake.Reboot()
		}
		if c.Prune {
			w.Fake.PruneContainers()
		}
		w.Boot()

		var op api.Operation
		after := Must(w.Operations.List(Admin, api.OperationQuery{Kind: kind})).Items
		if len(after) > len(before) {
			op = w.Ended(after[0], nil)
		}
		Pass(2 * time.Minute)
		check(op, op.ID != "")
	})
	return at
}
