package supervisor_test

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// The diaries judge every start.
func TestDataStaysWholeUnderRandomRequestsAndFaults(t *testing.T) {
	sim.EachSeed(t, 6, nil, func(t *testing.T, seed uint64) {
		sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
			h := newDataHistory(w.World, seed)
			h.onPrune = func() { w.Pruned = true }
			w.Begin(sim.XDrover(`"checkpoint": {"every": "1m"}`, `"min_uptime": "300ms"`), `"restart": "always"`)
			others := newOtherWriters(w, h)
			h.play(h.requests(w))
			others.check()
			w.Ship(sim.Good)
			w.Succeed(w.Act(api.KindStart, "ann"))
			sim.Expect(t, "ann runs", w.Runs("ann"), true)
			w.Succeed(w.Act(api.KindStop, "ann")) // so that the schedule rests for the last checks
		})
	})
}

type dataHistory struct {
	*sim.World
	rand    *rand.Rand
	story   []string
	onPrune func()
	between func() // two events
}

func newDataHistory(w *sim.World, seed uint64) *dataHistory {
	h := &dataHistory{World: w, rand: rand.New(rand.NewPCG(seed, 1)), onPrune: func() {}, between: func() {}}
	w.T.Cleanup(func() {
		if w.T.Failed() {
			w.T.Log(strings.Join(h.story, "\n"))
		}
	})
	return h
}

type dataEvent struct {
	name string
	play func()
}

// play takes turns at requests and faults, and lets things settle.
func (h *dataHistory) play(requests []dataEvent) {
	faults := h.faults()
	for i := 0; i < 50 && !h.T.Failed(); i++ {
		deck := requests
		if i%2 == 1 {
			deck = faults
		}
		event := deck[h.rand.IntN(len(deck))]
		h.story = append(h.story, time.Now().UTC().Format("04:05.000 ")+event.name)
		event.play()
		sim.Pass(time.Duration(h.rand.ExpFloat64() * float64(400*time.Millisecond)).Round(time.Millisecond))
		h.between()
	}
	h.Intercept(nil)
	sim.Pass(10 * time.Minute)
	sim.Expect(h.T, "something panicked", strings.Contains(h.Logs.String(), "a bug in drover"), false)
	if follows := h.Entries(api.AuditQuery{Action: api.ActionFollow}); len(follows) > 0 {
		h.T.Errorf("nobody used docker, yet drover followed: %+v", follows)
	}
}

// ask takes any answer but one without a code.
func (h *dataHistory) ask(_ api.Operation, err error) {
	if api.CodeOf(err) == api.Internal {
		h.T.Errorf("a refusal has no code: %v", err)
	}
}

func (h *dataHistory) requests(w *sim.DataWorld) []dataEvent {
	return []dataEvent{
		{"a good release", func() { w.Ship(sim.Good); h.ask(h.Upgrade()) }},
		{"a broken release", func() { w.Ship(sim.Broken); h.ask(h.Upgrade()) }},
		{"a broken release, by name", func() { w.Ship(sim.Broken); h.ask(h.Act(api.KindRestart, "ann")) }},
		{"rollback --data", func() { h.ask(h.RollBackWithData("ann")) }},
		{"checkpoint", func() { h.ask(h.Checkpoint("ann")) }},
		{"restore", func() {
			list := h.Saved("ann")
			id := list[h.rand.IntN(len(list))].ID
			w.Allow(w.DiaryIn("ann", id))
			h.ask(h.Restore("ann", id))
		}},
		{"stop", func() { h.ask(h.Act(api.KindStop, "ann")) }},
		{"start", func() { h.ask(h.Act(api.KindStart, "ann")) }},
	}
}

func (h *dataHistory) faults() []dataEvent {
	outage := func() { sim.Pass(time.Duration(h.rand.IntN(2000)) * time.Millisecond) }
	return []dataEvent{
		{"nothing", func() { sim.Pass(3 * time.Second) }},
		{"kill -9", h.Crash},
		{"SIGTERM", func() { h.Terminate(); h.Boot() }},
		{"reboot", func() { h.Kill(); h.Fake.Reboot(); h.Boot() }},
		{"prune", func() { h.onPrune(); h.Fake.PruneContainers() }},
		{"halt", func() {
			h.ask(h.Fleet.Halt(sim.Admin))
			outage()
			h.Until("the halt is over", func() bool { h.ask(h.Fleet.Resume(sim.Admin)); sim.Pass(time.Second); return !h.Status().Halted })
		}},
		{"engine outage", func() { h.Fake.Down(); outage(); h.Fake.Up() }},
		{"store outage", func() { mend := storetest.Break(h.T, h.Path); outage(); mend(); sim.Pass(2 * time.Second) }},
		{"a call times out", func() { h.spoilOneCall(false, 30, engine.ErrUnknown) }},
		{"a worker dies", func() { h.spoilOneCall(true, 6, sim.ErrWorkerDies) }},
		{"a restore fails", func() { h.Instead(sim.CallRestore, 1, func(func() error) error { return syscall.EIO }) }},
	}
}

// spoilOneCall has one of the next calls, to the engine or to a worker, fail before or after it has taken effect.
func (h *dataHistory) spoilOneCall(ofWorker bool, within int32, err error) {
	var left atomic.Int32
	left.Store(h.rand.Int32N(within))
	lands := h.rand.IntN(2) == 0
	h.Intercept(func(call string, do func() error) error {
		if strings.HasPrefix(call, sim.InWorker) != ofWorker || call == "Events" || left.Add(-1) != -1 {
			return do()
		}
		if lands {
			_ = do() // the answer is what gets lost
		}
		return err
	})
}
