package releases_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func upgradeAndPull(w *sim.World) (api.Operation, error) {
	return w.Fleet.Restart(sim.Admin, api.FleetRequest{OnlyDrifted: true, Pull: true})
}

func TestReleasesAreListedWithNoSettingAndNoPull(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		r.Publish("1.4.2", sim.Good)
		w.Fake.Publish("example/other:1", sim.Good)
		w.Fake.Build("example/local", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.4.2")), sim.Service("bob", `"image": "example/other:1"`), sim.Service("cyd", `"image": "example/local"`)))
		for _, tag := range []string{"1.4.2", "1.4.3", "1.4.10", "1.5.0", "2.0.0", "2.1.0-rc1"} {
			r.Publish(tag, sim.Good)
		}
		count := w.CountCalls()
		rows := sim.Must(w.Releases.List(t.Context(), api.ReleaseQuery{}))
		ann := rows[0]
		sim.Expect(t, "ann", fmt.Sprint(ann.Version, " ", ann.Moved.Tag, " ", ann.Patch.Tag, " ", ann.Minor.Tag, " ", ann.Major.Tag), "1.4.2 1.4.2 1.4.10 1.5.0 2.0.0")
		sim.ExpectText(t, rows[1].Error, "out of service")
		sim.ExpectText(t, rows[2].Skipped, "built")
		sim.Expect(t, "pulls", count("Pull"), 0)

		sim.Pass(time.Minute)
		sim.Must(w.Releases.List(t.Context(), api.ReleaseQuery{}))
		sim.Expect(t, "questions to registries", r.Asked, 2)
		sim.Expect(t, "since", sim.Must(w.Releases.List(t.Context(), api.ReleaseQuery{Refresh: true}))[0].Patch.Since, ann.Patch.Since)
	})
}

func TestAFollowedReleaseLastsUntilTheFilesTagChanges(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		follows := sim.XDrover(`"follow": "patch"`)
		first := r.Publish("1.4.1", sim.Good)
		r.Publish("1.4.2", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.4.2"), follows), sim.Service("bob", sim.Tagged("1.4.2"))))
		defer w.Untouched("bob")()
		patch := r.Publish("1.4.3", sim.Good)
		r.Publish("1.5.0", sim.Good)
		sim.Expect(t, "without --pull", sim.Outcomes(w.Succeed(w.Upgrade())), "")
		op := w.Succeed(upgradeAndPull(w))
		sim.Expect(t, "the run", sim.Outcomes(op)+" "+op.Result.Agents[0].From+" "+op.Result.Agents[0].To, "ann recreated release 1.4.2 1.4.3")

		sim.Expect(t, "the same file", sim.Outcomes(w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.4.2"), follows)))), "ann unchanged")
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.4.2"), follows, sim.Environment("new"))))
		w.WantRunning("ann", patch)
		sim.Expect(t, "what is shown", w.Agent("ann").Image+" "+w.Agent("ann").FileImage, sim.Image+":1.4.3 "+sim.Image+":1.4.2")

		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.4.1"), follows)))
		w.WantRunning("ann", first)
		sim.Expect(t, "the file's image", w.Agent("ann").FileImage, "")
	})
}

func TestARejectedReleaseIsSkippedAndTheNextIsTried(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		r.Publish("1.0", sim.Good)
		w.Succeed(w.Apply(sim.Numbered(2, sim.Tagged("1.0"), sim.XDrover(`"follow": "minor"`))...))
		sound := r.Publish("1.1", sim.Good)
		r.Publish("1.2", sim.Broken)
		sim.Expect(t, "the first run", sim.Outcomes(w.Ended(upgradeAndPull(w))), "n0 rolled_back")
		sim.Expect(t, "its spec", w.Agent("n0").Image, sim.Image+":1.0")
		w.Succeed(upgradeAndPull(w))
		w.WantRunning("n0", sound)
		w.WantRunning("n1", sound)

		w.Succeed(w.Act(api.KindRollback, "n0"))
		nothing := w.Succeed(upgradeAndPull(w))
		sim.Expect(t, "after a rollback", sim.Outcomes(nothing), "")
		sim.ExpectText(t, fmt.Sprint(nothing.Result.Notes), "n1 does not take "+sim.Image+":1.2, which failed")
	})
}

