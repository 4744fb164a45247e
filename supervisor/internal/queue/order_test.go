package queue_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

// Waiting may change which request acts first, but the later request's wish always stands.

// expectOvertakenOrDone checks that an earlier request ended in one of the ways that a later one may leave it.
func expectOvertakenOrDone(t *testing.T, op api.Operation) {
	t.Helper()
	if op.Result.Run == nil && op.State == api.OpCancelled {
		sim.Expect(t, "the code of the overtaken request", op.Error.Code, api.Cancelled)
		return
	}
	if op.State != api.OpSucceeded {
		t.Errorf("the earlier %s ended %s: %v (%s)", op.Kind, op.State, op.Error, sim.Outcomes(op))
	}
}

// rival is a request of the agent ann, with what it asks for. An empty field asks for nothing.
type rival struct {
	name      string
	ask       func(w *sim.World, force bool) (api.Operation, error)
	run       bool // only one run is admitted at a time
	forceless bool
	state     string // running, stopped or gone
	mark      string
	image     string // previous or newest
}

func rivals() []rival {
	act := func(kind api.Kind) func(*sim.World, bool) (api.Operation, error) {
		return func(w *sim.World, force bool) (api.Operation, error) {
			return w.Agents.Act(sim.Admin, kind, "ann", api.ActRequest{Force: force})
		}
	}
	put := func(mark string) rival {
		return rival{name: "put " + mark, mark: mark, image: "newest", forceless: true, ask: func(w *sim.World, _ bool) (api.Operation, error) {
			return w.PutService("ann", sim.WithAPI, sim.Marked(mark))
		}}
	}
	apply := func(file string) func(*sim.World, bool) (api.Operation, error) {
		return func(w *sim.World, force bool) (api.Operation, error) {
			return w.ApplyWith(func(r *api.ApplyRequest) { r.Prune, r.Force = true, force }, file)
		}
	}
	return []rival{
		{name: "start", ask: act(api.KindStart), state: "running", forceless: true},
		{name: "stop", ask: act(api.KindStop), state: "stopped"},
		{name: "restart", ask: act(api.KindRestart), state: "running", image: "newest"},
		{name: "rollback", ask: act(api.KindRollback), mark: "previous", image: "previous"},
		put("other"),
		put("current"),
		{name: "rm", state: "gone", ask: func(w *sim.World, force bool) (api.Operation, error) {
			return w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Force: force})
		}},
		{name: "apply", run: true, mark: "applied", image: "newest", ask: apply(sim.Service("ann", sim.WithAPI, sim.Marked("applied")))},
		{name: "prune", run: true, state: "gone", ask: apply(sim.Service("bob"))},
		{name: "fleet restart", run: true, image: "newest", ask: func(w *sim.World, force bool) (api.Operation, error) {
			return w.RestartAll(api.RunOptions{Force: force})
		}},
		{name: "upgrade", run: true, image: "newest", ask: func(w *sim.World, force bool) (api.Operation, error) {
			return w.UpgradeWith(api.RunOptions{Force: force})
		}},
	}
}

func TestOfAnyTwoRequestsForABusyAgentTheLaterWishStands(t *testing.T) {
	t.Parallel()
	for _, earlier := range rivals()[1:] { // a start of a running agent never waits
		for _, later := range rivals() {
			for _, how := range []string{"plainly", "by force", "before a crash"} {
				// A second run is refused, and so is a second rollback, whose revision the first has rejected.
				if earlier.run && later.run || earlier.name == "rollback" && later.name == "rollback" || how == "by force" && later.forceless {
					continue
				}
				t.Run(fmt.Sprintf("%s, then %s %s", earlier.name, later.name, how), func(t *testing.T) {
					t.Parallel()
					sim.Run(t, func(t *testing.T, w *sim.World) { playRivals(t, w, earlier, later, how) })
				})
			}
		}
	}
}

