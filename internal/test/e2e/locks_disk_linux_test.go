package e2e

import (
	"context"
	"io"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// fillDisk makes the kernel refuse all of drover's writes to files, through its file-size limit.
func (s *server) fillDisk() (free func()) {
	var was unix.Rlimit
	pid := s.process.Process.Pid
	check(s.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &was))
	check(s.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 0, Max: was.Max}, nil))
	return func() { check(s.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &was, nil)) }
}

func TestOnAFullDiskAgentsStillStartAndStopAndNothingIsLostOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	s, ctx := serve(t), context.Background()
	s.image("app", enginetest.Behaviour{})
	s.mustApply(`
services:
  a: {image: "${P}-app", network_mode: none, x-drover: {min_uptime: 100ms}}
  b: {image: "${P}-app", network_mode: none, x-drover: {min_uptime: 100ms}}
`)
	s.must("stop", "b")
	before := s.audit(api.AuditQuery{Descending: true})[0].Seq
	storeOK := func() bool {
		status, err := s.api.Status(ctx)
		check(t, err)
		return status.Store.OK
	}

	free := s.fillDisk()
	stop := s.wait(s.api.Act(ctx, api.KindStop, "a", api.ActRequest{}))
	start := s.wait(s.api.Act(ctx, api.KindStart, "b", api.ActRequest{}))
	for _, op := range []api.Operation{stop, start} {
		if op.State != api.OpSucceeded || !op.Degraded {
			t.Fatalf("on a full disk: %+v", op)
		}
	}
	if s.inspect(s.name("a")).State.Running || !s.inspect(s.name("b")).State.Running || storeOK() {
		t.Fatal("a should be stopped, b running, and the status should say that the store is in trouble")
	}
	_, acquireErr := s.api.Acquire(ctx, api.AcquireRequest{Key: "refused"})
	_, tokenErr := s.api.CreateToken(ctx, api.TokenRequest{Name: "refused", Role: api.Viewer})
	_, runErr := s.api.FleetRestart(ctx, api.FleetRequest{})
	for _, err := range []error{acquireErr, tokenErr, runErr, s.api.Backup(ctx, io.Discard)} {
		if api.CodeOf(err) != api.StoreUnavailable {
			t.Errorf("what exists only in the store should be refused: got %v", err)
		}
	}

	free()
	eventually(t, "the end of the outage is audited", func() bool { return len(s.audit(api.AuditQuery{Action: api.ActionStore})) == 2 })
	s.kill()
	s.boot()
	if a, b := s.agent("a").Desired, s.agent("b").Desired; a != api.StateStopped || b != api.StateRunning || !storeOK() {
		t.Errorf("after a boot, a should be %s and b %s", a, b)
	}
	var told []string
	for _, e := range s.audit(api.AuditQuery{After: before}) {
		if e.Operation == stop.ID || e.Operation == start.ID || e.Action == api.ActionStore {
			told = append(told, e.Outcome)
		}
	}
	if want := []string{api.Unavailable, "stopped", "started", api.Available}; !slices.Equal(told, want) {
		t.Errorf("the audit log tells %q, want %q", told, want)
	}
	s.must("lock", "acquire", "refused") // nobody was granted it
}
