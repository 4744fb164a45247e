package swap_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// The clock is synctest's, so these times are exact.
func TestTheGateLearnsWhenAnImageIsUsuallyReady(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		upgrade := func(readyAfter time.Duration) (late time.Duration, checks int) {
			w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: readyAfter})
			count := w.CountCalls()
			op := w.Succeed(w.Upgrade())
			return op.FinishedAt.Sub(w.Container("ann").StartedAt) - readyAfter, count("ExecRun")
		}
		const usual = 20 * time.Second
		unprepared, blind := upgrade(usual)
		upgrade(usual)
		late, checks := upgrade(usual)
		if late > unprepared/2 {
			t.Errorf("it was seen to be ready %s late, and %s late the first time", late, unprepared)
		}
		if checks > blind+10 {
			t.Errorf("that took %d checks, and %d the first time", checks, blind)
		}
		if late, _ := upgrade(1200 * time.Millisecond); late > time.Second {
			t.Errorf("a release that starts sooner was seen to be ready %s late", late)
		}
	})
}