func TestMinAgeTakesTheNewestThatIsOldEnoughAndNeverStarves(t *testing.T) {
	for name, tagOn := range map[string]func(day int) string{
		"releases":    func(day int) string { return fmt.Sprint("1.0.", day) },
		"a moved tag": func(int) string { return "1.0.0" },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				r := w.WithRegistry("@every 1h")
				images := []string{r.Publish("1.0.0", sim.Good)}
				w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0.0"), sim.XDrover(`"follow": "patch"`, `"min_age": "150m"`, `"auto_upgrade": true`))))
				for step := 1; step <= 6; step++ {
					images = append(images, r.Publish(tagOn(step), sim.Good))
					sim.Pass(time.Hour)
					w.WantRunning("ann", images[max(0, step-3)])
				}
				w.Succeed(w.Act(api.KindRestart, "ann"))
				w.WantRunning("ann", images[3])
			})
		})
	}
}

func TestWithoutAutoUpgradeTheScheduleOnlyTellsOfEachReleaseOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("@every 10m")
		r.Publish("1.0", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0"), sim.XDrover(`"follow": "major"`))))
		defer w.Untouched("ann")()
		for _, tag := range []string{"1.1", "2.0"} {
			r.Publish(tag, sim.Good)
			sim.Pass(25 * time.Minute)
			w.Crash()
		}
		sim.Pass(25 * time.Minute)
		told := w.Entries(api.AuditQuery{Action: api.ActionRelease})
		sim.Expect(t, "told", fmt.Sprint(len(told), " ", told[0].Details.To, " ", told[1].Details.To), "2 1.1 2.0")
	})
}

func TestARegistryThatFailsLetsNothingPastMinAge(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		r.Publish("latest", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.XDrover(`"min_age": "1h"`))))
		defer w.Untouched("ann")()
		r.Publish("latest", sim.Good)
		r.Refuses = errors.New("too many requests")
		sim.ExpectText(t, sim.ExpectFailure(t, api.PullFailed, w.Ended(upgradeAndPull(w))).Error.Message, "too many requests")
	})
}

func TestAnAppDoesNotFollowAReleaseThatItsJobHasNot(t *testing.T) {
	for follows, want := range map[string]string{"false": "app skipped dependency", `"patch"`: "app recreated release, migrate recreated release"} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			r := w.WithRegistry("")
			w.Intercept(func(call string, do func() error) error {
				if c, found := w.Fake.Container("migrate"); found && call == "Start" {
					w.Fake.Behave(c.ID, sim.OneShot)
				}
				return do()
			})
			r.Publish("1.0.0", enginetest.Behaviour{})
			w.Succeed(w.Apply(sim.Service("migrate", sim.Tagged("1.0.0"), sim.XDrover(`"job": true`, `"follow": `+follows)),
				sim.Service("app", sim.Tagged("1.0.0"), sim.XDrover(`"follow": "patch"`), sim.DependsOn("migrate", "service_completed_successfully"))))
			r.Publish("1.0.1", enginetest.Behaviour{})
			op := w.Ended(w.Fleet.Restart(sim.Admin, api.FleetRequest{OnlyDrifted: true, Pull: true, Agents: []string{"app"}}))
			sim.Expect(t, "the run", sim.Outcomes(op), want)
		})
	}
}

func TestCutAnywhereAReleaseIsFollowedOnce(t *testing.T) {
	sim.CutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		r := w.WithRegistry("")
		want, tag := r.Publish("1.0", sim.Good), "1.0"
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0"), sim.XDrover(`"follow": "minor"`))))
		next := r.Publish("1.1", sim.Good)
		return func() (api.Operation, error) { return upgradeAndPull(w) }, func(op api.Operation, accepted bool) {
			if accepted {
				want, tag = next, "1.1"
				sim.Expect(t, "the run", op.State, api.OpSucceeded)
			}
			w.WantRunning("ann", want)
			sim.Expect(t, "its spec", w.Agent("ann").Image, sim.Image+":"+tag)
		}
	})
}

