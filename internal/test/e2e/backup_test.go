package e2e

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

func (s *server) database() string { return filepath.Join(s.dir, "drover.db") }

// wantRefusal runs a command that must fail, naming the database and the cause.
func (s *server) wantRefusal(file, cause string, args ...string) {
	s.t.Helper()
	if r := s.run(args...); r.code == 0 || !strings.Contains(r.stderr, file) || !strings.Contains(r.stderr, cause) {
		s.t.Fatalf("drover %s should name %s and say %q: %s", args[0], file, cause, r)
	}
}

func TestASecondServeIsRefusedByNameAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.wantRefusal(s.database(), "in use by another drover", "serve", "--listen", "127.0.0.1:0")
	s.must("lock", "acquire", "k") // finds the first through the data directory, as before
}

func TestServeRefusesATruncatedDatabaseAndLeavesItUntouched(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.terminate()
	check(t, os.Truncate(s.database(), int64(3*os.Getpagesize())))
	before, err := os.ReadFile(s.database())
	check(t, err)
	s.wantRefusal(s.database(), "drover restore", "serve", "--listen", "127.0.0.1:0")
	if after, err := os.ReadFile(s.database()); err != nil || !bytes.Equal(before, after) {
		t.Fatal("the file was changed:", err)
	}
}

func TestARestoredBackupHasEveryAgentTokenAndAuditEntryAndRepeatsNoFence(t *testing.T) {
	t.Parallel()
	s, ctx := serve(t), context.Background()
	s.image("app", enginetest.Behaviour{})
	s.mustApply(`
services:
  a: {image: "${P}-app", network_mode: none, x-drover: {min_uptime: 100ms}}
  b: {image: "${P}-app", network_mode: none, x-drover: {min_uptime: 100ms}}
`)
	s.must("stop", "b")
	kept, err := s.api.CreateToken(ctx, api.TokenRequest{Name: "kept", Role: api.Viewer})
	check(t, err)
	running, exported := s.agent("a"), s.must("audit", "export")
	fence := func() uint64 {
		lease, err := s.api.Acquire(ctx, api.AcquireRequest{Key: "k", Force: true})
		if err != nil {
			t.Error(err)
		}
		return lease.Fence
	}

	backup := filepath.Join(s.work, "backup.db")
	writing, stop := context.WithCancel(ctx)
	var writer sync.WaitGroup
	writer.Go(func() {
		for writing.Err() == nil && fence() != 0 {
		}
	})
	made := s.run("backup", backup)
	stop()
	if writer.Wait(); made.code != 0 {
		t.Fatalf("drover backup: %s", made)
	}
	lost, err := s.api.CreateToken(ctx, api.TokenRequest{Name: "lost", Role: api.Viewer})
	check(t, err)
	highest := fence()

	s.wantRefusal(s.database(), "in use by another drover", "restore", backup)
	s.terminate()
	s.wantRefusal("compose.yaml", "not a drover database", "restore", "compose.yaml")
	s.must("restore", backup)
	if replaced, err := filepath.Glob(s.database() + ".before-restore-*"); err != nil || len(replaced) != 1 {
		t.Errorf("the replaced database is kept as %q (%v)", replaced, err)
	}
	s.boot()

	if a, b := s.agent("a"), s.agent("b"); a.ContainerID != running.ContainerID || a.State != api.StateRunning ||
		!a.StartedAt.Equal(*running.StartedAt) || b.Desired != api.StateStopped {
		t.Errorf("the agents are %+v and %+v", a, b)
	}
	_, keptErr := s.as(kept.Token).Status(ctx)
	if _, lostErr := s.as(lost.Token).Status(ctx); keptErr != nil || api.CodeOf(lostErr) != api.Unauthenticated {
		t.Errorf("the token from before the backup: %v; from after it: %v", keptErr, lostErr)
	}
	if now := s.must("audit", "export"); !strings.HasPrefix(now, exported) || len(s.audit(api.AuditQuery{Action: api.ActionRestore})) != 1 {
		t.Errorf("the audit log should begin as it did, and record the restore:\n%s", now)
	}
	if next := fence(); next <= highest {
		t.Errorf("fence %d follows %d", next, highest)
	}
}

func TestWhatWasRevokedRemovedOrStoppedStaysSoAfterARestore(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{})
	s.mustApply(`
services:
  stopped: &agent {image: "${P}-app", network_mode: none, x-drover: {min_uptime: 100ms}}
  removed: *agent
  running: *agent
`)
	revoked := strings.TrimSpace(s.must("token", "create", "leaked", "--role", "admin"))
	s.must("backup", "backup.db")
	s.must("token", "rm", "leaked")
	s.must("stop", "stopped")
	s.must("rm", "removed")
	s.must("halt")
	s.terminate()

	stays := []string{s.name("stopped") + ": stays stopped", s.name("removed") + ": stays removed", "leaked: stays revoked", "stays halted"}
	s.run("restore", "--dry-run", "backup.db").expect(t, 0, stays...).without(t, "Restored")
	s.run("restore", "backup.db").expect(t, 0, stays...).without(t, s.name("running"))
	s.boot()
	if _, err := s.as(revoked).Status(t.Context()); api.CodeOf(err) != api.Unauthenticated {
		t.Errorf("the revoked token: %v", err)
	}
	s.run("start", "running").expect(t, 1, "halted")
	s.must("resume")
	s.run("ps").expect(t, 0, s.name("running")).without(t, s.name("removed"))
	if stopped, running := s.agent("stopped"), s.agent("running"); stopped.State != api.StateStopped || running.State != api.StateRunning {
		t.Errorf("the agents are %s and %s", stopped.State, running.State)
	}

	s.terminate()
	s.run("restore", "--exact", "backup.db").expect(t, 0, s.name("removed")+": will be started")
	s.boot()
	eventually(t, "both run", func() bool {
		return s.agent("stopped").State == api.StateRunning && s.agent("removed").State == api.StateRunning
	})
}
