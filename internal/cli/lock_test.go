package cli

import (
	"encoding/json"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

func (e env) leases(t *testing.T) []api.Lease {
	t.Helper()
	var list api.List[api.Lease]
	if err := json.Unmarshal([]byte(e.run(t, "lock", "ls", "--json").want(t, 0).stdout), &list); err != nil {
		t.Fatal(err)
	}
	return list.Items
}

// stubborn ignores SIGTERM, as does a child of its own. Both hold standard output, so a command that
// returns has seen both end.
const stubborn = `trap '' TERM; sleep 600 & echo began > $0/began; wait`

func TestLockRun(t *testing.T) {
	s := startServer(t)

	t.Run("runs nothing under a hold that names no agent", func(t *testing.T) {
		s.drover(t.Context(), "", "lock", "run", "agent:start:bd", "--", "true").want(t, 2, "bd")
	})

	t.Run("passes on the streams and the exit code, and releases", func(t *testing.T) {
		r := s.drover(t.Context(), "in\x1b", "lock", "run", "a/é b", "--", "sh", "-c", `cat; echo "$DROVER_FENCE" >&2; exit 42`).want(t, 42)
		if fence, _ := strconv.ParseUint(strings.TrimSpace(r.stderr), 10, 64); r.stdout != "in\x1b" || fence == 0 {
			t.Errorf("stdout %q, stderr %q", r.stdout, r.stderr)
		}
		s.run(t, "lock", "run", "k", "--", "sh", "-c", "kill -9 $$").want(t, 137)
		s.run(t, "lock", "run", "k", "--", "no-such-command").want(t, 127, "no-such-command")
		if left := s.leases(t); len(left) > 0 {
			t.Errorf("still held: %+v", left)
		}
	})

	t.Run("waits in line unless told not to", func(t *testing.T) {
		token := strings.TrimSpace(s.run(t, "lock", "acquire", "line", "--owner", "nightly", "--ttl", "1h").want(t, 0).stdout)
		s.run(t, "lock", "acquire", "line").want(t, 3, "nightly")
		s.run(t, "lock", "run", "line", "--wait", "0", "--", "true").want(t, 3, "nightly")
		s.run(t, "lock", "run", "line", "--wait", "50ms", "--", "true").want(t, 3, "nightly")
		wait := s.start(t.Context(), "lock", "run", "line", "--", "echo", "my turn")
		eventually(t, "it waits", func() bool { return s.leases(t)[0].Waiters == 1 })
		s.run(t, "lock", "refresh", "line", "wrong").want(t, 3)
		s.run(t, "lock", "refresh", "line", token).want(t, 0)
		s.run(t, "lock", "release", "line", "wrong").want(t, 0, "not released")
		s.run(t, "lock", "release", "line", token).want(t, 0)
		wait().want(t, 0, "waiting", "my turn")
	})

	t.Run("ends the whole group when the lease is taken", func(t *testing.T) {
		dir := t.TempDir()
		wait := s.start(t.Context(), "lock", "run", "taken", "--ttl", "5s", "--", "sh", "-c", stubborn, dir)
		awaitFile(t, filepath.Join(dir, "began"))
		s.run(t, "lock", "acquire", "taken", "--force", "--owner", "thief").want(t, 0)
		wait().want(t, 3, `ended the command: the lease on "taken" was lost`)
		if left := s.leases(t); len(left) != 1 || left[0].Owner != "thief" {
			t.Errorf("the new holder's lease was touched: %+v", left)
		}
	})

	t.Run("fails if the lease had gone when the command ended", func(t *testing.T) {
		dir := t.TempDir()
		wait := s.start(t.Context(), "lock", "run", "late", "--", "sh", "-c", `echo began > $0/began; until [ -e $0/end ]; do sleep 0.02; done`, dir)
		awaitFile(t, filepath.Join(dir, "began"))
		s.run(t, "lock", "break", "late").want(t, 0, "released")
		writeFile(t, filepath.Join(dir, "end"), "")
		wait().want(t, 1, "was lost")
	})

	t.Run("ends the command when the lease cannot be refreshed", func(t *testing.T) {
		dir := t.TempDir()
		wait := s.start(t.Context(), "lock", "run", "gone", "--ttl", "3s", "--", "sh", "-c", stubborn, dir)
		awaitFile(t, filepath.Join(dir, "began"))
		s.stop()
		wait().want(t, 1, "could not be refreshed before it expired")
	})
}
