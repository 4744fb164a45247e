package sim

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
)

func (w *World) CheckNeverTwice(running []engine.Summary) {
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

// RanTwice describes the last instant at which an agent had two running containers, if there was one.
func (w *World) RanTwice() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.violation
}

// CheckInvariants lets things settle, then checks what must hold after any test.
func (w *World) CheckInvariants() {
	w.T.Helper()
	w.Intercept(nil)
	w.InterceptCommits(nil)
	Pass(time.Minute)
	unfinished := func() []api.Operation {
		var left []api.Operation
		for _, op := range Must(w.Operations.List(Admin, api.OperationQuery{Limit: api.MaxPage})).Items {
			if !op.State.Final() && op.State != api.OpPending {
				left = append(left, op)
			}
		}
		return left
	}
	for deadline := time.Now().Add(3 * time.Hour); len(unfinished()) > 0; Pass(7 * time.Second) {
		if time.Now().After(deadline) {
			w.T.Fatalf("stuck: %+v", unfinished())
		}
	}
	if twice := w.RanTwice(); twice != "" {
		w.T.Error(twice)
	}
	for _, lease := range w.Locks.List("", "", api.MaxPage).Items {
		if strings.HasPrefix(lease.Owner, "op_") {
			w.T.Errorf("a claim was left behind: %+v", lease)
		}
	}
	for _, c := range w.Fake.Containers() {
		if agent := c.Labels[roster.LabelAgent]; agent != "" && strings.HasPrefix(c.Name, agent+".drover-") && !w.Status().Halted {
			w.T.Errorf("a swap left %s behind", c.Name)
		}
	}
	if chain := Must(w.Audit.Verify(context.Background())); !chain.OK {
		w.T.Errorf("the audit chain is broken: %+v", chain)
	}
	for _, op := range Must(w.Operations.List(Admin, api.OperationQuery{Limit: api.MaxPage})).Items {
		if run := op.Result.Run; run != nil && (run.Processed != run.Successes+run.Failures+run.Skipped || run.Processed > run.Total) {
			w.T.Errorf("the counts of %s do not add up: %+v", op.ID, run.Counts)
		}
		if op.State.Final() && len(w.Entries(api.AuditQuery{Operation: op.ID, Action: string(op.Kind)})) != 1 {
			w.T.Errorf("%s %s ended %s without exactly one last audit entry", op.Kind, op.ID, op.State)
		}
	}
}
