package releases_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/sim"
)

// tagsHere returns those of the registry's tags that are on the host, once the clean-up has had its time.
func tagsHere(t *testing.T, w *sim.World, r *sim.FakeRegistry) string {
	sim.Pass(time.Minute)
	var here []string
	for _, tag := range sim.Must(r.Tags(t.Context())) {
		if _, err := w.Fake.Client(nil).Image(t.Context(), sim.Image+":"+tag); err == nil {
			here = append(here, tag)
		}
	}
	slices.Sort(here)
	return strings.Join(here, " ")
}

func retrying(r *api.ApplyRequest) { r.Retry = true }

func TestFollowingRemovesOnlyTheTagsThatDroverPulledAndNothingNeeds(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		r.Publish("1.0", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0"), sim.XDrover(`"follow": "minor"`))))
		for n := 1; n <= 7; n++ {
			tag := fmt.Sprint("1.", n)
			r.Publish(tag, sim.Good)
			if n == 2 { // a person pulls it first
				sim.Must(0, w.Fake.Client(nil).Pull(t.Context(), spec.Spec{Image: sim.Image + ":" + tag}, nil, nil))
			}
			w.Succeed(upgradeAndPull(w))
			switch n {
			case 3:
				sim.Must(w.Fake.Run(spec.Spec{Name: "theirs", Image: sim.Image + ":" + tag, Network: spec.Network{NetworkMode: "none"}}))
			case 4:
				w.Fake.Build(sim.Image+":"+tag, sim.Good)
			case 5:
				w.Crash()
			}
		}
		sim.Expect(t, "the tags", tagsHere(t, w, r), "1.0 1.2 1.3 1.4 1.6 1.7")
		sim.Expect(t, "the images", len(w.Fake.ImageIDs()), 6)

		w.Fake.Remove("theirs")
		w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
		sim.Pass(time.Hour)
		sim.Expect(t, "once it is removed", tagsHere(t, w, r), "1.0 1.2 1.4 1.7")
	})
}

func TestReleasesThatFailedOrNeverRanDoNotPileUp(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		r.Publish("1.0", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0"), sim.XDrover(`"follow": "minor", "drain_timeout": "1s", "api": true`))))
		for _, tag := range []string{"1.1", "1.2"} {
			r.Publish(tag, sim.Broken)
			w.Ended(upgradeAndPull(w))
		}
		w.SayBusy("ann")
		r.Publish("1.3", sim.Good)
		sim.Expect(t, "the run", sim.Outcomes(w.Ended(upgradeAndPull(w))), "ann skipped busy")
		sim.Expect(t, "the tags", tagsHere(t, w, r), "1.0 1.2 1.3")
		sim.Pass(73 * time.Hour)
		sim.Expect(t, "days later", tagsHere(t, w, r), "1.0 1.2")
	})
}

func TestATagThatTheFileHasMovedOnFromIsRemoved(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		for _, tag := range []string{"1", "2", "3", "4"} {
			r.Publish(tag, sim.Good)
			w.Succeed(w.Apply(sim.Service("ann", sim.Tagged(tag))))
		}
		sim.Expect(t, "the tags", tagsHere(t, w, r), "3 4")
	})
}

func TestEveryContainerOfAServiceGetsTheReleaseThatItFollowed(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		file := func(tag string, replicas int) string {
			return fmt.Sprintf(`"app": {%s, "scale": %d, %s}`, sim.Tagged(tag), replicas, sim.XDrover(`"follow": "minor", "min_uptime": "1s"`))
		}
		project := sim.Must(spec.ParseProject(sim.Project(file("1.1", 2)).Project, nil))
		first, second := project.Specs[0].Name, project.Specs[1].Name
		older, written := r.Publish("1.0", sim.Good), r.Publish("1.1", sim.Good)
		w.Succeed(w.Apply(file("1.1", 1)))
		followed := r.Publish("1.2", sim.Good)
		w.Succeed(upgradeAndPull(w))
		w.Succeed(w.Apply(file("1.1", 2)))
		w.WantRunning(second, followed)

		w.Succeed(w.Agents.Delete(sim.Admin, first, api.DeleteRequest{}))
		w.Succeed(w.Agents.Delete(sim.Admin, second, api.DeleteRequest{}))
		w.Crash()
		sim.Pass(time.Hour)
		w.Succeed(w.Apply(file("1.1", 2)))
		w.WantRunning(first, followed)
		w.WantRunning(second, followed)

		// A tag that is written anew is taken as it stands, also the one that was once followed from.
		w.Succeed(w.Apply(file("1.1", 0)))
		w.Succeed(w.Apply(file("1.0", 1)))
		w.WantRunning(first, older)
		w.Succeed(w.Apply(file("1.1", 2)))
		w.WantRunning(second, written)
	})
}

