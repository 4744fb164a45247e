package checkpoints_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/sim"
)

// refusesV2 is a release that exits on data that version 2 has written.
var refusesV2 = enginetest.Behaviour{Check: true, Starts: func(disk enginetest.Disk) int {
	if strings.Contains(disk.Read("/data/diary"), "v2 ") {
		return 1
	}
	return 0
}}

// beginOn runs ann on that first release. The old release is going to be tried on the new one's data.
func beginOn(w *sim.DataWorld, first enginetest.Behaviour, keys ...string) (old string) {
	old = w.Ship(first)
	w.Succeed(w.Apply(sim.Diarist("ann", keys...)))
	w.Fake.OnStart(w.CheckNeverTwice)
	w.Note("ann", "early work")
	return old
}

// shipV2 builds a release that marks the data as it starts.
func shipV2(w *sim.DataWorld, does enginetest.Behaviour) string {
	does.Starts = func(disk enginetest.Disk) int {
		for _, file := range []string{"/data/diary", "/state/diary"} {
			disk.Write(file, disk.Read(file)+"v2 migrated; ")
		}
		return 0
	}
	return w.Fake.Build(sim.Image, does)
}

func TestAHostFolderIsRewoundOnlyIfTheOldReleaseNeedsIt(t *testing.T) {
	for rewound, first := range map[bool]enginetest.Behaviour{false: sim.Good, true: refusesV2} {
		sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
			old := beginOn(w, first, sim.XDrover(), `"restart": "always"`)
			shipV2(w, sim.Broken)
			op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
			sim.Expect(t, "it was spared at first", sim.RowOf(op, "ann").Restored.Spared, true)
			sim.Pass(3 * time.Minute)
			w.WantRunning("ann", old)
			sim.Expect(t, "it is rewound", !strings.Contains(w.Diary("ann"), "v2"), rewound)
			sim.ExpectText(t, w.Diary("ann"), "early work")
			sim.ExpectText(t, fmt.Sprint(w.Agent("ann").Attention), map[bool]string{false: "was not rewound", true: ", undoing "}[rewound])
		})
	}
}

func TestTheCopyFromBeforeAReleaseWhoseWritesStayedOutlastsLaterUpgrades(t *testing.T) {
	upgrade := func(w *sim.DataWorld) string {
		shipV2(w, sim.Good)
		return w.Succeed(w.Upgrade()).Result.Agents[0].Checkpoint
	}
	for name, goBack := range map[string]func(*sim.DataWorld) (checkpoint string){
		"a failed gate": func(w *sim.DataWorld) string {
			shipV2(w, sim.Broken)
			return sim.RowOf(w.Ended(w.Upgrade()), "ann").Restored.Checkpoint
		},
		"a failed probation": func(w *sim.DataWorld) string {
			defer w.Fake.Crash("ann", 1)
			return upgrade(w)
		},
		"a person's rollback": func(w *sim.DataWorld) string {
			id := upgrade(w)
			w.Succeed(w.Agents.Act(sim.Admin, api.KindRollback, "ann", api.ActRequest{}))
			return id
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
				old := beginOn(w, sim.Good, sim.XDrover(`"probation": "10m"`))
				id := goBack(w)
				sim.Pass(5 * time.Minute)
				w.WantRunning("ann", old)
				upgrade(w)
				upgrade(w)
				sim.Pass(time.Minute)
				sim.ExpectText(t, w.DiaryIn("ann", id), "early work")
				sim.Expect(t, "it has the failed release's writes", strings.Contains(w.DiaryIn("ann", id), "v2"), false)

				w.Kill()
				sim.Pass(31 * 24 * time.Hour)
				w.Boot()
				upgrade(w)
				sim.Pass(time.Minute)
				sim.Expect(t, "it is there after 30 days", slices.ContainsFunc(w.Saved("ann"), func(m tree.Manifest) bool { return m.ID == id }), false)
			})
		})
	}
}

func TestASecondTryIsOwedThroughACrashAndAFullDisk(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := beginOn(w, refusesV2, sim.XDrover(), `"restart": "always"`)
		shipV2(w, sim.Broken)
		w.Before(sim.CallSave, func() { w.Failing(sim.CallFirstPass, syscall.ENOSPC) })
		w.Ended(w.Upgrade())
		sim.Pass(5 * time.Minute)
		sim.ExpectText(t, fmt.Sprint(sim.Must(w.Roster().Find("ann")).Attention), "ann is DOWN", "keeps trying until it can")
		w.Intercept(nil)
		w.Crash()
		w.WantStaysUp("ann", old)
	})
}

