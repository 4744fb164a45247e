package e2e

import (
	"bufio"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// session is a command that runs in the background.
type session struct {
	t      testing.TB
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	stderr strings.Builder
}

func background(t testing.TB, cmd *exec.Cmd) *session {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	s := &session{t: t, cmd: cmd, lines: bufio.NewScanner(stdout)}
	cmd.Stderr = &s.stderr
	check(t, cmd.Start())
	overdue := time.AfterFunc(2*patience, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it has ended, unless the test failed
		s.end()
		overdue.Stop()
	})
	return s
}

// line reads up to the next line of output that holds the phrase.
func (s *session) line(phrase string) string {
	s.t.Helper()
	for s.lines.Scan() {
		if strings.Contains(s.lines.Text(), phrase) {
			return strings.TrimSpace(s.lines.Text())
		}
	}
	s.t.Fatalf("it ended without printing %q: %s", phrase, s.end())
	return ""
}

// end returns once every process that has the command's output has ended.
func (s *session) end() result {
	var rest strings.Builder
	for s.lines.Scan() {
		rest.WriteString(s.lines.Text() + "\n")
	}
	_ = s.cmd.Wait() // the exit code tells
	return result{rest.String(), s.stderr.String(), s.cmd.ProcessState.ExitCode()}
}

func TestLockRunKeepsItsLeaseThroughARestartOfDroverAndStopsWithoutIt(t *testing.T) {
	t.Parallel()
	s := serve(t)
	holder := background(t, s.command("lock", "run", "deploy", "--ttl", "10m", "--", "sh", "-c", "sleep 600 & echo fence $DROVER_FENCE; wait"))
	fence := strings.TrimPrefix(holder.line("fence"), "fence ")
	expiry := func() time.Time {
		leases, err := s.api.Locks(t.Context(), "deploy", "", 0)
		if err != nil || len(leases.Items) != 1 {
			t.Fatalf("the lease is not held: %+v, %v", leases, err)
		}
		return leases.Items[0].ExpiresAt
	}
	s.kill()
	s.boot()
	atBoot := expiry()
	eventually(t, "the lease has been refreshed", func() bool { return expiry().After(atBoot.Add(time.Millisecond)) })
	s.run("lock", "ls").expect(t, 0, fence)

	s.must("lock", "break", "deploy")
	holder.end().expect(t, 1, `the lease on "deploy" was lost`)
}

func TestLockRunPassesSignalsOnAndHoldsUntilTheCommandEnds(t *testing.T) {
	t.Parallel()
	s := serve(t)
	cmd := s.command("lock", "run", "deploy", "--", "sh", "-c",
		`trap 'echo got USR1' USR1; trap 'echo got TERM; read line; exit 9' TERM; echo ready; while :; do sleep 0.1; done`)
	stdin, err := cmd.StdinPipe()
	check(t, err)
	holder := background(t, cmd)
	holder.line("ready")
	check(t, cmd.Process.Signal(syscall.SIGUSR1))
	holder.line("got USR1")
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	holder.line("got TERM")
	s.run("lock", "run", "deploy", "--wait", "0", "--", "true").expect(t, 3)
	_, err = io.WriteString(stdin, "done\n")
	check(t, err)
	holder.end().expect(t, 9)
	s.run("lock", "run", "deploy", "--wait", "0", "--", "true").expect(t, 0)

	nohup := exec.Command("nohup", binary(t), "lock", "run", "deploy", "--", "sh", "-c", "kill -HUP $$; echo survived")
	nohup.Env = cmd.Env
	runCommand(t, nohup).expect(t, 0, "survived")

	if runtime.GOOS == "linux" {
		killed := background(t, s.command("lock", "run", "other", "--", "sh", "-c",
			`trap 'echo got USR1' USR1; (trap '' USR1; echo ready; sleep 30; echo outlived) & wait; wait`))
		killed.line("ready")
		check(t, killed.cmd.Process.Signal(syscall.SIGUSR1))
		killed.line("got USR1") // so lock run has done all that it does at the start
		check(t, killed.cmd.Process.Kill())
		if r := killed.end(); r.stdout != "" {
			t.Errorf("the command's child outlived a killed lock run: %s", r)
		}
	}
	s.run("lock", "run", "deploy", "--", "sh", "-c", "(sleep 1; echo left running) &").expect(t, 0, "left running")
}

func TestACommandFollowsItsOperationThroughARestartOfDrover(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"a": {"", "api: true"}})
	s.inside("a", "busy").expect(t, 0)
	restart := background(t, s.command("restart", "--all"))
	eventually(t, "the restart waits", func() bool { return len(s.agent("a").Waiting) > 0 })
	s.run("upgrade").expect(t, 3)
	s.kill()
	s.boot()
	s.inside("a", "idle").expect(t, 0)
	restart.end().expect(t, 0, "restarted", "1 of 1 agent processed")
}
