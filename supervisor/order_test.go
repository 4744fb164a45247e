package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

// Waiting may change which request acts first, but the later request's wish always stands.

// marked is a key that tells one spec from another. The mark is in a variable's name, because the API shows no values.
func marked(mark string) string { return fmt.Sprintf(`"environment": {"MARK_%s": "1"}`, mark) }

func markAmong(variables ...string) string {
	for _, variable := range variables {
		if mark, found := strings.CutPrefix(variable, "MARK_"); found {
			return mark
		}
	}
	return ""
}

// storedMark is the mark of the spec that drover keeps for an agent.
func (w *world) storedMark(name string) string {
	w.t.Helper()
	return markAmong(w.agent(name).Spec.Environment...)
}

// containerMark is the mark of the spec that a container was made from.
func (w *world) containerMark(container string) string {
	for variable := range w.fake.Blueprint(container).Spec.Environment {
		if mark := markAmong(variable); mark != "" {
			return mark
		}
	}
	return ""
}

// putService is a PUT of what service would put into a file.
func (w *world) putService(name string, keys ...string) (api.Operation, error) {
	return w.Agents.Put(admin, name, []byte(strings.TrimPrefix(service(name, keys...), fmt.Sprintf("%q: ", name))))
}

func (w *world) isAgent(name string) bool { return errOf(w.Agents.Get(name)) == nil }

// rowOf returns the zero row if the run has not counted that agent.
func rowOf(op api.Operation, name string) api.Row {
	if op.Result.Run != nil {
		for _, row := range op.Result.Agents {
			if row.Agent == name {
				return row
			}
		}
	}
	return api.Row{}
}

// expectOvertakenOrDone checks that an earlier request ended in one of the ways that a later one may leave it.
func expectOvertakenOrDone(t *testing.T, op api.Operation) {
	t.Helper()
	if op.Result.Run == nil && op.State == api.OpCancelled {
		expect(t, "the code of the overtaken request", op.Error.Code, api.Cancelled)
		return
	}
	if op.State != api.OpSucceeded {
		t.Errorf("the earlier %s ended %s: %v (%s)", op.Kind, op.State, op.Error, outcomes(op))
	}
}

// rival is a request of the agent ann, with what it asks for. An empty field asks for nothing.
type rival struct {
	name      string
	ask       func(w *world, force bool) (api.Operation, error)
	run       bool // only one run is admitted at a time
	forceless bool
	state     string // running, stopped or gone
	mark      string
	image     string // previous or newest
}

func rivals() []rival {
	act := func(kind api.Kind) func(*world, bool) (api.Operation, error) {
		return func(w *world, force bool) (api.Operation, error) {
			return w.Agents.Act(admin, kind, "ann", api.ActRequest{Force: force})
		}
	}
	put := func(mark string) rival {
		return rival{name: "put " + mark, mark: mark, image: "newest", forceless: true, ask: func(w *world, _ bool) (api.Operation, error) {
			return w.putService("ann", withAPI, marked(mark))
		}}
	}
	apply := func(file string) func(*world, bool) (api.Operation, error) {
		return func(w *world, force bool) (api.Operation, error) {
			return w.applyWith(func(r *api.ApplyRequest) { r.Prune, r.Force = true, force }, file)
		}
	}
	return []rival{
		{name: "start", ask: act(api.KindStart), state: "running", forceless: true},
		{name: "stop", ask: act(api.KindStop), state: "stopped"},
		{name: "restart", ask: act(api.KindRestart), state: "running", image: "newest"},
		{name: "rollback", ask: act(api.KindRollback), mark: "previous", image: "previous"},
		put("other"),
		put("current"),
		{name: "rm", state: "gone", ask: func(w *world, force bool) (api.Operation, error) {
			return w.Agents.Delete(admin, "ann", api.DeleteRequest{Force: force})
		}},
		{name: "apply", run: true, mark: "applied", image: "newest", ask: apply(service("ann", withAPI, marked("applied")))},
		{name: "prune", run: true, state: "gone", ask: apply(service("bob"))},
		{name: "fleet restart", run: true, image: "newest", ask: func(w *world, force bool) (api.Operation, error) {
			return w.restartAll(api.RunOptions{Force: force})
		}},
		{name: "upgrade", run: true, image: "newest", ask: func(w *world, force bool) (api.Operation, error) {
			return w.upgradeWith(api.RunOptions{Force: force})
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
					inWorld(t, func(t *testing.T, w *world) { playRivals(t, w, earlier, later, how) })
				})
			}
		}
	}
}