func TestAReleaseOnProbationIsNotBlamedForTheDataOfALaterOne(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		beginOn(w, refusesV2, sim.XDrover(), `"restart": "always"`)
		good := w.Ship(refusesV2)
		w.Succeed(w.Upgrade())
		w.Note("ann", "later work")
		shipV2(w, sim.Broken)
		w.Ended(w.Upgrade())
		sim.Pass(3 * time.Minute)
		w.WantRunning("ann", good)
		sim.ExpectText(t, w.Diary("ann"), "later work")
	})
}

func TestAGroupsSecondTryIsMadeOnceAndToldByOneMember(t *testing.T) {
	checkpoints.LargeFrom(t, 100_000)
	sim.Run(t, func(t *testing.T, w *sim.World) {
		const mounts = `"restart": "always", "volumes": [{"type": "bind", "source": "/srv/data", "target": "/data", "bind": {"create_host_path": true}},
			{"type": "bind", "source": "/srv/cache", "target": "/cache", "bind": {"create_host_path": true}}]`
		w.KeepData()
		for range 2 { // the second is on probation
			w.Fake.Build(sim.Image, refusesV2)
			w.Fake.Build(sim.DBImage, refusesV2)
			w.Succeed(w.Apply(sim.Service("ann", mounts, sim.OnDBImage), sim.Service("bob", mounts), sim.Service("cy", mounts, sim.OnDBImage)))
		}
		w.Fake.Disk("ann").Write("/cache/huge", strings.Repeat("x", 200_000))
		w.Fake.Build(sim.Image, writes(sim.Broken, "v2 migrated", "/data/diary"))
		since := w.Audit.Head()
		sim.ExpectText(t, sim.RowOf(w.Ended(w.Upgrade()), "bob").Account.String(), "a large mount was not saved")
		sim.Pass(5 * time.Minute)
		var told []string
		for _, e := range w.Entries(api.AuditQuery{After: since, Action: api.ActionAttention}) {
			// A crash loop from before the rewind is not told after it.
			if e.Outcome == api.Raised && e.Details.Reason == "" && (e.Details.Code == api.AttentionRolledBack || told != nil) {
				told = append(told, e.Agent)
			}
		}
		sim.Expect(t, "who tells", fmt.Sprint(told), "[bob]")
		sim.Expect(t, "the restores", len(w.Entries(api.AuditQuery{After: since, Action: string(api.KindRestore)})), 1)
		for _, e := range w.Roster().All() { // which of the others is seen to fail in the gate is a race
			sim.Expect(t, e.Spec.Name+" is said to be down", strings.Contains(fmt.Sprint(e.Attention), "DOWN"), false)
		}
	})
}

func TestAFailedProbationKeepsTheDataIfTheOldReleaseWorksOnIt(t *testing.T) {
	for rewound, first := range map[bool]enginetest.Behaviour{false: sim.Good, true: refusesV2} {
		sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
			old := beginOn(w, first, sim.XDrover(`"checkpoint": true`, `"probation": "10m"`))
			shipV2(w, sim.Good)
			w.Succeed(w.Upgrade())
			w.Note("ann", "86 rows")
			w.Fake.Crash("ann", 1)
			w.WantStaysUp("ann", old)
			sim.Expect(t, "the rows are gone", !strings.Contains(w.Diary("ann"), "86 rows"), rewound)
			sim.ExpectText(t, w.Agent("ann").Attention.Message, map[bool]string{false: "drover checkpoint restore ann", true: ", undoing "}[rewound])
			sim.Expect(t, "a checkpoint has them", slices.ContainsFunc(w.Saved("ann"), func(m tree.Manifest) bool { return strings.Contains(w.DiaryIn("ann", m.ID), "86 rows") }), true)
		})
	}
}

func TestAProbationsRollbackWaitsForRoom(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := beginOn(w, sim.Good, sim.XDrover(`"checkpoint": true`, `"probation": "10m"`))
		shipV2(w, sim.Good)
		w.Succeed(w.Upgrade())
		w.Failing(sim.CallFirstPass, syscall.ENOSPC)
		w.Fake.Crash("ann", 1)
		sim.Pass(3 * time.Minute)
		sim.ExpectText(t, w.Agent("ann").Attention.Message, "keeps trying")
		w.Intercept(nil)
		sim.Pass(10 * time.Minute)
		w.WantRunning("ann", old)
	})
}

