package swap_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

type port = enginetest.Port

func serving(ports ...port) enginetest.Behaviour {
	return enginetest.Behaviour{Exposes: []int{8080}, Ports: ports}
}

func answering(page string, status int) enginetest.Behaviour {
	return serving(port{Number: 8080, Status: 200, Paths: map[string]int{page: status}})
}

const published = `"ports": [{"target": 8080, "published": "80", "protocol": "tcp"}]`

var web = answering("/", 200)

// deploy runs ann on that image, and returns its ID.
func deploy(w *sim.World, does enginetest.Behaviour, keys ...string) string {
	id := w.Fake.Build(sim.Image, does)
	w.Succeed(w.Apply(sim.Service("ann", keys...)))
	return id
}

func TestANewContainerMustDoAsWellAsTheOldOne(t *testing.T) {
	const webUI, hermes = `"x-drover": {"preset": "open-webui"}`, `"x-drover": {"preset": "hermes"}`
	none, complains := enginetest.Behaviour{}, enginetest.Behaviour{Output: "docker_config_migrate.py failed; continuing"}
	healthyButClosed := serving()
	healthyButClosed.Check = true
	for name, c := range map[string]struct {
		old, next     enginetest.Behaviour
		keys          []string
		passes, fails string
	}{
		"nothing to compare":       {old: none, next: none, passes: "only stayed up for 5 s"},
		"the same":                 {old: web, next: web, keys: []string{published}, passes: "listened on port 8080, answered GET / on port 8080 with 200 and stayed up for 5 s"},
		"never opens its port":     {old: web, next: serving(), fails: "did not listen on port 8080 within 2m0s"},
		"beside a health check":    {old: web, next: healthyButClosed, fails: "did not listen on port 8080"},
		"compare is off":           {old: web, next: serving(), keys: []string{`"x-drover": {"compare": false}`}, passes: "only stayed up for 5 s"},
		"no longer exposes it":     {old: web, next: none, passes: "only stayed up"},
		"only on loopback":         {old: web, next: serving(port{Number: 8080, Address: "::1"}), fails: "only on loopback"},
		"answers 500":              {old: web, next: answering("/", 500), keys: []string{published}, fails: "still answered GET / on port 8080 with 500"},
		"no longer answers":        {old: web, next: serving(port{Number: 8080}), keys: []string{published}, fails: "did not answer GET /"},
		"500 on an unpublished":    {old: web, next: answering("/", 500), passes: "listened on port 8080 and stayed"},
		"500 as the old one":       {old: answering("/", 500), next: answering("/", 500), keys: []string{published}, passes: "listened on port 8080 and stayed"},
		"its known URL fails":      {old: web, next: answering("/health", 503), keys: []string{webUI}, fails: "GET /health on port 8080 with 503"},
		"its known URL is gone":    {old: web, next: answering("/health", 404), keys: []string{webUI}, passes: "so that page may have moved"},
		"its known URL never was":  {old: answering("/health", 503), next: answering("/health", 503), keys: []string{webUI}, passes: "listened"},
		"a known failure line":     {old: none, next: complains, keys: []string{hermes}, fails: "docker_config_migrate.py failed"},
		"a line of the old one's":  {old: complains, next: complains, keys: []string{hermes}, passes: "only stayed up"},
		"fail_on":                  {old: none, next: complains, keys: []string{`"x-drover": {"fail_on": ["fail(ed)?;"]}`}, fails: "fail(ed)?;"},
		"ready_url, with no token": {old: web, next: answering("/up", 404), keys: []string{`"x-drover": {"ready_url": "http://localhost:8080/up?t=x"}`}, fails: "GET /up on port 8080 with 404"},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				old := deploy(w, c.old, c.keys...)
				next := w.Fake.Build(sim.Image, c.next)
				op := w.Ended(w.Upgrade())
				if c.fails == "" {
					sim.ExpectState(t, op, api.OpSucceeded)
					sim.ExpectText(t, sim.RowOf(op, "ann").Tested, c.passes)
					w.WantRunning("ann", next)
					return
				}
				sim.ExpectText(t, sim.ExpectFailure(t, api.GateFailed, op).Error.Message, c.fails, "ann is back on ")
				sim.Expect(t, "it is rejected", w.Agent("ann").Rejected, true)
				w.WantRunning("ann", old)
			})
		})
	}
}

func TestAPortThatClosesWithinMinUptimeFailsTheGate(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deploy(w, web)
		w.Fake.Build(sim.Image, web)
		op := sim.Must(w.Upgrade())
		sim.Pass(3 * time.Second)
		w.Fake.Serve("ann")
		sim.ExpectText(t, w.FailureOf(op, nil), "did not listen")
	})
}

func TestAGateThatIsTakenUpAfterACrashStillCompares(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		old := deploy(w, web)
		w.Fake.Build(sim.Image, serving())
		op := sim.Must(w.Upgrade())
		sim.Pass(3 * time.Second)
		w.Crash()
		sim.ExpectText(t, w.FailureOf(op, nil), "did not listen on port 8080")
		w.WantRunning("ann", old)
	})
}

func TestAWorkerThatWasNeverStartedIsRemoved(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deploy(w, web)
		left := sim.Must(w.Fake.Client(nil).StartWorker(t.Context(), engine.Worker{
			Args: []string{"ends"}, Labels: map[string]string{"drover.instance": w.Status().Instance, "drover.lookout": "the last"},
		}))
		w.Crash()
		sim.Pass(time.Minute)
		sim.Expect(t, "it exists", w.Exists(left.ID()), false)
	})
}