func playRivals(t *testing.T, w *world, earlier, later rival, how string) {
	images := map[string]string{} // names, by ID
	for _, mark := range []string{"previous", "current"} {
		w.deploy(service("ann", withAPI, marked(mark)))
		images[w.container("ann").ImageID] = mark
	}
	images[w.fake.Build(image, good)] = "newest"
	busy := w.self("ann")
	w.sayBusy("ann")
	first := must(earlier.ask(w, false))
	pass(5 * time.Second)
	second := must(later.ask(w, how == "by force"))
	pass(20 * time.Second)
	if how == "before a crash" {
		w.crash()
		pass(5 * time.Second)
	}
	_, _ = w.Drain.Idle(busy, api.BusyRequest{}) // refused if force has removed the agent
	first, second = w.ended(first, nil), w.ended(second, nil)
	pass(time.Minute)

	expectOvertakenOrDone(t, first)
	row := rowOf(first, "ann")
	firstCounts := first.State == api.OpSucceeded && row.Reason != "superseded" && row.Reason != api.SkipDeleted
	want := rival{state: "running", mark: "current"}
	if firstCounts {
		want.take(earlier)
	} else if earlier.name == "apply" && later.mark == "" && later.state != "gone" {
		t.Errorf("the apply's spec was dropped for a %s, which asks for no spec", later.name)
	}
	if want.state == "gone" && later.state != "gone" {
		if later.mark == "" || later.name == "rollback" { // it needs an agent, and there was none by its turn
			expect(t, "ann exists", w.isAgent("ann"), false)
			if second.State == api.OpSucceeded && !later.run && second.FinishedAt.Before(*first.FinishedAt) && later.state == "running" {
				t.Errorf("the %s succeeded, and then the earlier %s removed ann", later.name, earlier.name)
			}
			return
		}
		want.state = "running" // made again
	}
	w.succeed(second, nil)
	want.take(later)

	if want.state == "gone" {
		_, left := w.fake.Container("ann")
		expect(t, "ann exists", w.isAgent("ann"), false)
		expect(t, "its container exists", left, false)
		return
	}
	mark, imageName := w.storedMark("ann"), images[w.container("ann").ImageID]
	if later.name == "rollback" && firstCounts && mark == "current" && (earlier.mark != "" || earlier.image != "") {
		want.mark, want.image = "current", "current" // the earlier request acted first, and this is the revision before it
	}
	expect(t, "the desired state", string(w.agent("ann").Desired), want.state)
	expect(t, "ann runs", w.runs("ann"), want.state == "running")
	expect(t, "the stored spec", mark, want.mark)
	if w.runs("ann") {
		expect(t, "the running spec", w.containerMark("ann"), want.mark)
	}
	if w.runs("ann") && want.image != "" {
		expect(t, "the image", imageName, want.image)
	}
	if t.Failed() {
		t.Logf("the earlier request %s (%s), the later %s (%s)", first.State, outcomes(first), second.State, outcomes(second))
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
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", withAPI, marked("current")), service("bob", withAPI))
				w.fake.Build(image, good)
				w.sayBusy("ann")
				w.sayBusy("bob")
				op := must(waiting.ask(w, false))
				pass(5 * time.Second)
				newer := w.fake.Build(image, good)
				w.succeed(w.Agents.Act(admin, api.KindRestart, "ann", api.ActRequest{Force: true}))
				w.wantRunning("ann", newer)
				w.sayIdle("bob")
				expectOvertakenOrDone(t, w.ended(op, nil))
				w.wantRunning("ann", newer)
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
				inWorld(t, func(t *testing.T, w *world) {
					// The run takes abe first, and abe is slow to stop.
					file := func(mark string) []string {
						return []string{service("abe", marked(mark), `"stop_grace_period": "1m"`), service("ann", withAPI, marked(mark))}
					}
					w.deploy(file("previous")...)
					w.deploy(file("current")...)
					slow := good
					slow.StopTakes = 50 * time.Second
					w.fake.Behave("abe", slow)
					w.fake.Build(image, good)
					var op api.Operation
					if run == "apply" {
						op = must(w.applyWith(func(r *api.ApplyRequest) { r.Parallel = 1 }, file("applied")...))
					} else {
						op = must(w.Fleet.Restart(admin, api.FleetRequest{OnlyDrifted: run == "upgrade", RunOptions: api.RunOptions{Parallel: 1}}))
					}
					pass(time.Second)
					newest := w.fake.Build(image, good)
					second := w.succeed(later.ask(w, false))
					left, _ := w.fake.Container("ann")
					op = w.succeed(op, nil)
					pass(time.Minute)

					expect(t, "ann exists", w.isAgent("ann"), later.state != "gone")
					expect(t, "ann runs", w.runs("ann"), later.state != "gone" && later.state != "stopped")
					switch {
					case later.state == "gone":
						expect(t, "the run's reason", rowOf(op, "ann").Reason, api.SkipDeleted)
					case later.state == "stopped":
						expect(t, "the run's reason", rowOf(op, "ann").Reason, api.SkipStopped)
					case later.name == "rollback":
						w.wantRunning("ann", left.ImageID)
						expect(t, "the spec after "+outcomes(second), w.storedMark("ann"), w.containerMark(left.ID))
					case later.image == "newest":
						w.wantRunning("ann", newest)
					}
					if strings.HasPrefix(later.name, "put") {
						expect(t, "the running spec", w.containerMark("ann"), later.mark)
					} else if run == "apply" && later.mark == "" && later.state != "gone" {
						expect(t, "the stored spec", w.storedMark("ann"), "applied")
					}
				})
			})
		}
	}
}

