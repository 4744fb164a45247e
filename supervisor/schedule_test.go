package supervisor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
)

// One agent's trouble with the schedule stays its own.

var autoUpgrade = xDrover(`"auto_upgrade": true`)

// night lets the schedule's next time pass, and returns the run that it asked for. Without one it must leave no trace.
func (w *world) night() (run api.Operation) {
	w.t.Helper()
	before, head := w.Status().LastRun, w.audit.Head()
	pass(time.Until(*w.Status().NextUpgrade) + 5*time.Minute)
	if last := w.Status().LastRun; last.ID != before.ID {
		return w.ended(*last, nil)
	}
	expect(w.t, "entries of a night without a run", w.audit.Head()-head, 0)
	return run
}

// deployScheduled applies services whose images come from a registry, under a schedule whose nights are ten minutes apart.
func (w *world) deployScheduled(services ...string) {
	w.t.Helper()
	w.config.UpgradeSchedule = "*/10 * * * *"
	w.crash()
	w.fake.Publish(image, good)
	w.fake.Publish(dbImage, good)
	w.succeed(w.apply(services...))
}

func TestAnImageThatLeftItsRegistryIsReportedOnceAndTheRestGoOn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployScheduled(service("db", onDBImage, autoUpgrade), service("app", autoUpgrade, dependsOn("db", "service_started")), service("bob", autoUpgrade))
		undisturbed := w.untouched("db", "app")
		w.fake.Unpublish(dbImage)
		w.fake.Publish(image, good)
		run := expectFailure(t, api.PullFailed, w.night())
		expect(t, "the first night", outcomes(run), "app skipped dependency, bob recreated image_drift, db failed")
		expectHeldBack(t, run, "app", "db")

		w.crash()
		expect(t, "the second", outcomes(w.night()), "")
		w.fake.Publish(image, good)
		expect(t, "a new release", outcomes(w.succeed(w.night(), nil)), "bob recreated image_drift")
		w.fake.FailPulls(dbImage, engine.ErrRegistryBusy)
		expect(t, "a new cause", outcomes(w.night()), "db failed")
		undisturbed()

		w.fake.FailPulls(dbImage, nil)
		w.fake.Publish(dbImage, good)
		expect(t, "once it is back", outcomes(w.night()), "app recreated image_drift, db recreated image_drift")
		w.fake.FailPulls(dbImage, engine.ErrRegistryBusy)
		expect(t, "the same cause after a good night", outcomes(w.night()), "db failed")
	})
}

func TestAPullErrorThatDiffersOnlyInItsNumbersIsNotReportedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployScheduled(service("ann", autoUpgrade))
		for night, want := range []string{"ann failed", ""} {
			w.instead("Pull", 1, func(func() error) error {
				return api.Errorf(api.PullFailed, "read tcp 127.0.0.1:4000%d: connection reset", night)
			})
			expect(t, "the run", outcomes(w.night()), want)
		}
	})
}

func TestAStalledPullIsShownWhileItLastsAndTriedOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployScheduled(service("ann", onDBImage, autoUpgrade), service("bob", autoUpgrade))
		w.fake.FailPulls(dbImage, engine.ErrPullStalled)
		newer, due := w.fake.Publish(image, good), *w.Status().NextUpgrade
		pass(time.Until(due) + time.Minute)
		expect(t, "the pull", fmt.Sprint(w.Status().UpgradePull), fmt.Sprint(&api.Pull{Image: dbImage, Since: due}))
		pass(engine.PullStall - 30*time.Second)
		expect(t, "the pull afterwards", w.Status().UpgradePull, nil)
		w.wantRunning("bob", newer)
		expectText(t, expectFailure(t, api.PullFailed, *w.Status().LastRun).Error.Message, "ann", "progress")
	})
}

func TestTheScheduleTriesABrokenImageOnOneAgentAndUpgradesTheUnrelated(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployScheduled(append(numbered(3, onDBImage, autoUpgrade),
			service("app", autoUpgrade, dependsOn("n0", "service_started")), service("zed", autoUpgrade, dependsOn("ann", "service_started")),
			service("ann", xDrover(`"auto_upgrade": true`, `"min_uptime": "30s"`)))...)
		defer w.untouched("n1", "n2", "app")()
		w.fake.Publish(dbImage, broken)
		w.fake.Publish(image, good)
		expect(t, "the run", outcomes(w.night()),
			"ann recreated image_drift, app skipped dependency, n0 rolled_back, n1 skipped rejected, n2 skipped rejected, zed recreated image_drift")
	})
}