func TestNoWorkerIsStartedWithNothingToCompareAndNoCallIsMadeAtRest(t *testing.T) {
	database := serving(port{Number: 8080})
	database.Check, database.Env = true, map[string]string{"PGDATA": "/data"}
	for does, workers := range map[*enginetest.Behaviour]int{&sim.Good: 0, &database: 0, &web: 2} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			atRest := func() int {
				sim.Pass(time.Minute)
				count := w.CountCalls()
				sim.Pass(8 * time.Minute)
				return count("Inspect", "Logs", "StartWorker", "Workers", "ExecCreate")
			}
			deploy(w, *does)
			before := atRest()
			w.Fake.Build(sim.Image, *does)
			count := w.CountCalls()
			w.Succeed(w.Upgrade())
			sim.Expect(t, "workers", count("StartWorker"), workers)
			sim.Expect(t, "calls during its probation", atRest(), before)
		})
	}
}

func TestWhereNoWorkerCanRunOnlyAReadyURLHoldsAnUpgradeBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deploy(w, web)
		w.Fake.Build(sim.Image, web)
		w.Failing("StartWorker", engine.Refused("forbidden"))
		sim.ExpectText(t, sim.RowOf(w.Succeed(w.Upgrade()), "ann").Tested, "only stayed up for 5 s", "its ports were not compared")

		w.Fake.Build(sim.Image, web)
		sim.ExpectText(t, w.FailureOf(w.Apply(sim.Service("ann", sim.XDrover(`"ready_url": "http://localhost:8080"`)))), "could not be tested as its ready_url asks")
		sim.Expect(t, "it is rejected", w.Agent("ann").Rejected, false)
	})
}

func TestAPortThatOpensOnDemandIsRememberedUntilItOpensByItself(t *testing.T) {
	for _, crashAfter := range []time.Duration{0, time.Minute, 3 * time.Minute, 4*time.Minute + 3*time.Second} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			upgrade := func(does enginetest.Behaviour) (api.Operation, time.Duration) {
				w.Fake.Serve("ann", port{Number: 8080})
				w.Fake.Build(sim.Image, does)
				began, op := time.Now(), sim.Must(w.Upgrade())
				if sim.Pass(crashAfter); crashAfter > 0 {
					w.Crash()
				}
				return w.Ended(op, nil), time.Since(began)
			}
			deploy(w, serving())
			op, _ := upgrade(serving())
			sim.Expect(t, fmt.Sprint("the run, cut after ", crashAfter), sim.Outcomes(op), "ann recreated image_drift")
			sim.Expect(t, "attention", w.Attention("ann"), "")

			crashAfter = 0
			op, took := upgrade(serving())
			sim.Expect(t, "the next passes at once", op.State == api.OpSucceeded && took < 10*time.Second, true)
			sim.ExpectText(t, sim.RowOf(op, "ann").Tested, "has not opened port 8080")
			upgrade(web)
			op, _ = upgrade(serving())
			sim.ExpectFailure(t, api.GateFailed, op)
		})
	}
}

func TestCallersAreTheAddressesThatAreConnected(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deploy(w, web)
		w.Fake.SetCallers("ann", "172.18.0.9")
		callers, err := w.Fleet.Path.Swap.Callers(t.Context(), new(w.Container("ann")))
		sim.Expect(t, "the callers", fmt.Sprint(callers, err), "[172.18.0.9] <nil>")
	})
}

func TestAReleaseThatExitsToBeRestartedGetsThatOnce(t *testing.T) {
	for name, c := range map[string]struct {
		policy     string
		meanwhile  func(w *sim.World)
		starts     int
		recreation bool
	}{
		"once":         {"always", func(w *sim.World) { w.Fake.Behave("ann", sim.Good) }, 1, true},
		"every time":   {"always", func(*sim.World) {}, 2, false},
		"on-failure":   {"on-failure", func(w *sim.World) { w.Fake.Behave("ann", sim.Good) }, 1, false},
		"docker stops": {"always", func(w *sim.World) { w.Fake.Stop("ann") }, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				deploy(w, enginetest.Behaviour{}, `"restart": "`+c.policy+`"`)
				w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true, ExitAfter: 3 * time.Second})
				op := sim.Must(w.Upgrade())
				sim.Pass(2 * time.Second)
				count := w.CountCalls()
				c.meanwhile(w)
				op = w.Ended(op, nil)
				sim.Expect(t, "it passed", op.State == api.OpSucceeded, c.recreation)
				sim.Expect(t, "the starts that followed", count("Start"), c.starts)
			})
		})
	}
}

func TestThePortsOfAnAgentThatSharesItsNetworkAreNotItsOwn(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.DBImage, web)
		w.Deploy(sim.Service("tunnel", published), sim.Service("app", sim.OnDBImage, `"network_mode": "service:tunnel"`))
		w.Fake.Build(sim.Image, sim.Good)
		began := time.Now()
		w.Succeed(w.Upgrade())
		sim.Expect(t, "it waited for no port", time.Since(began) < time.Minute, true)
	})
}

func TestTheOtherAgentsAreLookedAtDuringTheCanarysGate(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, web)
		w.Succeed(w.Apply(sim.Service("ann"), sim.Service("bob"), sim.Service("cat")))
		w.Fake.Build(sim.Image, web)
		count := w.CountCalls()
		op := sim.Must(w.Upgrade())
		sim.Pass(3 * time.Second)
		sim.Expect(t, "workers, for three old containers and the canary", count("StartWorker"), 4)
		w.Succeed(op, nil)
		sim.Expect(t, "workers in all", count("StartWorker"), 6)
	})
}
