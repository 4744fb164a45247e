package supervisor

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/storetest"
)

// TestDataStaysWholeUnderRandomRequestsAndFaults plays DROVER_SEEDS seeded histories, or a few. The diaries judge
// every start.
func TestDataStaysWholeUnderRandomRequestsAndFaults(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(os.Getenv("DROVER_SEEDS"))
	if err != nil {
		seeds = 6
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inDataWorld(t, func(t *testing.T, w *dataWorld) {
				h := &dataHistory{dataWorld: w, rand: rand.New(rand.NewPCG(seed, 1))}
				t.Cleanup(func() {
					if t.Failed() {
						t.Log(strings.Join(h.story, ", "))
					}
				})
				h.play()
			})
		})
	}
}

type dataHistory struct {
	*dataWorld
	rand  *rand.Rand
	story []string
}

type dataEvent struct {
	name string
	play func()
}

func (h *dataHistory) play() {
	h.begin(xDrover(`"checkpoint": {"every": "1m"}`, `"min_uptime": "300ms"`), `"restart": "always"`)
	requests, faults := h.requests(), h.faults()
	for i := 0; i < 50 && !h.t.Failed(); i++ {
		deck := requests
		if i%2 == 1 {
			deck = faults
		}
		event := deck[h.rand.IntN(len(deck))]
		event.play()
		wait := time.Duration(h.rand.ExpFloat64() * float64(400*time.Millisecond)).Round(time.Millisecond)
		h.story = append(h.story, fmt.Sprint(event.name, " ", wait))
		pass(wait)
	}
	h.intercept(nil)
	pass(10 * time.Minute)
	h.ship(good)
	h.succeed(h.act(api.KindStart, "ann"))
	expect(h.t, "ann runs", h.runs("ann"), true)
	expect(h.t, "something panicked", strings.Contains(h.logs.String(), "a bug in drover"), false)
	expect(h.t, "what drover took for a person's doing", h.audited("ann", api.ActionFollow), "")
	h.succeed(h.act(api.KindStop, "ann")) // so that the schedule rests for the last checks
}

// ask takes any answer but one without a code.
func (h *dataHistory) ask(_ api.Operation, err error) {
	if api.CodeOf(err) == api.Internal {
		h.t.Errorf("a refusal has no code: %v", err)
	}
}

func (h *dataHistory) requests() []dataEvent {
	return []dataEvent{
		{"a good release", func() { h.ship(good); h.ask(h.upgrade()) }},
		{"a broken release", func() { h.ship(broken); h.ask(h.upgrade()) }},
		{"a broken release, by name", func() { h.ship(broken); h.ask(h.act(api.KindRestart, "ann")) }},
		{"rollback --data", func() { h.ask(h.rollBackWithData("ann")) }},
		{"checkpoint", func() { h.ask(h.checkpoint("ann")) }},
		{"restore", func() {
			list := h.saved("ann")
			id := list[h.rand.IntN(len(list))].ID
			h.allow(h.diaryIn("ann", id))
			h.ask(h.restore("ann", id))
		}},
		{"stop", func() { h.ask(h.act(api.KindStop, "ann")) }},
		{"start", func() { h.ask(h.act(api.KindStart, "ann")) }},
	}
}

func (h *dataHistory) faults() []dataEvent {
	outage := func() { pass(time.Duration(h.rand.IntN(2000)) * time.Millisecond) }
	return []dataEvent{
		{"nothing", func() { pass(3 * time.Second) }},
		{"kill -9", h.crash},
		{"SIGTERM", func() { h.terminate(); h.boot() }},
		{"reboot", func() { h.kill(); h.fake.Reboot(); h.boot() }},
		{"prune", func() { h.pruned = true; h.fake.PruneContainers() }},
		{"halt", func() {
			h.ask(h.Halt.Halt(admin))
			outage()
			h.until("the halt is over", func() bool { h.ask(h.Halt.Resume(admin)); pass(time.Second); return !h.Status().Halted })
		}},
		{"engine outage", func() { h.fake.Down(); outage(); h.fake.Up() }},
		{"store outage", func() { mend := storetest.Break(h.t, h.path); outage(); mend(); pass(2 * time.Second) }},
		{"a call times out", func() { h.spoilOneCall(false, 30, engine.ErrUnknown) }},
		{"a worker dies", func() { h.spoilOneCall(true, 6, errWorkerDies) }},
		{"a restore fails", func() { h.instead(callRestore, 1, func(func() error) error { return syscall.EIO }) }},
	}
}

// spoilOneCall has one of the next calls, to the engine or to a worker, fail before or after it has taken effect.
func (h *dataHistory) spoilOneCall(ofWorker bool, within int32, err error) {
	var left atomic.Int32
	left.Store(h.rand.Int32N(within))
	lands := h.rand.IntN(2) == 0
	h.intercept(func(call string, do func() error) error {
		if strings.HasPrefix(call, inWorker) != ofWorker || call == "Events" || left.Add(-1) != -1 {
			return do()
		}
		if lands {
			_ = do() // the answer is what gets lost
		}
		return err
	})
}