func TestARequestForTheRunningSpecWithdrawsAWaitingPut(t *testing.T) {
	for name, ask := range map[string]func(*world) (api.Operation, error){
		"put":   func(w *world) (api.Operation, error) { return w.putService("ann", withAPI, marked("right")) },
		"apply": func(w *world) (api.Operation, error) { return w.apply(service("ann", withAPI, marked("right"))) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", withAPI, marked("right")))
				w.sayBusy("ann")
				wrong := must(w.putService("ann", withAPI, marked("wrong")))
				pass(5 * time.Second)
				right := must(ask(w))
				pass(5 * time.Second)
				w.sayIdle("ann")
				expectOvertakenOrDone(t, w.ended(wrong, nil))
				w.succeed(right, nil)
				expect(t, "the stored spec", w.storedMark("ann"), "right")
				expect(t, "the running spec", w.containerMark("ann"), "right")
			})
		})
	}
}

func TestAWaitingApplyDoesNotMakeARemovedAgentAgain(t *testing.T) {
	for name, crashes := range map[string]bool{"at once": false, "across a crash": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				file := func(mark string) []string {
					return []string{service("ann", withAPI, marked(mark)), service("bob", marked(mark), dependsOn("ann", "service_started"))}
				}
				w.deploy(file("old")...)
				w.sayBusy("ann")
				op := must(w.apply(file("new")...))
				pass(5 * time.Second)
				w.succeed(w.Agents.Delete(admin, "bob", api.DeleteRequest{}))
				if crashes {
					w.crash()
				}
				w.sayIdle("ann")
				expect(t, "the run", outcomes(w.succeed(op, nil)), "ann recreated config_drift, bob skipped deleted")
				expect(t, "bob exists", w.isAgent("bob"), false)
				expect(t, "containers", len(w.fake.Containers()), 1)
			})
		})
	}
}

func TestAWaitingRunLeavesANewAgentOfTheSameNameAlone(t *testing.T) {
	for name, file := range map[string][]string{
		"an apply": {service("ann", withAPI, marked("new")), service("bob", marked("new"), dependsOn("ann", "service_started"))},
		"a prune":  {service("ann", withAPI, marked("new"))},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", withAPI), service("bob"))
				w.sayBusy("ann")
				op := must(w.applyWith(pruning, file...))
				pass(5 * time.Second)
				w.succeed(w.Agents.Delete(admin, "bob", api.DeleteRequest{}))
				w.succeed(w.putService("bob", marked("again")))
				undisturbed := w.untouched("bob")
				w.sayIdle("ann")
				expect(t, "bob's part in the run", rowOf(w.succeed(op, nil), "bob").Outcome, api.Skipped)
				undisturbed()
				expect(t, "its spec", w.storedMark("bob"), "again")
			})
		})
	}
}

func TestAPruneThatIsNotYetDueSparesAnAgentThatWasPutSince(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI), service("bob"))
		w.sayBusy("ann")
		op := must(w.applyWith(pruning, service("ann", withAPI, marked("new"))))
		pass(5 * time.Second)
		put := must(w.putService("bob", marked("wanted")))
		pass(20 * time.Second)
		w.sayIdle("ann")
		w.succeed(op, nil)
		w.succeed(put, nil)
		expect(t, "its spec", w.storedMark("bob"), "wanted")
		expect(t, "it runs", w.runs("bob"), true)
	})
}