func playRivals(t *testing.T, w *sim.World, earlier, later rival, how string) {
	images := map[string]string{} // names, by ID
	for _, mark := range []string{"previous", "current"} {
		w.Deploy(sim.Service("ann", sim.WithAPI, sim.Marked(mark)))
		images[w.Container("ann").ImageID] = mark
	}
	images[w.Fake.Build(sim.Image, sim.Good)] = "newest"
	busy := w.Self("ann")
	w.SayBusy("ann")
	first := sim.Must(earlier.ask(w, false))
	sim.Pass(5 * time.Second)
	second := sim.Must(later.ask(w, how == "by force"))
	sim.Pass(20 * time.Second)
	if how == "before a crash" {
		w.Crash()
		sim.Pass(5 * time.Second)
	}
	_, _ = w.Drain.Idle(busy, api.BusyRequest{}) // refused if force has removed the agent
	first, second = w.Ended(first, nil), w.Ended(second, nil)
	sim.Pass(time.Minute)

	expectOvertakenOrDone(t, first)
	row := sim.RowOf(first, "ann")
	firstCounts := first.State == api.OpSucceeded && row.Reason != "superseded" && row.Reason != api.SkipDeleted
	want := rival{state: "running", mark: "current"}
	if firstCounts {
		want.take(earlier)
	} else if earlier.name == "apply" && later.mark == "" && later.state != "gone" {
		t.Errorf("the apply's spec was dropped for a %s, which asks for no spec", later.name)
	}
	if want.state == "gone" && later.state != "gone" {
		if later.mark == "" || later.name == "rollback" { // it needs an agent, and there was none by its turn
			sim.Expect(t, "ann exists", w.IsAgent("ann"), false)
			if second.State == api.OpSucceeded && !later.run && second.FinishedAt.Before(*first.FinishedAt) && later.state == "running" {
				t.Errorf("the %s succeeded, and then the earlier %s removed ann", later.name, earlier.name)
			}
			return
		}
		want.state = "running" // made again
	}
	w.Succeed(second, nil)
	want.take(later)

	if want.state == "gone" {
		_, left := w.Fake.Container("ann")
		sim.Expect(t, "ann exists", w.IsAgent("ann"), false)
		sim.Expect(t, "its container exists", left, false)
		return
	}
	mark, imageName := w.StoredMark("ann"), images[w.Container("ann").ImageID]
	if later.name == "rollback" && firstCounts && mark == "current" && (earlier.mark != "" || earlier.image != "") {
		want.mark, want.image = "current", "current" // the earlier request acted first, and this is the revision before it
	}
	sim.Expect(t, "the desired state", string(w.Agent("ann").Desired), want.state)
	sim.Expect(t, "ann runs", w.Runs("ann"), want.state == "running")
	sim.Expect(t, "the stored spec", mark, want.mark)
	if w.Runs("ann") {
		sim.Expect(t, "the running spec", w.ContainerMark("ann"), want.mark)
	}
	if w.Runs("ann") && want.image != "" {
		sim.Expect(t, "the image", imageName, want.image)
	}
	if t.Failed() {
		t.Logf("the earlier request %s (%s), the later %s (%s)", first.State, sim.Outcomes(first), second.State, sim.Outcomes(second))
	}
}

func (r *rival) take(later rival) {
	if later.state != "" {
		r.state = later.state
	}
	if later.mark != "" {
		r.mark = later.mark
	}
	if later.image != "" {
		r.image = later.image
	}
}

func TestAWaitingRunNeverTakesAnAgentBackToAnOlderImage(t *testing.T) {
	t.Parallel()
	for _, waiting := range rivals() {
		if waiting.image != "newest" {
			continue
		}
		t.Run(waiting.name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.WithAPI, sim.Marked("current")), sim.Service("bob", sim.WithAPI))
				w.Fake.Build(sim.Image, sim.Good)
				w.SayBusy("ann")
				w.SayBusy("bob")
				op := sim.Must(waiting.ask(w, false))
				sim.Pass(5 * time.Second)
				newer := w.Fake.Build(sim.Image, sim.Good)
				w.Succeed(w.Agents.Act(sim.Admin, api.KindRestart, "ann", api.ActRequest{Force: true}))
				w.WantRunning("ann", newer)
				w.SayIdle("bob")
				expectOvertakenOrDone(t, w.Ended(op, nil))
				w.WantRunning("ann", newer)
			})
		})
	}
}

