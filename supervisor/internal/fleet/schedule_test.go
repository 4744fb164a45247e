package fleet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// One agent's trouble with the schedule stays its own.

var autoUpgrade = sim.XDrover(`"auto_upgrade": true`)

// night lets the schedule's next time pass, and returns the run that it asked for. Without one it must leave no trace.
func night(w *sim.World) (run api.Operation) {
	w.T.Helper()
	before, head := w.Status().LastRun, w.Audit.Head()
	sim.Pass(time.Until(*w.Status().NextUpgrade) + 5*time.Minute)
	if last := w.Status().LastRun; last.ID != before.ID {
		return w.Ended(*last, nil)
	}
	sim.Expect(w.T, "entries of a night without a run", w.Audit.Head()-head, 0)
	return run
}

// deployScheduled applies services whose images come from a registry, under a schedule whose nights are ten minutes apart.
func deployScheduled(w *sim.World, services ...string) {
	w.T.Helper()
	w.Config.UpgradeSchedule = "*/10 * * * *"
	w.Crash()
	w.Fake.Publish(sim.Image, sim.Good)
	w.Fake.Publish(sim.DBImage, sim.Good)
	w.Succeed(w.Apply(services...))
}

func TestAnImageThatLeftItsRegistryIsReportedOnceAndTheRestGoOn(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deployScheduled(w, sim.Service("db", sim.OnDBImage, autoUpgrade), sim.Service("app", autoUpgrade, sim.DependsOn("db", "service_started")), sim.Service("bob", autoUpgrade))
		undisturbed := w.Untouched("db", "app")
		w.Fake.Unpublish(sim.DBImage)
		w.Fake.Publish(sim.Image, sim.Good)
		run := sim.ExpectFailure(t, api.PullFailed, night(w))
		sim.Expect(t, "the first night", sim.Outcomes(run), "app skipped dependency, bob recreated image_drift, db failed")
		expectHeldBack(t, run, "app", "db")

		w.Crash()
		sim.Expect(t, "the second", sim.Outcomes(night(w)), "")
		w.Fake.Publish(sim.Image, sim.Good)
		sim.Expect(t, "a new release", sim.Outcomes(w.Succeed(night(w), nil)), "bob recreated image_drift")
		w.Fake.FailPulls(sim.DBImage, engine.ErrRegistryBusy)
		sim.Expect(t, "a new cause", sim.Outcomes(night(w)), "db failed")
		undisturbed()

		w.Fake.FailPulls(sim.DBImage, nil)
		w.Fake.Publish(sim.DBImage, sim.Good)
		sim.Expect(t, "once it is back", sim.Outcomes(night(w)), "app recreated image_drift, db recreated image_drift")
		w.Fake.FailPulls(sim.DBImage, engine.ErrRegistryBusy)
		sim.Expect(t, "the same cause after a good night", sim.Outcomes(night(w)), "db failed")
	})
}

func TestAPullErrorThatDiffersOnlyInItsNumbersIsNotReportedAgain(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deployScheduled(w, sim.Service("ann", autoUpgrade))
		for port, want := range []string{"ann failed", ""} {
			w.Instead("Pull", 1, func(func() error) error {
				return api.Errorf(api.PullFailed, "read tcp 127.0.0.1:4000%d: connection reset", port)
			})
			sim.Expect(t, "the run", sim.Outcomes(night(w)), want)
		}
	})
}

func TestAStalledPullIsShownWhileItLastsAndTriedOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deployScheduled(w, sim.Service("ann", sim.OnDBImage, autoUpgrade), sim.Service("bob", autoUpgrade))
		w.Fake.FailPulls(sim.DBImage, engine.ErrPullStalled)
		newer, due := w.Fake.Publish(sim.Image, sim.Good), *w.Status().NextUpgrade
		sim.Pass(time.Until(due) + time.Minute)
		sim.Expect(t, "the pull", fmt.Sprint(w.Status().UpgradePull), fmt.Sprint(&api.Pull{Image: sim.DBImage, Since: due}))
		sim.Pass(engine.PullStall - 30*time.Second)
		sim.Expect(t, "the pull afterwards", w.Status().UpgradePull, nil)
		w.WantRunning("bob", newer)
		sim.ExpectText(t, sim.ExpectFailure(t, api.PullFailed, *w.Status().LastRun).Error.Message, "ann", "progress")
	})
}

func TestTheScheduleTriesABrokenImageOnOneAgentAndUpgradesTheUnrelated(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deployScheduled(w, append(sim.Numbered(3, sim.OnDBImage, autoUpgrade),
			sim.Service("app", autoUpgrade, sim.DependsOn("n0", "service_started")), sim.Service("zed", autoUpgrade, sim.DependsOn("ann", "service_started")),
			sim.Service("ann", sim.XDrover(`"auto_upgrade": true`, `"min_uptime": "30s"`)))...)
		defer w.Untouched("n1", "n2", "app")()
		w.Fake.Publish(sim.DBImage, sim.Broken)
		w.Fake.Publish(sim.Image, sim.Good)
		sim.Expect(t, "the run", sim.Outcomes(night(w)),
			"ann recreated image_drift, app skipped dependency, n0 rolled_back, n1 skipped rejected, n2 skipped rejected, zed recreated image_drift")
	})
}

