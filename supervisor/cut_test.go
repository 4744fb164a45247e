package supervisor

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/tasks"
)

// cut is one way for drover to die: at the nth point, where a point lies before and after each engine call and commit.
type cut struct {
	n      int
	late   time.Duration // an engine call that was about to be made lands this much later all the same
	reboot bool          // the host goes down with it
	prune  bool          // the stopped containers are removed before the next boot
	// counts picks the points to count; nil counts all.
	counts func(point string) bool
}

// How late each call that changes something may land: during the next boot's first look, during its recovery, or long after.
// A stop that began long after would be a person's in every respect, and recovery assumes that a start lands
// before a later stop of that container ends.
var lateness = map[string][]time.Duration{
	"Create":    {5 * latency, 20 * latency, 20 * time.Second},
	"Rename":    {5 * latency, 20 * latency, 20 * time.Second},
	"Remove":    {5 * latency, 20 * latency, 20 * time.Second},
	"Stop":      {5 * latency, 20 * latency},
	"SetPolicy": {5 * latency},
	"Start":     {5 * latency},
}

// scenario sets a world up and returns the request to be cut, and what must hold once drover has recovered from that.
type scenario func(t *testing.T, w *world, c cut) (request, check)

type request func() (api.Operation, error)

// check is given the request's operation, if that was accepted.
type check func(op api.Operation, accepted bool)

// cutEverywhere plays a scenario once for each point in it, until one is played to its end uncut.
func cutEverywhere(t *testing.T, kind api.Kind, play scenario) {
	t.Parallel()
	for n := 0; !t.Failed(); n++ {
		at := playCut(t, kind, cut{n: n}, play)
		if at == "" {
			if n < 10 {
				t.Fatalf("the scenario has only %d points", n)
			}
			return
		}
		moment, call, _ := strings.Cut(at, " ")
		if moment == "before" {
			for _, late := range lateness[call] {
				playCut(t, kind, cut{n: n, late: late}, play)
			}
		} else if lateness[call] != nil {
			playCut(t, kind, cut{n: n, reboot: true}, play)
		}
	}
}

// inWorker begins the name of each call that drover makes to a checkpoint worker.
const inWorker = "worker: "

// lateInWorker is an interceptor's answer that has the worker make its call that much later, unless it is killed first.
type lateInWorker time.Duration

func (lateInWorker) Error() string { return "the worker is slow" }

func playCut(t *testing.T, kind api.Kind, c cut, play scenario) (at string) {
	inWorld(t, func(t *testing.T, w *world) {
		request, check := play(t, w, c)
		pass(time.Second)
		before := must(w.Operations.List(admin, api.OperationQuery{Kind: kind})).Items

		p := w.process
		var mu sync.Mutex
		points := 0
		reached := func(point string) bool {
			if c.counts != nil && !c.counts(point) {
				return false
			}
			mu.Lock()
			defer mu.Unlock()
			if points++; points-1 == c.n {
				at = point
				p.die()
			}
			return points-1 == c.n
		}
		w.intercept(func(call string, do func() error) error {
			if reached("before " + call) {
				if c.late > 0 && strings.HasPrefix(call, inWorker) {
					return lateInWorker(c.late)
				}
				if c.late > 0 {
					w.calls.Go(func() { time.Sleep(c.late); _ = do() }) // nobody is left to hear the answer
				}
				return errDead
			}
			defer reached("after " + call)
			return do()
		})
		w.interceptCommits(func(commit func() error) error {
			reached("before commit")
			defer reached("after commit")
			return commit()
		})
		if op, err := request(); err == nil {
			must(p.Operations.Wait(p.alive, admin, op.ID))
		}
		w.intercept(nil)
		w.interceptCommits(nil)
		mu.Lock()
		points = c.n + 1
		mu.Unlock()
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("cut %+v, %s", c, at)
			}
		})
		w.kill()
		if c.reboot {
			w.fake.Reboot()
		}
		if c.prune {
			w.fake.PruneContainers()
		}
		w.boot()

		var op api.Operation
		after := must(w.Operations.List(admin, api.OperationQuery{Kind: kind})).Items
		if len(after) > len(before) {
			op = w.ended(after[0], nil)
		}
		pass(2 * time.Minute)
		check(op, op.ID != "")
	})
	return at
}

var slowToStop = enginetest.Behaviour{Check: true, StopTakes: 2 * time.Second}