func TestARunThatHasNotReachedAnAgentLeavesALaterRequestStanding(t *testing.T) {
	t.Parallel()
	for _, run := range []string{"apply", "fleet restart", "upgrade"} {
		for _, later := range rivals() {
			if later.run {
				continue
			}
			t.Run(run+", then "+later.name, func(t *testing.T) {
				sim.Run(t, func(t *testing.T, w *sim.World) {
					// The run takes abe first, and abe is slow to stop.
					file := func(mark string) []string {
						return []string{sim.Service("abe", sim.Marked(mark), `"stop_grace_period": "1m"`), sim.Service("ann", sim.WithAPI, sim.Marked(mark))}
					}
					w.Deploy(file("previous")...)
					w.Deploy(file("current")...)
					slow := sim.Good
					slow.StopTakes = 50 * time.Second
					w.Fake.Behave("abe", slow)
					w.Fake.Build(sim.Image, sim.Good)
					var op api.Operation
					if run == "apply" {
						op = sim.Must(w.ApplyWith(func(r *api.ApplyRequest) { r.Parallel = 1 }, file("applied")...))
					} else {
						op = sim.Must(w.Fleet.Restart(sim.Admin, api.FleetRequest{OnlyDrifted: run == "upgrade", RunOptions: api.RunOptions{Parallel: 1}}))
					}
					sim.Pass(time.Second)
					newest := w.Fake.Build(sim.Image, sim.Good)
					second := w.Succeed(later.ask(w, false))
					left, _ := w.Fake.Container("ann")
					op = w.Succeed(op, nil)
					sim.Pass(time.Minute)

					sim.Expect(t, "ann exists", w.IsAgent("ann"), later.state != "gone")
					sim.Expect(t, "ann runs", w.Runs("ann"), later.state != "gone" && later.state != "stopped")
					switch {
					case later.state == "gone":
						sim.Expect(t, "the run's reason", sim.RowOf(op, "ann").Reason, api.SkipDeleted)
					case later.state == "stopped":
						sim.Expect(t, "the run's reason", sim.RowOf(op, "ann").Reason, api.SkipStopped)
					case later.name == "rollback":
						w.WantRunning("ann", left.ImageID)
						sim.Expect(t, "the spec after "+sim.Outcomes(second), w.StoredMark("ann"), w.ContainerMark(left.ID))
					case later.image == "newest":
						w.WantRunning("ann", newest)
					}
					if strings.HasPrefix(later.name, "put") {
						sim.Expect(t, "the running spec", w.ContainerMark("ann"), later.mark)
					} else if run == "apply" && later.mark == "" && later.state != "gone" {
						sim.Expect(t, "the stored spec", w.StoredMark("ann"), "applied")
					}
				})
			})
		}
	}
}

func TestARequestForTheRunningSpecWithdrawsAWaitingPut(t *testing.T) {
	for name, ask := range map[string]func(*sim.World) (api.Operation, error){
		"put": func(w *sim.World) (api.Operation, error) {
			return w.PutService("ann", sim.WithAPI, sim.Marked("right"))
		},
		"apply": func(w *sim.World) (api.Operation, error) {
			return w.Apply(sim.Service("ann", sim.WithAPI, sim.Marked("right")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.WithAPI, sim.Marked("right")))
				w.SayBusy("ann")
				wrong := sim.Must(w.PutService("ann", sim.WithAPI, sim.Marked("wrong")))
				sim.Pass(5 * time.Second)
				right := sim.Must(ask(w))
				sim.Pass(5 * time.Second)
				w.SayIdle("ann")
				expectOvertakenOrDone(t, w.Ended(wrong, nil))
				w.Succeed(right, nil)
				sim.Expect(t, "the stored spec", w.StoredMark("ann"), "right")
				sim.Expect(t, "the running spec", w.ContainerMark("ann"), "right")
			})
		})
	}
}

func TestAWaitingApplyDoesNotMakeARemovedAgentAgain(t *testing.T) {
	for name, crashes := range map[string]bool{"at once": false, "across a crash": true} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				file := func(mark string) []string {
					return []string{sim.Service("ann", sim.WithAPI, sim.Marked(mark)), sim.Service("bob", sim.Marked(mark), sim.DependsOn("ann", "service_started"))}
				}
				w.Deploy(file("old")...)
				w.SayBusy("ann")
				op := sim.Must(w.Apply(file("new")...))
				sim.Pass(5 * time.Second)
				w.Succeed(w.Agents.Delete(sim.Admin, "bob", api.DeleteRequest{}))
				if crashes {
					w.Crash()
				}
				w.SayIdle("ann")
				sim.Expect(t, "the run", sim.Outcomes(w.Succeed(op, nil)), "ann recreated config_drift, bob skipped deleted")
				sim.Expect(t, "bob exists", w.IsAgent("bob"), false)
				sim.Expect(t, "containers", len(w.Fake.Containers()), 1)
			})
		})
	}
}

