package supervisor

import (
	"context"
	"fmt"
	"strings"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/supervisor/internal/roster"
)

// What a user does and sees, for tests to be written in.

const image = "example/agent"

var (
	good   = enginetest.Behaviour{Check: true}
	broken = enginetest.Behaviour{Check: true, Exits: true, ExitCode: 1, Output: "no such model"}
)

// service is one service of the project "lab", whose agent has the same name. keys are more JSON members.
func service(name string, keys ...string) string {
	if !strings.Contains(strings.Join(keys, ""), `"image"`) {
		keys = append(keys, fmt.Sprintf(`"image": %q`, image))
	}
	return fmt.Sprintf(`%q: {"container_name": %[1]q, %s}`, name, strings.Join(keys, ", "))
}

func project(services ...string) api.ApplyRequest {
	return api.ApplyRequest{Project: []byte(`{"name": "lab", "services": {` + strings.Join(services, ", ") + `}}`)}
}

// deploy builds a good image and applies those services, which must succeed.
func (w *world) deploy(services ...string) {
	w.t.Helper()
	w.fake.Build(image, good)
	w.succeed(w.Fleet.Apply(admin, project(services...)))
}

// ended returns an operation that was accepted, once it has ended.
func (w *world) ended(op api.Operation, err error) api.Operation {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("refused: %v", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Hour)
	defer cancel()
	if op, err = w.Operations.Wait(ctx, admin, op.ID); err != nil || !op.State.Final() {
		w.t.Fatalf("%s %s is stuck: %s (%s) %v", op.Kind, op.ID, op.State, op.Progress, err)
	}
	return op
}

func (w *world) succeed(op api.Operation, err error) api.Operation {
	w.t.Helper()
	if op = w.ended(op, err); op.State != api.OpSucceeded {
		w.t.Fatalf("%s %s: %v", op.Kind, op.State, op.Error)
	}
	return op
}

func (w *world) act(kind api.Kind, name string) (api.Operation, error) {
	return w.Agents.Act(admin, kind, name, api.ActRequest{})
}

func (w *world) upgrade() (api.Operation, error) {
	return w.Fleet.Restart(admin, api.FleetRequest{OnlyDrifted: true})
}

// pass lets time go by, and all that it brings about.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) agent(name string) api.Agent {
	w.t.Helper()
	agent, err := w.Agents.Get(name)
	if err != nil {
		w.t.Fatal(err)
	}
	return agent
}

// container asks the engine, not drover.
func (w *world) container(name string) engine.Container {
	w.t.Helper()
	c, found := w.fake.Container(name)
	if !found {
		w.t.Fatalf("there is no container %s among %+v", name, w.fake.Containers())
	}
	return c
}

func (w *world) wantRunning(name, imageID string) {
	w.t.Helper()
	if c := w.container(name); c.Status != engine.Running || c.ImageID != imageID {
		w.t.Fatalf("%s is %s on %s, want it running on %s", name, c.Status, c.ImageID, imageID)
	}
}

// self is an agent as its own token makes it known.
func (w *world) self(name string) api.Caller {
	w.t.Helper()
	caller, ok := w.Agents.Authenticate(w.fake.Blueprint(name).Env["DROVER_TOKEN"])
	if !ok {
		w.t.Fatalf("the token of %s is refused", name)
	}
	return caller
}

// entries returns the audit entries that match.
func (w *world) entries(q api.AuditQuery) (all []api.Entry) {
	for q.Limit = 1000; ; q.After = all[len(all)-1].Seq {
		page := must(w.audit.List(q))
		if all = append(all, page.Items...); page.Next == "" {
			return all
		}
	}
}

func (w *world) checkNeverTwice(running []engine.Summary) {
	seen := map[string]bool{}
	for _, c := range running {
		name := strings.TrimSuffix(strings.TrimSuffix(c.Name, roster.SuffixNew), roster.SuffixParked)
		if seen[name] {
			w.mu.Lock()
			w.violation = fmt.Sprintf("%s ran twice: %+v", name, running)
			w.mu.Unlock()
		}
		seen[name] = true
	}
}

// ranTwice describes the last instant at which an agent had two running containers, if there was one.
func (w *world) ranTwice() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.violation
}

// checkInvariants lets things settle, then checks what must hold after any test.
func (w *world) checkInvariants() {
	w.t.Helper()
	w.intercept(nil)
	w.interceptCommits(nil)
	pass(time.Minute)
	unfinished := func() []api.Operation {
		var left []api.Operation
		for _, op := range must(w.Operations.List(admin, api.OperationQuery{Limit: api.MaxPage})).Items {
			if !op.State.Final() && op.State != api.OpPending {
				left = append(left, op)
			}
		}
		return left
	}
	for deadline := time.Now().Add(3 * time.Hour); len(unfinished()) > 0; pass(7 * time.Second) {
		if time.Now().After(deadline) {
			w.t.Fatalf("stuck: %+v", unfinished())
		}
	}
	if twice := w.ranTwice(); twice != "" {
		w.t.Error(twice)
	}
	for _, lease := range w.locks.List("", "", api.MaxPage).Items {
		if strings.HasPrefix(lease.Owner, "op_") {
			w.t.Errorf("a claim was left behind: %+v", lease)
		}
	}
	for _, c := range w.fake.Containers() {
		if agent := c.Labels[roster.LabelAgent]; agent != "" && strings.HasPrefix(c.Name, agent+".drover-") && !w.Status().Halted {
			w.t.Errorf("a swap left %s behind", c.Name)
		}
	}
	if chain := must(w.audit.Verify(context.Background())); !chain.OK {
		w.t.Errorf("the audit chain is broken: %+v", chain)
	}
	for _, op := range must(w.Operations.List(admin, api.OperationQuery{Limit: api.MaxPage})).Items {
		if run := op.Result.Run; run != nil && (run.Processed != run.Successes+run.Failures+run.Skipped || run.Processed > run.Total) {
			w.t.Errorf("the counts of %s do not add up: %+v", op.ID, run.Counts)
		}
		if op.State.Final() && len(w.entries(api.AuditQuery{Operation: op.ID, Action: string(op.Kind)})) != 1 {
			w.t.Errorf("%s %s ended %s without exactly one last audit entry", op.Kind, op.ID, op.State)
		}
	}
}