func TestAnApprovedRolloverDoesNotCarryOverToANewAgentOfTheSameName(t *testing.T) {
	for name, remove := range map[string]func(*world) (api.Operation, error){
		"pruned":  func(w *world) (api.Operation, error) { return w.applyWith(pruning, service("bob")) },
		"removed": func(w *world) (api.Operation, error) { return w.Agents.Delete(admin, "ann", api.DeleteRequest{}) },
		"scaled to nothing": func(w *world) (api.Operation, error) {
			return w.apply(fmt.Sprintf(`"ann": {"image": %q, "scale": 0}`, image))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				ann := service("ann", xDrover(`"rollover": {"approval": true, "handover": "`+handoverFile+`"}`))
				w.deploy(ann)
				roll := w.openRoll("ann")
				must(w.Rollovers.Approve(operator, roll.ID))
				w.succeed(remove(w))
				w.succeed(w.apply(ann))
				defer w.untouched("ann")()
				w.fake.WriteFile("ann", handoverFile, handoverText)

				expect(t, "the old roll", w.current(roll).State, api.OpCancelled)
				for _, caller := range []api.Caller{w.self("ann"), admin} {
					if errOf(w.Rollovers.Confirm(context.Background(), caller, roll.ID)) == nil {
						t.Errorf("%s confirmed the roll of an agent that is gone", caller.Name)
					}
				}
				pass(time.Minute)
			})
		})
	}
}

func TestAMessageToAPrunedAgentNeverReachesANewOneOfTheSameName(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := newWorker(w)
		ann := service("ann", xDrover(`"prompt": ["prompt"]`, `"api": true`))
		w.deploy(ann)
		w.sayBusy("ann")
		message := must(w.tell("ann", "for the old one"))
		w.succeed(w.applyWith(func(r *api.ApplyRequest) { r.Prune, r.Force = true, true }, service("bob")))
		w.succeed(w.apply(ann))
		expect(t, "it was delivered", w.ended(message, nil).State == api.OpSucceeded, false)
		expect(t, "deliveries", worker.count("for the old one"), 0)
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
				inWorld(t, func(t *testing.T, w *world) {
					w.deploy(service("ann"))
					w.deploy(service("ann"))
					pass(time.Second)
					op := must(earlier.ask(w, false))
					pass(time.Duration(calls)*latency + latency/2)
					w.succeed(w.Agents.Act(admin, api.KindStop, "ann", api.ActRequest{Force: true}))
					expectOvertakenOrDone(t, w.ended(op, nil))
					pass(time.Minute)
					expect(t, "ann runs", w.runs("ann"), false)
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
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", withAPI, marked("previous")))
				w.deploy(service("ann", withAPI, marked("current")))
				busy := w.self("ann")
				w.sayBusy("ann")
				w.fake.SetHealth("ann", "unhealthy")
				pass(5 * time.Second)
				newest := w.fake.Build(image, good)
				op := must(later.ask(w, true))
				pass(20 * time.Second)
				_, _ = w.Drain.Idle(busy, api.BusyRequest{}) // refused if force has removed the agent
				w.succeed(op, nil)
				pass(15 * time.Minute)

				expect(t, "ann exists", w.isAgent("ann"), later.state != "gone")
				expect(t, "ann runs", w.runs("ann"), later.state != "gone" && later.state != "stopped")
				if later.mark != "" {
					expect(t, "the running spec", w.containerMark("ann"), later.mark)
				}
				if later.image == "newest" {
					w.wantRunning("ann", newest)
				}
			})
		})
	}
}

func TestAStopOfAnAgentThatIsBeingRemovedDoesNotStopItsSuccessor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.sayBusy("ann")
		must(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
		pass(time.Second)
		must(w.act(api.KindStop, "ann"))
		pass(time.Second)
		apply := must(w.apply(service("ann", withAPI)))
		pass(time.Second)
		w.sayIdle("ann")
		w.succeed(apply, nil)
		pass(time.Minute)
		expect(t, "it runs", w.runs("ann"), true)
	})
}

func TestAStopThatMeetsTheEnginesShutdownHoldsAfterItsBoot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI, `"restart": "always"`))
		w.sayBusy("ann")
		stop := must(w.act(api.KindStop, "ann"))
		pass(time.Second)
		w.fake.QueueCalls(true)
		w.fake.Shutdown()
		pass(time.Second)
		w.fake.Down()
		pass(time.Second)
		w.fake.Up()
		w.succeed(stop, nil)
		pass(time.Minute)
		expect(t, "it runs", w.runs("ann"), false)
	})
}

func TestAnApplyBehindARemovalKeepsALaterStop(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.sayBusy("ann")
		must(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
		pass(time.Second)
		apply := must(w.apply(service("ann", withAPI)))
		pass(time.Second)
		w.succeed(w.Agents.Act(admin, api.KindStop, "ann", api.ActRequest{Force: true}))
		w.succeed(apply, nil)
		pass(time.Minute)
		expect(t, "state", w.agent("ann").State, api.StateStopped)
	})
}