func TestAWaitingRunLeavesANewAgentOfTheSameNameAlone(t *testing.T) {
	for name, file := range map[string][]string{
		"an apply": {sim.Service("ann", sim.WithAPI, sim.Marked("new")), sim.Service("bob", sim.Marked("new"), sim.DependsOn("ann", "service_started"))},
		"a prune":  {sim.Service("ann", sim.WithAPI, sim.Marked("new"))},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.WithAPI), sim.Service("bob"))
				w.SayBusy("ann")
				op := sim.Must(w.ApplyWith(sim.Pruning, file...))
				sim.Pass(5 * time.Second)
				w.Succeed(w.Agents.Delete(sim.Admin, "bob", api.DeleteRequest{}))
				w.Succeed(w.PutService("bob", sim.Marked("again")))
				undisturbed := w.Untouched("bob")
				w.SayIdle("ann")
				sim.Expect(t, "bob's part in the run", sim.RowOf(w.Succeed(op, nil), "bob").Outcome, api.Skipped)
				undisturbed()
				sim.Expect(t, "its spec", w.StoredMark("bob"), "again")
			})
		})
	}
}

func TestAPruneThatIsNotYetDueSparesAnAgentThatWasPutSince(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI), sim.Service("bob"))
		w.SayBusy("ann")
		op := sim.Must(w.ApplyWith(sim.Pruning, sim.Service("ann", sim.WithAPI, sim.Marked("new"))))
		sim.Pass(5 * time.Second)
		put := sim.Must(w.PutService("bob", sim.Marked("wanted")))
		sim.Pass(20 * time.Second)
		w.SayIdle("ann")
		w.Succeed(op, nil)
		w.Succeed(put, nil)
		sim.Expect(t, "its spec", w.StoredMark("bob"), "wanted")
		sim.Expect(t, "it runs", w.Runs("bob"), true)
	})
}

func TestAnApprovedRolloverDoesNotCarryOverToANewAgentOfTheSameName(t *testing.T) {
	for name, remove := range map[string]func(*sim.World) (api.Operation, error){
		"pruned": func(w *sim.World) (api.Operation, error) { return w.ApplyWith(sim.Pruning, sim.Service("bob")) },
		"removed": func(w *sim.World) (api.Operation, error) {
			return w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{})
		},
		"scaled to nothing": func(w *sim.World) (api.Operation, error) {
			return w.Apply(fmt.Sprintf(`"ann": {"image": %q, "scale": 0}`, sim.Image))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				ann := sim.Service("ann", sim.XDrover(`"rollover": {"approval": true, "handover": "`+sim.HandoverFile+`"}`))
				w.Deploy(ann)
				roll := w.OpenRoll("ann")
				sim.Must(w.Rollovers.Approve(sim.Operator, roll.ID))
				w.Succeed(remove(w))
				w.Succeed(w.Apply(ann))
				defer w.Untouched("ann")()
				w.Fake.WriteFile("ann", sim.HandoverFile, sim.HandoverText)

				sim.Expect(t, "the old roll", w.Current(roll).State, api.OpCancelled)
				for _, caller := range []api.Caller{w.Self("ann"), sim.Admin} {
					if sim.ErrOf(w.Rollovers.Confirm(context.Background(), caller, roll.ID)) == nil {
						t.Errorf("%s confirmed the roll of an agent that is gone", caller.Name)
					}
				}
				sim.Pass(time.Minute)
			})
		})
	}
}

func TestAMessageToAPrunedAgentNeverReachesANewOneOfTheSameName(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		worker := sim.RecordPrompts(w)
		ann := sim.Service("ann", sim.XDrover(`"prompt": ["prompt"]`, `"api": true`))
		w.Deploy(ann)
		w.SayBusy("ann")
		message := sim.Must(w.Tell("ann", "for the old one"))
		w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.Prune, r.Force = true, true }, sim.Service("bob")))
		w.Succeed(w.Apply(ann))
		sim.Expect(t, "it was delivered", w.Ended(message, nil).State == api.OpSucceeded, false)
		sim.Expect(t, "deliveries", worker.Count("for the old one"), 0)
	})
}