func TestABusyAgentKeepsOnlyItselfFromItsScheduledUpgrade(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployScheduled(service("ann", xDrover(`"auto_upgrade": true`, `"api": true`, `"drain_timeout": "1m"`)), service("bob", autoUpgrade))
		w.sayBusy("ann")
		w.fake.Publish(image, good)
		expect(t, "the run", outcomes(w.night()), "ann skipped busy, bob recreated image_drift")
		w.sayIdle("ann")
		expect(t, "the next", outcomes(w.night()), "ann recreated image_drift")
	})
}

func TestAnAgentThatAJobHoldsBackIsReportedOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build("example/job", enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		w.deployScheduled(service("job", `"image": "example/job"`, xDrover(`"job": true`)),
			service("app", autoUpgrade, dependsOn("job", "service_completed_successfully")), service("bob", autoUpgrade))
		w.fake.Build("example/job", enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		w.fake.Publish(image, good)
		expect(t, "the first night", outcomes(w.night()), "app skipped dependency, bob recreated image_drift")
		expect(t, "the second", outcomes(w.night()), "")
		w.succeed(w.upgradeOnly("job"))
		expect(t, "once the job has run", outcomes(w.night()), "app recreated image_drift")
	})
}

func TestTheScheduleLeavesAPausedAgentAloneAndSaysSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Publish("example/plain", enginetest.Behaviour{})
		keys := []string{`"image": "example/plain"`, xDrover(`"auto_upgrade": true`, `"api": true`)}
		w.deployScheduled(numbered(3, keys...)...)
		w.fake.Pause("n0", true)
		w.sayBusy("n1")
		w.fake.Publish("example/plain", enginetest.Behaviour{})
		pass(time.Until(*w.Status().NextUpgrade) + time.Minute)
		w.fake.Pause("n1", true) // during its drain
		pass(time.Second)
		w.sayIdle("n1")
		run := w.succeed(*w.Status().LastRun, nil)
		expect(t, "the run", outcomes(run), "n0 skipped paused, n1 skipped paused, n2 recreated image_drift")
		expect(t, "n0 is named again", strings.Contains(outcomes(w.night()), "n0"), false)
		expect(t, "one was woken", slices.ContainsFunc([]string{"n0", "n1"}, w.runs), false)

		w.fake.Pause("n0", false)
		w.fake.Pause("n1", false)
		expect(t, "unpaused", outcomes(w.night()), "n0 recreated image_drift, n1 recreated image_drift")
	})
}

func TestTurningAutoUpgradeOffEndsTheScheduledRunsWaitForThatAgent(t *testing.T) {
	settings := func(auto bool) string {
		return xDrover(`"follow": "minor"`, `"api": true`, `"drain_timeout": "1h"`, fmt.Sprint(`"auto_upgrade": `, auto))
	}
	for name, keepWaiting := range map[string]func(*world){
		"while it drains": func(w *world) { w.sayBusy("ann") },
		"while it waits for the start lease": func(w *world) {
			// The put gets the lease first, and keeps it until the run has done all but take it.
			pass(time.Until(*w.Status().NextUpgrade) - time.Second)
			w.instead("List", 1, func(do func() error) error {
				time.Sleep(30 * time.Second)
				return do()
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				r := w.withRegistry("*/10 * * * *")
				r.publish("1.0", good)
				w.succeed(w.apply(service("ann", tagged("1.0"), settings(true))))
				defer w.untouched("ann")()
				r.publish("1.1", good)
				keepWaiting(w)
				if w.agent("ann").Busy {
					pass(time.Until(*w.Status().NextUpgrade) + time.Minute)
				}
				w.succeed(w.Agents.Put(admin, "ann", []byte("{"+tagged("1.0")+", "+settings(false)+"}")))
				pass(time.Minute)
				expect(t, "the run, a minute later", w.Status().LastRun.State, api.OpSucceeded)
				run := w.ended(*w.Status().LastRun, nil)
				expect(t, "its result", outcomes(run), "ann skipped superseded")
				expectText(t, notesOf(run, "ann"), "auto_upgrade")
			})
		})
	}
}