func TestCutAnywhereAGoodUpgradeCompletes(t *testing.T) {
	cutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *world, c cut) (request, check) {
		want := w.fake.Build(image, slowToStop)
		w.succeed(w.Fleet.Apply(admin, project(service("scout", `"restart": "always"`), service("writer", `"restart": "no"`))))
		next := w.fake.Build(image, good)
		return w.upgrade, func(op api.Operation, accepted bool) {
			if accepted {
				want = next
				if op.State != api.OpSucceeded || op.Result.Counts != (api.Counts{Total: 2, Processed: 2, Successes: 2, Recreated: 2}) {
					t.Errorf("the run is %s with %+v: %v", op.State, op.Result.Run, op.Error)
				}
			}
			w.wantRunning("scout", want)
			if !c.reboot || w.container("writer").Status == engine.Running { // its policy is to stay down after a reboot
				w.wantRunning("writer", want)
			}
		}
	})
}

func TestCutAnywhereABrokenUpgradeDisturbsOneAgentAndLeavesNoneDown(t *testing.T) {
	for name, bad := range map[string]enginetest.Behaviour{
		"exits":        {Exits: true, ExitCode: 1, ExitAfter: 200 * time.Millisecond},
		"never ready":  {Check: true, ReadyAfter: enginetest.Forever, StopTakes: 2 * time.Second},
		"cannot start": {CannotStart: true},
	} {
		t.Run(name, func(t *testing.T) {
			cutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *world, c cut) (request, check) {
				old := w.fake.Build(image, slowToStop)
				w.succeed(w.Fleet.Apply(admin, project(service("scout", `"restart": "always", "x-drover": {"ready_timeout": "200ms"}`), service("writer"))))
				b := w.container("writer")
				w.fake.Build(image, bad)
				return w.upgrade, func(op api.Operation, accepted bool) {
					w.wantRunning("scout", old)
					w.wantRunning("writer", old)
					if w.container("writer").ID != b.ID || w.agent("scout").Desired != api.StateRunning {
						t.Errorf("b is %+v and a is %+v", w.container("writer"), w.agent("scout"))
					}
					if accepted && (op.State != api.OpFailed || op.Result.Processed != 1 || op.Result.Agents[0].Outcome != api.RolledBack) {
						t.Errorf("the run is %s with %+v: %v", op.State, op.Result.Run, op.Error)
					}
				}
			})
		})
	}
}

func TestCutAnywhereAFailedApplyPutsTheOldSpecBack(t *testing.T) {
	cutEverywhere(t, api.KindApply, func(t *testing.T, w *world, c cut) (request, check) {
		w.deploy(service("scout"))
		old := w.container("scout").ImageID
		w.fake.Build("example/next", broken)
		return func() (api.Operation, error) {
				return w.Fleet.Apply(admin, project(service("scout", `"image": "example/next"`)))
			},
			func(api.Operation, bool) {
				w.wantRunning("scout", old)
				if a := w.agent("scout"); a.Image != image || a.Drift != nil {
					t.Errorf("a is %+v", a)
				}
			}
	})
}

func TestCutAnywhereAFirstApplyCreatesItsAgent(t *testing.T) {
	cutEverywhere(t, api.KindApply, func(t *testing.T, w *world, c cut) (request, check) {
		id := w.fake.Build(image, good)
		return func() (api.Operation, error) { return w.Fleet.Apply(admin, project(service("scout"))) }, func(op api.Operation, accepted bool) {
			if !accepted {
				return
			}
			w.wantRunning("scout", id)
			if op.State != api.OpSucceeded || op.Result.Agents[0].Outcome != api.Created {
				t.Errorf("the run is %s with %+v: %v", op.State, op.Result.Run, op.Error)
			}
		}
	})
}

func TestCutAnywhereARestartLeavesTheAgentRunning(t *testing.T) {
	cutEverywhere(t, api.KindRestart, func(t *testing.T, w *world, c cut) (request, check) {
		id := w.fake.Build(image, slowToStop)
		w.succeed(w.Fleet.Apply(admin, project(service("scout"))))
		return func() (api.Operation, error) { return w.act(api.KindRestart, "scout") }, func(op api.Operation, accepted bool) {
			w.wantRunning("scout", id)
			if accepted && op.State != api.OpSucceeded {
				t.Errorf("the restart is %s: %v", op.State, op.Error)
			}
		}
	})
}

func TestCutAnywhereATakeoverLeavesOneContainerRunning(t *testing.T) {
	for name, next := range map[string]enginetest.Behaviour{"good": good, "broken": broken} {
		t.Run(name, func(t *testing.T) {
			cutEverywhere(t, api.KindApply, func(t *testing.T, w *world, c cut) (request, check) {
				old := w.fake.Build(image, slowToStop)
				theirs := must(w.fake.Run(spec.Spec{Name: "db", Image: image, Restart: "always"}))
				id := w.fake.Build(image, next)
				req := project(service("db", `"restart": "always"`))
				req.Takeover = true
				return func() (api.Operation, error) { return w.Fleet.Apply(admin, req) }, func(op api.Operation, accepted bool) {
					if accepted && name == "good" {
						w.wantRunning("db", id)
						return
					}
					w.wantRunning("db", old)
					if db := w.container("db"); db.ID != theirs || db.Policy != "always" {
						t.Errorf("db is %+v", db)
					}
				}
			})
		})
	}
}

