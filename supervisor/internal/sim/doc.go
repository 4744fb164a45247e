// Package sim is the simulated world in which the supervisor's tests run: a real supervisor and store, on a fake engine,
// in virtual time. A test sits beside the package whose behaviour it checks, and does what a user would:
//
//	sim.Run(t, func(t *testing.T, w *sim.World) {
//		w.Deploy(sim.Service("ann"))
//		old := w.Container("ann").ImageID
//		w.Fake.Build(sim.Image, sim.Broken)
//		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
//		w.WantRunning("ann", old)
//	})
//
// A helper belongs here once the tests of two packages need it.
package sim