func TestABusyAgentKeepsOnlyItselfFromItsScheduledUpgrade(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deployScheduled(w, sim.Service("ann", sim.XDrover(`"auto_upgrade": true`, `"api": true`, `"drain_timeout": "1m"`)), sim.Service("bob", autoUpgrade))
		w.SayBusy("ann")
		w.Fake.Publish(sim.Image, sim.Good)
		sim.Expect(t, "the run", sim.Outcomes(night(w)), "ann skipped busy, bob recreated image_drift")
		w.SayIdle("ann")
		sim.Expect(t, "the next", sim.Outcomes(night(w)), "ann recreated image_drift")
	})
}

func TestAnAgentThatAJobHoldsBackIsReportedOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build("example/job", enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		deployScheduled(w, sim.Service("job", `"image": "example/job"`, sim.XDrover(`"job": true`)),
			sim.Service("app", autoUpgrade, sim.DependsOn("job", "service_completed_successfully")), sim.Service("bob", autoUpgrade))
		w.Fake.Build("example/job", enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		w.Fake.Publish(sim.Image, sim.Good)
		sim.Expect(t, "the first night", sim.Outcomes(night(w)), "app skipped dependency, bob recreated image_drift")
		sim.Expect(t, "the second", sim.Outcomes(night(w)), "")
		w.Succeed(upgradeOnly(w, "job"))
		sim.Expect(t, "once the job has run", sim.Outcomes(night(w)), "app recreated image_drift")
	})
}

func TestAGroupThatIsHeldBackIsReportedOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		home := `"volumes": [{"type": "bind", "source": "/srv/home", "target": "/data"}]`
		stack := func(worker string) []string {
			return []string{sim.Service("app", home, sim.XDrover(`"group": "g"`, `"auto_upgrade": true`)), sim.Service("worker", home, sim.XDrover(`"group": "g"`, worker))}
		}
		deployScheduled(w, stack(`"auto_upgrade": false`)...)
		next := w.Fake.Publish(sim.Image, sim.Good)
		run := night(w)
		sim.Expect(t, "the first night", sim.Outcomes(run), "app skipped group")
		sim.ExpectText(t, sim.RowOf(run, "app").Error.Message, "worker has the same image", "auto_upgrade")
		sim.Expect(t, "the second", sim.Outcomes(night(w)), "")
		w.Succeed(w.Apply(stack(`"auto_upgrade": true`)...))
		night(w)
		w.WantRunning("app", next)
		w.WantRunning("worker", next)
	})
}

func TestTheScheduleLeavesAPausedAgentAloneAndSaysSo(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Publish("example/plain", enginetest.Behaviour{})
		keys := []string{`"image": "example/plain"`, sim.XDrover(`"auto_upgrade": true`, `"api": true`)}
		deployScheduled(w, sim.Numbered(3, keys...)...)
		w.Fake.Pause("n0", true)
		w.SayBusy("n1")
		w.Fake.Publish("example/plain", enginetest.Behaviour{})
		sim.Pass(time.Until(*w.Status().NextUpgrade) + time.Minute)
		w.Fake.Pause("n1", true) // during its drain
		sim.Pass(time.Second)
		w.SayIdle("n1")
		run := w.Succeed(*w.Status().LastRun, nil)
		sim.Expect(t, "the run", sim.Outcomes(run), "n0 skipped paused, n1 skipped paused, n2 recreated image_drift")
		sim.Expect(t, "n0 is named again", strings.Contains(sim.Outcomes(night(w)), "n0"), false)
		sim.Expect(t, "one was woken", slices.ContainsFunc([]string{"n0", "n1"}, w.Runs), false)

		w.Fake.Pause("n0", false)
		w.Fake.Pause("n1", false)
		sim.Expect(t, "unpaused", sim.Outcomes(night(w)), "n0 recreated image_drift, n1 recreated image_drift")
	})
}

func TestTurningAutoUpgradeOffEndsTheScheduledRunsWaitForThatAgent(t *testing.T) {
	settings := func(auto bool) string {
		return sim.XDrover(`"follow": "minor"`, `"api": true`, `"drain_timeout": "1h"`, fmt.Sprint(`"auto_upgrade": `, auto))
	}
	for name, keepWaiting := range map[string]func(*sim.World){
		"while it drains": func(w *sim.World) { w.SayBusy("ann") },
		"while it waits for the start lease": func(w *sim.World) {
			// The put gets the lease first, and keeps it until the run has done all but take it.
			sim.Pass(time.Until(*w.Status().NextUpgrade) - time.Second)
			w.Instead("List", 1, func(do func() error) error {
				time.Sleep(30 * time.Second)
				return do()
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				r := w.WithRegistry("*/10 * * * *")
				r.Publish("1.0", sim.Good)
				w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0"), settings(true))))
				defer w.Untouched("ann")()
				r.Publish("1.1", sim.Good)
				keepWaiting(w)
				if w.Agent("ann").Busy {
					sim.Pass(time.Until(*w.Status().NextUpgrade) + time.Minute)
				}
				w.Succeed(w.Agents.Put(sim.Admin, "ann", []byte("{"+sim.Tagged("1.0")+", "+settings(false)+"}")))
				sim.Pass(time.Minute)
				sim.Expect(t, "the run, a minute later", w.Status().LastRun.State, api.OpSucceeded)
				run := w.Ended(*w.Status().LastRun, nil)
				sim.Expect(t, "its result", sim.Outcomes(run), "ann skipped superseded")
				sim.ExpectText(t, sim.NotesOf(run, "ann"), "auto_upgrade")
			})
		})
	}
}