// worker gives every image a prompt command that takes a second, and counts the texts that it is given.
type worker struct {
	mu    sync.Mutex
	texts []string
	cut   atomic.Int32
}

func newWorker(w *world) *worker {
	k := &worker{}
	w.fake.Command("prompt", func(ctx context.Context, x enginetest.Exec) int {
		k.mu.Lock()
		k.texts = append(k.texts, string(x.Stdin))
		k.mu.Unlock()
		if tasks.Sleep(ctx, time.Second) != nil {
			k.cut.Add(1)
		}
		_, _ = fmt.Fprint(x.Stdout, "done") // the fake's streams do not fail
		return 0
	})
	return k
}

func (k *worker) count(part string) (n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, text := range k.texts {
		if strings.Contains(text, part) {
			n++
		}
	}
	return n
}

func TestCutAnywhereAMessageIsDeliveredOnce(t *testing.T) {
	cutEverywhere(t, api.KindMessage, func(t *testing.T, w *world, c cut) (request, check) {
		k := newWorker(w)
		w.deploy(service("scout", `"x-drover": {"prompt": ["prompt"]}`))
		return func() (api.Operation, error) { return w.Messages.Send(admin, "scout", "hello", true) }, func(op api.Operation, accepted bool) {
			if got := k.count("hello"); accepted != (got == 1) || got > 1 || accepted && op.State != api.OpSucceeded || w.agent("scout").Busy {
				t.Errorf("delivered %d times; the message is %s: %v; a is %+v", got, op.State, op.Error, w.agent("scout"))
			}
		}
	})
}

func TestCutAnywhereADrainStillWaitsForTheTask(t *testing.T) {
	cutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *world, c cut) (request, check) {
		w.deploy(service("scout", `"x-drover": {"api": true}`))
		old, next := w.container("scout"), w.fake.Build(image, good)
		task := must(w.Drain.Busy(w.self("scout"), api.BusyRequest{TTL: api.Duration(time.Minute)}))
		return w.upgrade, func(op api.Operation, accepted bool) {
			if !accepted {
				return
			}
			w.wantRunning("scout", next)
			if a := w.container("scout"); a.ID == old.ID || a.StartedAt.Before(task.ExpiresAt) && !c.reboot {
				t.Errorf("a started at %v, and its task ended at %v", a.StartedAt, task.ExpiresAt)
			}
		}
	})
}

func TestCutAnywhereARolloverDeliversItsHandoverOnce(t *testing.T) {
	for name, reset := range map[string]string{"restart": "", "reset command": `, "reset": ["/agent", "echo"]`} {
		t.Run(name, func(t *testing.T) {
			cutEverywhere(t, api.KindRollover, func(t *testing.T, w *world, c cut) (request, check) {
				k := newWorker(w)
				w.deploy(service("scout", `"x-drover": {"prompt": ["prompt"], "rollover": {"handover": "/HANDOVER.md"`+reset+`}}`))
				old := w.container("scout")
				roll := must(w.Rollovers.Open(w.self("scout"), "scout", ""))
				w.fake.WriteFile("scout", "/HANDOVER.md", "the story so far")
				return func() (api.Operation, error) { return w.Rollovers.Confirm(t.Context(), admin, roll.ID) }, func(api.Operation, bool) {
					if roll = must(w.Operations.Get(admin, roll.ID)); roll.State == api.OpPending {
						roll = w.ended(w.Rollovers.Confirm(t.Context(), admin, roll.ID))
					}
					now := w.container("scout")
					got := k.count("the story so far")
					if c.late > 0 && roll.State == api.OpFailed {
						// A dead drover's stop can end the fresh agent under its prompt. The roll says so, and keeps the text.
						expectText(t, w.collect("scout"), "the story so far")
						expect(t, "delivered at most once", got <= 1, true)
					} else if got != 1 || k.cut.Load() > 0 || roll.State != api.OpSucceeded {
						t.Errorf("delivered %d times, cut %d times; the roll is %s: %v", got, k.cut.Load(), roll.State, roll.Error)
					}
					if now.Status != engine.Running || now.StartedAt.Equal(old.StartedAt) != (reset != "") {
						t.Errorf("a was %+v and is %+v", old, now)
					}
				}
			})
		})
	}
}