func TestAProbationGoesBackToTheImageBeforeWithTodaysKey(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		settings := sim.XDrover(`"checkpoint": true`, `"probation": "10m"`)
		old := beginOn(w, sim.Good, settings, sim.Environment("revoked"))
		shipV2(w, sim.Good)
		w.Succeed(w.Upgrade())
		w.Succeed(w.Apply(sim.Diarist("ann", settings, sim.Environment("rotated"))))
		w.Fake.Crash("ann", 1)
		w.WantStaysUp("ann", old)
		sim.Expect(t, "its key", *w.Fake.Blueprint("ann").Spec.Environment["MODEL"], "rotated")
	})
}

func TestACrashAfterAChangeOfVariablesRewindsNothingAndAsksForAPerson(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		settings := sim.XDrover(`"checkpoint": true`, `"probation": "10m"`)
		image := beginOn(w, sim.Good, settings, sim.Environment("revoked"))
		w.Succeed(w.Apply(sim.Diarist("ann", settings, sim.Environment("rotated"))))
		w.Note("ann", "137 commits")
		w.Fake.Crash("ann", 1)
		w.WantStaysUp("ann", image)
		sim.ExpectText(t, w.Diary("ann")+*w.Fake.Blueprint("ann").Spec.Environment["MODEL"], "137 commits", "rotated")
		sim.ExpectText(t, w.Agent("ann").Attention.Message, "never brings back by itself")
	})
}

func TestWorkThatDroverDidNotWatchIsNeverRewoundByItself(t *testing.T) {
	for stays, first := range map[bool]enginetest.Behaviour{false: sim.Good, true: refusesV2} {
		sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
			old := beginOn(w, first, slowGate, `"restart": "always"`)
			next := shipV2(w, sim.Good)
			op, onTrial := killInGate(w)
			sim.Pass(24 * time.Hour)
			w.Note("ann", "a day's work")
			w.Fake.Behave(onTrial.ID, sim.Broken)
			w.Fake.Crash(onTrial.ID, 1)
			w.Boot()
			sim.ExpectFailure(t, api.GateFailed, w.Ended(op, nil))
			sim.Pass(20 * time.Minute)
			sim.ExpectText(t, w.Diary("ann"), "a day's work")
			sim.Expect(t, "its image", w.Container("ann").ImageID, map[bool]string{false: old, true: next}[stays])
			w.Succeed(w.Act(api.KindStop, "ann"))
		})
	}
}

func TestAPruneAndAKillInAGateWithNoCheckpointPassNoRelease(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		old := w.Container("ann").ImageID
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		op := w.DieAfter("Start", 1, w.Upgrade)
		w.Fake.PruneContainers()
		w.Boot()
		sim.ExpectFailure(t, api.GateFailed, w.Ended(op, nil))
		w.WantStaysUp("ann", old)
		w.WantRunning("bob", old)
	})
}

func TestAProjectsRollbackWithDataIsRefusedIfItsLastChangeSavedNone(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		beginOn(w, sim.Good, sim.XDrover())
		shipV2(w, sim.Good)
		w.Succeed(w.Upgrade())
		w.Succeed(w.Apply(sim.Diarist("ann", sim.XDrover(), sim.Environment("rotated"))))
		undisturbed := w.Untouched("ann")
		_, err := w.Agents.ActOnSeveral(sim.Admin, api.KindRollback, api.SeveralRequest{Project: sim.Must(w.Roster().Find("ann")).Spec.Project, ActRequest: api.ActRequest{Data: true}})
		sim.ExpectText(t, sim.ExpectRefusal(t, api.Invalid, err), "saved no data")
		undisturbed()
	})
}

func TestAnUpgradeThatWasRewoundAndBegunAgainSaysSo(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		beginOn(w, sim.Good, slowGate)
		next := shipV2(w, sim.Good)
		op, onTrial := killInGate(w)
		w.Fake.Remove(onTrial.ID)
		w.Boot()
		op = w.Succeed(op, nil)
		w.WantRunning("ann", next)
		sim.Expect(t, "its data was rewound", sim.RowOf(op, "ann").Restored != nil, true)
		sim.ExpectText(t, sim.NotesOf(op, "ann"), "went back and tried again")
	})
}