func TestAReleaseThatWasRolledBackIsNotFollowedAfterARemoval(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		file := sim.Service("ann", sim.Tagged("1.1"), sim.XDrover(`"follow": "minor", "min_uptime": "1s"`))
		written := r.Publish("1.1", sim.Good)
		w.Succeed(w.Apply(file))
		r.Publish("1.2", sim.Good)
		w.Succeed(upgradeAndPull(w))
		w.Succeed(w.Act(api.KindRollback, "ann"))
		for range 2 {
			w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
			w.Succeed(w.Apply(file))
			w.Succeed(upgradeAndPull(w))
			w.WantRunning("ann", written)
		}
		mended := r.Publish("1.3", sim.Good)
		w.Succeed(upgradeAndPull(w))
		w.WantRunning("ann", mended)
	})
}

func TestWhatDroverPulledIsHeldToMinAgeOnEveryPath(t *testing.T) {
	careful := func(keys ...string) string {
		return sim.Service("bob", append(keys, sim.XDrover(`"min_age": "72h"`))...)
	}
	for name, path := range map[string]func(w *sim.World){
		"restart":       func(w *sim.World) { w.Succeed(w.Act(api.KindRestart, "bob")) },
		"fleet restart": func(w *sim.World) { w.Succeed(w.RestartAll(api.RunOptions{})) },
		"upgrade":       func(w *sim.World) { w.Succeed(w.Upgrade()) },
		"stop and start": func(w *sim.World) {
			w.Succeed(w.Act(api.KindStop, "bob"))
			w.Succeed(w.Act(api.KindStart, "bob"))
		},
		"the same file":  func(w *sim.World) { w.Succeed(w.Apply(careful())) },
		"an edited file": func(w *sim.World) { w.Succeed(w.Apply(careful(sim.Environment("new"), `"pull_policy": "always"`))) },
		"rm and apply": func(w *sim.World) {
			w.Succeed(w.Agents.Delete(sim.Admin, "bob", api.DeleteRequest{}))
			sim.Pass(time.Minute)
			w.Succeed(w.Apply(careful()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				r := w.WithRegistry("@every 1h")
				old := r.Publish("latest", sim.Good)
				w.Succeed(w.Apply(sim.Service("ann", sim.XDrover(`"auto_upgrade": true`)), careful()))
				for range 2 {
					young := r.Publish("latest", sim.Good)
					sim.Pass(61 * time.Minute)
					w.WantRunning("ann", young)
				}
				w.Crash()
				path(w)
				w.WantRunning("bob", old)
			})
		})
	}
}

func TestMinAgeEndsAndDoesNotHoldWhatAPersonPulled(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		old := r.Publish("latest", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann"), sim.Service("bob", sim.XDrover(`"min_age": "1h"`))))
		next := r.Publish("latest", sim.Good)
		w.DieAfter("Pull", 1, func() (api.Operation, error) { return upgradeAndPull(w) })
		w.Boot()
		sim.Pass(time.Minute)
		sim.ExpectText(t, fmt.Sprint(w.Succeed(w.Act(api.KindRestart, "bob")).Result.Notes), "min_age")
		w.WantRunning("bob", old)
		sim.Pass(time.Hour)
		w.Succeed(w.Act(api.KindRestart, "bob"))
		w.WantRunning("bob", next)

		r.Publish("latest", sim.Good)
		w.Succeed(upgradeAndPull(w))
		theirs := r.Publish("latest", sim.Good)
		sim.Must(0, w.Fake.Client(nil).Pull(t.Context(), spec.Spec{Image: sim.Image}, nil, nil))
		w.Succeed(w.Act(api.KindRestart, "bob"))
		w.WantRunning("bob", theirs)
	})
}

