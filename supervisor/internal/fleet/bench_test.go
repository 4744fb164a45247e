package fleet_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor"
	"github.com/drover/drover/supervisor/internal/sim"
)

// rig is drover in real time, on a real store and an engine that takes none.
type rig struct {
	*supervisor.Supervisor
	b        *testing.B
	fake     *enginetest.Fake
	nextCall atomic.Pointer[chan time.Time] // is sent the time of the next engine call
}

var gateless = sim.XDrover(`"api": true`, `"min_uptime": "0s"`, `"drain_timeout": "24h"`)

func newRig(b *testing.B, services ...string) *rig {
	r := &rig{b: b, fake: enginetest.NewFake()}
	b.Cleanup(r.fake.Close)
	db := storetest.Open(b)
	log := sim.Must(audit.Open(db, audit.Options{}))
	b.Cleanup(log.Close)
	leases := sim.Must(locks.Open(db, locks.Options{Audit: log.Append}))
	b.Cleanup(leases.Close)
	r.Supervisor = sim.Must(supervisor.New(supervisor.Config{Store: db, Locks: leases, Audit: log, Engine: r.fake.Client(func(_ string, do func() error) error {
		if waiter := r.nextCall.Swap(nil); waiter != nil {
			*waiter <- time.Now()
		}
		return do()
	})}))
	r.Start()
	b.Cleanup(r.Close)
	r.fake.Build(sim.Image, enginetest.Behaviour{})
	r.succeed(r.Fleet.Apply(sim.Admin, sim.Project(services...)))
	return r
}

func (r *rig) succeed(op api.Operation, err error) {
	if op = sim.Must(r.Operations.Wait(context.Background(), sim.Admin, sim.Must(op, err).ID)); op.State != api.OpSucceeded {
		r.b.Fatalf("%s %s: %v", op.Kind, op.State, op.Error)
	}
}

// drain has an agent say busy, and returns once a restart waits for it.
func (r *rig) drain(name string) (self api.Caller, restart api.Operation) {
	self, _ = r.Agents.Authenticate(r.fake.Blueprint(name).Env["DROVER_TOKEN"])
	sim.Must(r.Drain.Busy(self, api.BusyRequest{}))
	restart = sim.Must(r.Agents.Act(sim.Admin, api.KindRestart, name, api.ActRequest{}))
	for {
		changed := r.Agents.Changed()
		if len(sim.Must(r.Agents.Get(name)).Waiting) > 0 {
			return self, restart
		}
		<-changed
	}
}

// The time from an agent's `idle` to drover's next engine call, which is to stay under 100 ms.
func BenchmarkIdleToNextEngineCall(b *testing.B) {
	r := newRig(b, sim.Service("ann", gateless))
	var total, worst time.Duration
	for b.Loop() {
		self, restart := r.drain("ann")
		time.Sleep(10 * time.Millisecond) // the looks that follow the last restart are not the call in question
		called := make(chan time.Time, 1)
		r.nextCall.Store(&called)
		began := time.Now()
		sim.Must(r.Drain.Idle(self, api.BusyRequest{}))
		took := (<-called).Sub(began)
		total, worst = total+took, max(worst, took)
		r.succeed(restart, nil)
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	b.ReportMetric(float64(worst), "worst-ns")
}

// One agent's restart beside 200 others, which is to take no longer when they all drain.
func BenchmarkRestartBesideDrainingAgents(b *testing.B) {
	for _, draining := range []int{0, 200} {
		b.Run(fmt.Sprint("draining=", draining), func(b *testing.B) {
			r := newRig(b, append(sim.Numbered(200, gateless), sim.Service("ann", gateless))...)
			for i := range draining {
				r.drain(fmt.Sprint("n", i))
			}
			for b.Loop() {
				r.succeed(r.Agents.Act(sim.Admin, api.KindRestart, "ann", api.ActRequest{}))
			}
		})
	}
}

// A dry run in which every service has changed. 200 are to take at most 12 times as long as 20.
func BenchmarkPlan(b *testing.B) {
	for _, services := range []int{20, 200} {
		b.Run(fmt.Sprint("services=", services), func(b *testing.B) {
			r := newRig(b, sim.Numbered(services, gateless, sim.Environment("old"))...)
			req := sim.Project(sim.Numbered(services, gateless, sim.Environment("new"))...)
			req.DryRun = true
			for b.Loop() {
				r.succeed(r.Fleet.Apply(sim.Admin, req))
			}
		})
	}
}