func TestAnUpgradeSaysWhatMinAgeHoldsBack(t *testing.T) {
	for _, tag := range []string{"1.0.0", "1.0.1"} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			r := w.WithRegistry("")
			old := r.Publish("1.0.0", sim.Good)
			w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0.0"), sim.XDrover(`"follow": "patch"`, `"min_age": "1h"`))))
			r.Publish(tag, sim.Good)
			sim.ExpectText(t, strings.Join(w.Succeed(upgradeAndPull(w)).Result.Notes, ""), "ann waits for the new "+sim.Image+":"+tag)
			w.WantRunning("ann", old)
		})
	}
}

func TestAMovedTagWhoseImageIsRejectedIsNotNext(t *testing.T) {
	for name, keys := range map[string][]string{"no setting": nil, "min_age": {sim.XDrover(`"min_age": "1m"`)}} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				r := w.WithRegistry("")
				r.Publish("latest", sim.Good)
				w.Succeed(w.Apply(sim.Numbered(2, keys...)...))
				shown := func() (rows []string) {
					sim.Must(w.Releases.List(t.Context(), api.ReleaseQuery{Refresh: true}))
					sim.Pass(2 * time.Minute)
					for _, row := range sim.Must(w.Releases.List(t.Context(), api.ReleaseQuery{})) {
						rows = append(rows, fmt.Sprintf("next=%s rejected=%t", row.Next, row.Moved.Rejected))
					}
					return slices.Compact(rows)
				}
				r.Publish("latest", sim.Broken)
				sim.Expect(t, "before it is tried", fmt.Sprint(shown()), "[next=latest rejected=false]")
				sim.Expect(t, "the run", sim.Outcomes(w.Ended(upgradeAndPull(w))), "n0 rolled_back")
				sim.Expect(t, "once it has failed", fmt.Sprint(shown()), "[next= rejected=true]")
				r.Publish("latest", sim.Good)
				sim.Expect(t, "once the tag has moved again", fmt.Sprint(shown()), "[next=latest rejected=false]")
			})
		})
	}
}

func TestAnAgentIsNotHandedToAFileThatNamesAnOlderRelease(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r, follows, keep := w.WithRegistry(""), sim.XDrover(`"follow": "patch"`), api.DeleteRequest{Keep: true}
		r.Publish("1.4.2", sim.Good)
		w.Succeed(w.Apply(sim.Numbered(2, sim.Tagged("1.4.2"), follows)...))
		r.Publish("1.4.3", sim.Good)
		w.Succeed(upgradeAndPull(w))
		defer w.Untouched("n0", "n1")()
		sim.ExpectText(t, sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Agents.Delete(sim.Admin, "n0", keep))), "`image: "+sim.Image+":1.4.3`")
		w.Succeed(w.Agents.Delete(sim.Admin, "n1", api.DeleteRequest{Keep: true, Force: true}))
		w.Succeed(w.Apply(sim.Service("n0", sim.Tagged("1.4.3"), follows)))
		w.Succeed(w.Agents.Delete(sim.Admin, "n0", keep))
	})
}

func TestWhereTheEngineCannotTellAPullSparesAnImageThatTheRegistryLacks(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r, built := w.WithRegistry(""), w.Fake.BuildUntold(sim.Image+":1", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1"))))
		published := r.Publish("1", sim.Good)
		r.Dropped = built
		sim.ExpectText(t, fmt.Sprint(w.Succeed(upgradeAndPull(w)).Result.Notes), "was not pulled")
		w.WantRunning("ann", built)
		r.Dropped = ""
		w.Succeed(upgradeAndPull(w))
		w.WantRunning("ann", published)
	})
}