func TestAnApplyKeepsAnAgentFromAMovedTagThatWasRolledBack(t *testing.T) {
	for name, rollBack := range map[string]func(w *sim.World){
		"by a person":    func(w *sim.World) { w.Succeed(w.Act(api.KindRollback, "ann")) },
		"by a probation": func(w *sim.World) { w.Fake.Crash(w.Container("ann").ID, 1); sim.Pass(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				r := w.WithRegistry("")
				watched := sim.XDrover(`"probation": "1h"`)
				old := r.Publish("latest", sim.Good)
				w.Succeed(w.Apply(sim.Service("ann", watched), sim.Service("bob")))
				bad := r.Publish("latest", sim.Good)
				w.Succeed(w.Fleet.Restart(sim.Admin, api.FleetRequest{OnlyDrifted: true, Pull: true, Agents: []string{"ann"}}))
				rollBack(w)

				file := []string{sim.Service("ann", watched), sim.Service("bob", sim.Environment("new"))}
				for _, dry := range []bool{true, false} {
					op := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.DryRun = dry }, file...))
					sim.Expect(t, "the apply", sim.Outcomes(op), "ann skipped rejected, bob recreated config_drift")
					sim.ExpectText(t, sim.NotesOf(op, "ann"), "rolled back", "--retry")
				}
				w.WantRunning("bob", old)

				file[0] = sim.Service("ann", watched, sim.Environment("new"))
				sim.Expect(t, "its own edit", sim.Outcomes(w.Succeed(w.Apply(file[0]))), "ann recreated config_drift")
				w.Succeed(w.Act(api.KindRestart, "ann"))
				w.WantRunning("ann", old)
				w.Succeed(w.ApplyWith(retrying, file...))
				w.WantRunning("ann", bad)
			})
		})
	}
}

func TestAnApplySkipsWhatTheFileStillAsksForAfterARollback(t *testing.T) {
	for name, bad := range map[string][]string{"a tag": {sim.Tagged("2")}, "a variable": {sim.Tagged("1"), sim.Environment("bad")}} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				r := w.WithRegistry("")
				r.Publish("1", sim.Good)
				r.Publish("2", sim.Good)
				w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1"))))
				w.Succeed(w.Apply(sim.Service("ann", bad...)))
				w.Succeed(w.Act(api.KindRollback, "ann"))
				untouched := w.Untouched("ann")
				op := w.Ended(w.Apply(sim.Service("ann", bad...), sim.Service("bob", sim.Tagged("1"))))
				sim.Expect(t, "the apply", sim.Outcomes(op), "ann skipped rejected, bob created")
				sim.ExpectText(t, op.Error.Message, "rolled back", "--retry")
				sim.Expect(t, "an upgrade after it", sim.Outcomes(w.Succeed(w.Upgrade())), "")
				untouched()

				sim.Expect(t, "with --retry", sim.Outcomes(w.Succeed(w.ApplyWith(retrying, sim.Service("ann", bad...)))), "ann recreated config_drift")
			})
		})
	}
}

func TestATakeoverSaysWhatTheScheduleCovers(t *testing.T) {
	const label = `"labels": {"com.centurylinklabs.watchtower.enable": "true"}`
	sim.Run(t, func(t *testing.T, w *sim.World) {
		notes := func(op api.Operation, err error) string { return strings.Join(w.Succeed(op, err).Result.Notes, "\n") }
		w.Fake.Build(sim.Image, sim.Good)
		automatic := sim.XDrover(`"auto_upgrade": true`)
		sim.ExpectText(t, notes(w.Apply(sim.Service("bob", automatic))), "no --upgrade-schedule")
		w.WithRegistry("@daily")
		w.DockerRun("ann", label)
		sim.ExpectText(t, notes(w.TakeOver(sim.Service("ann", label), sim.Service("bob", automatic))), "will not upgrade ann by itself", "auto_upgrade")
		sim.Expect(t, "covered", w.Releases.Covered(), 1)

		w.Fake.Publish("containrrr/watchtower", sim.Good)
		sim.ExpectText(t, notes(w.TakeOver(sim.Service("ann"), sim.Service("bob"), sim.Service("updater", `"image": "containrrr/watchtower"`))), "none of these services", "updater would go on")
		sim.Expect(t, "covered", w.Releases.Covered(), 0)
	})
}