func TestARequestThatAForcedStopCutsShortIsCancelledAndNeverBlamesTheEngine(t *testing.T) {
	t.Parallel()
	for _, earlier := range rivals() {
		if !slices.Contains([]string{"start", "restart", "rollback", "put other"}, earlier.name) {
			continue
		}
		for calls := range 6 { // the stop arrives during each of the first engine calls in turn
			t.Run(fmt.Sprintf("%s after %d calls", earlier.name, calls), func(t *testing.T) {
				sim.Run(t, func(t *testing.T, w *sim.World) {
					w.Deploy(sim.Service("ann"))
					w.Deploy(sim.Service("ann"))
					sim.Pass(time.Second)
					op := sim.Must(earlier.ask(w, false))
					sim.Pass(time.Duration(calls)*sim.Latency + sim.Latency/2)
					w.Succeed(w.Agents.Act(sim.Admin, api.KindStop, "ann", api.ActRequest{Force: true}))
					expectOvertakenOrDone(t, w.Ended(op, nil))
					sim.Pass(time.Minute)
					sim.Expect(t, "ann runs", w.Runs("ann"), false)
				})
			})
		}
	}
}

func TestAHealThatWaitsForABusyAgentDoesNotUndoALaterRequest(t *testing.T) {
	t.Parallel()
	for _, later := range rivals() {
		if later.name == "start" {
			continue
		}
		t.Run(later.name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.WithAPI, sim.Marked("previous")))
				w.Deploy(sim.Service("ann", sim.WithAPI, sim.Marked("current")))
				busy := w.Self("ann")
				w.SayBusy("ann")
				w.Fake.SetHealth("ann", "unhealthy")
				sim.Pass(5 * time.Second)
				newest := w.Fake.Build(sim.Image, sim.Good)
				op := sim.Must(later.ask(w, true))
				sim.Pass(20 * time.Second)
				_, _ = w.Drain.Idle(busy, api.BusyRequest{}) // refused if force has removed the agent
				w.Succeed(op, nil)
				sim.Pass(15 * time.Minute)

				sim.Expect(t, "ann exists", w.IsAgent("ann"), later.state != "gone")
				sim.Expect(t, "ann runs", w.Runs("ann"), later.state != "gone" && later.state != "stopped")
				if later.mark != "" {
					sim.Expect(t, "the running spec", w.ContainerMark("ann"), later.mark)
				}
				if later.image == "newest" {
					w.WantRunning("ann", newest)
				}
			})
		})
	}
}

func TestAStopOfAnAgentThatIsBeingRemovedDoesNotStopItsSuccessor(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		w.SayBusy("ann")
		sim.Must(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
		sim.Pass(time.Second)
		sim.Must(w.Act(api.KindStop, "ann"))
		sim.Pass(time.Second)
		apply := sim.Must(w.Apply(sim.Service("ann", sim.WithAPI)))
		sim.Pass(time.Second)
		w.SayIdle("ann")
		w.Succeed(apply, nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs", w.Runs("ann"), true)
	})
}

func TestAStopThatMeetsTheEnginesShutdownHoldsAfterItsBoot(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI, `"restart": "always"`))
		w.SayBusy("ann")
		stop := sim.Must(w.Act(api.KindStop, "ann"))
		sim.Pass(time.Second)
		w.Fake.QueueCalls(true)
		w.Fake.Shutdown()
		sim.Pass(time.Second)
		w.Fake.Down()
		sim.Pass(time.Second)
		w.Fake.Up()
		w.Succeed(stop, nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs", w.Runs("ann"), false)
	})
}

func TestAnApplyBehindARemovalKeepsALaterStop(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		w.SayBusy("ann")
		sim.Must(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
		sim.Pass(time.Second)
		apply := sim.Must(w.Apply(sim.Service("ann", sim.WithAPI)))
		sim.Pass(time.Second)
		w.Succeed(w.Agents.Act(sim.Admin, api.KindStop, "ann", api.ActRequest{Force: true}))
		w.Succeed(apply, nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "state", w.Agent("ann").State, api.StateStopped)
	})
}
