package swap_test

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

const (
	withProbe = `"probe": ["ask"]`
	withData  = `"volumes": [{"type": "bind", "source": "/srv/ann", "target": "/data", "bind": {"create_host_path": true}}]`
)

func TestAReleaseIsBlamedOnlyIfTheOldOneDoesBetterOnItsOwnData(t *testing.T) {
	for name, c := range map[string]struct {
		keys     []string
		rejected bool
	}{
		"it has no data":         {keys: []string{sim.XDrover(withProbe)}},
		"its data is rewound":    {keys: []string{withData, sim.XDrover(withProbe, `"checkpoint": true`)}},
		"its data may be spoilt": {keys: []string{withData, sim.XDrover(withProbe, `"checkpoint": false`)}, rejected: true},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.KeepData()
				var code atomic.Int32
				w.Fake.Command("ask", func(context.Context, enginetest.Exec) int { return int(code.Load()) })
				old := deploy(w, sim.Good, c.keys...)
				next := w.Fake.Build(sim.Image, sim.Good)
				code.Store(1)
				why := w.FailureOf(w.Upgrade())
				sim.Expect(t, "no verdict in "+why, strings.Contains(why, "The release is not blamed, because the previous release fails the same test"), !c.rejected)
				w.WantRunning("ann", old)

				code.Store(0)
				if op := w.Ended(w.Upgrade()); c.rejected {
					sim.Expect(t, "the next upgrade", sim.Outcomes(op), "ann skipped rejected")
				} else {
					w.WantRunning("ann", next)
				}
			})
		})
	}
}

func TestAnOutageOrASpentBudgetIsNotBlamedOnARelease(t *testing.T) {
	for says, budget := range map[string]string{"provider was out of service": "100", "refused for its budget": "1", "": "100"} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			var gateway atomic.Pointer[sim.Gateway]
			var next atomic.Value
			w.Fake.Command("ask", func(context.Context, enginetest.Exec) int {
				if next.Load() != w.Container("ann").ImageID {
					return 0
				}
				for range 2 {
					if gateway.Load().Call("ann", sim.PlainCall).Code != http.StatusOK {
						break
					}
				}
				return 1
			})
			gateway.Store(w.DeployModels(sim.ModelAgent("ann", withProbe, `"budget": {"requests_per_hour": `+budget+`}`)))
			gateway.Load().Outage.Store(strings.Contains(says, "provider"))
			next.Store(w.Fake.Build(sim.Image, sim.Good))
			sim.ExpectText(t, w.FailureOf(w.Upgrade()), "failed its probe", says)
			sim.Expect(t, "it is rejected, where "+says, w.Agent("ann").Rejected, says == "")
		})
	}
}

func TestTheWaitGoesOnWhileTheDataKeepsChanging(t *testing.T) {
	const forever = time.Hour
	for name, c := range map[string]struct {
		file, settings string
		migrates       time.Duration
		fails          string
	}{
		"a migration of 200 s": {file: "db", migrates: 200 * time.Second},
		"with no checkpoint":   {file: "000012.log", migrates: 200 * time.Second, settings: `"checkpoint": false`},
		"one that never ends":  {file: "db", migrates: forever, fails: "within 15m0s"},
		"only a log":           {file: "app.log.1", migrates: forever, fails: "within 2m0s"},
		"only in logs":         {file: "logs/today", migrates: forever, fails: "within 2m0s"},
		"ready_timeout is set": {file: "db", migrates: forever, settings: `"ready_timeout": "2m"`, fails: "within 2m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.KeepData()
				deploy(w, web, withData, sim.XDrover(cmp.Or(c.settings, `"checkpoint": true`)))
				w.Fake.Build(sim.Image, serving(port{Number: 8080, After: c.migrates}))
				disk, op := w.Fake.Disk("ann"), sim.Must(w.Upgrade())
				for sim.Pass(10 * time.Second); !w.Current(op).State.Final(); sim.Pass(20 * time.Second) {
					disk.Write("/data/"+c.file, "rows")
					sim.Expect(t, "setting its time", os.Chtimes(disk.Path("/data/"+c.file), time.Now(), time.Now()), nil)
				}
				if c.fails == "" {
					w.Succeed(op, nil)
				} else {
					sim.ExpectText(t, w.FailureOf(op, nil), c.fails)
				}
			})
		})
	}
}
