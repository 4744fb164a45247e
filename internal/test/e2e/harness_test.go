// Package e2e tests the real binary against the real engine.
//
// A test calls serve, builds images with image, writes a Compose file with apply, and then uses the
// command line (run, must), the API (api) or the engine itself (docker). When it ends, the harness
// checks the invariants and removes all that the test made.
package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	dockerclient "github.com/docker/docker/client"

	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/test/enginetest"
)

// patience bounds every wait. It is far more than any should need, so that a loaded machine fails no test.
const patience = 3 * time.Minute

var binaryDir string

// binaryVariable names a drover that is built already, as it is for a test that another has started.
const binaryVariable = "DROVER_TEST_BINARY"

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than a small machine has cores. -parallel overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(max(runtime.GOMAXPROCS(0), 4))); err != nil {
		panic(err)
	}
	m.Run()
	if binaryDir != "" {
		_ = os.RemoveAll(binaryDir)
	}
}

// onlyInDeep skips a test that is too slow for the gate. Add its name to the part "slow" of .ci/deep.
func onlyInDeep(t *testing.T) {
	if os.Getenv("DROVER_SLOW") == "" {
		t.Skip("slow: .ci/deep runs it")
	}
}

var buildBinary = sync.OnceValues(func() (path string, err error) {
	if binaryDir, err = os.MkdirTemp("", "drover-e2e"); err != nil {
		return "", err
	}
	if path = os.Getenv(binaryVariable); path == "" {
		path = filepath.Join(binaryDir, "drover")
		build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "../../..")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building drover: %w\n%s", err, output)
		}
	}
	// Every apply asks Compose for its version, and Debian's Compose 1 takes over half a second to give one that
	// drover cannot use. So commands find this in its place, unless their test calls ownCompose.
	return path, os.WriteFile(filepath.Join(binaryDir, "docker-compose"), []byte("#!/bin/sh\nexit 1\n"), 0o755)
})

// binary is the path of a static drover, built once.
func binary(t testing.TB) string {
	t.Helper()
	path, err := buildBinary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// server is one data directory, and the `drover serve` that runs on it.
type server struct {
	t       testing.TB
	dir     string               // the data directory
	work    string               // where commands run, and compose.yaml is
	project string               // a Compose project's name that is this test's alone
	docker  *dockerclient.Client // the engine, not through drover

	flags  []string // of serve, from the next boot on
	env    []string // added for serve and for commands
	under  []string // a command that runs serve and commands, such as nsenter
	untidy bool     // the test ends in a state that breaks the invariants on purpose

	// Set by boot. The port changes each time.
	url, token, instance string
	api                  *client.Client

	process  *exec.Cmd
	exited   chan struct{}
	overlaps *overlapWatch
	cleanups []func()
}

// serve boots a drover on an empty data directory.
func serve(t testing.TB, flags ...string) *server {
	t.Helper()
	s := newServer(t)
	s.flags = flags
	s.boot()
	return s
}

// newServer is serve without the boot.
func newServer(t testing.TB) *server {
	t.Helper()
	s := &server{t: t, docker: enginetest.Raw(t), project: enginetest.Name()}
	root, err := os.MkdirTemp("", "drover") // t.TempDir is too long for a socket's path
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	s.dir, s.work = filepath.Join(root, "data"), filepath.Join(root, s.project)
	check(t, os.Mkdir(s.work, 0o755))
	t.Cleanup(s.finish)
	return s
}

// boot starts `drover serve`, and waits until it answers.
func (s *server) boot() {
	s.t.Helper()
	urlFile := filepath.Join(s.dir, "url")
	_ = os.Remove(urlFile) // a killed drover leaves its own
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(s.t, err)
	process, exited := s.command(slices.Concat([]string{"serve", "--listen", "127.0.0.1:0"}, s.flags)...), make(chan struct{})
	process.Stdout, process.Stderr, process.SysProcAttr = log, log, diesWithTest()
	check(s.t, errors.Join(process.Start(), log.Close()))
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	eventually(s.t, "drover answers", func() bool {
		if !s.alive() {
			s.t.Fatalf("drover serve ended: %s", process.ProcessState)
		}
		url, _ := os.ReadFile(urlFile)
		s.url = strings.TrimSpace(string(url))
		return s.url != ""
	})
	token, err := os.ReadFile(filepath.Join(s.dir, "admin.token"))
	check(s.t, err)
	s.token = strings.TrimSpace(string(token))
	s.api = s.as(s.token)
	status, err := s.api.Status(context.Background())
	check(s.t, err)
	if s.instance = status.Instance; s.overlaps == nil {
		s.overlaps = watchOverlaps(s.docker, s.instance)
	}
}

// as returns a client of the present boot with another token.
func (s *server) as(token string) *client.Client {
	s.t.Helper()
	c, err := client.New(s.url, token)
	check(s.t, err)
	s.cleanups = append(s.cleanups, c.Close)
	return c
}

func (s *server) alive() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

// kill is `kill -9`.
func (s *server) kill() {
	s.t.Helper()
	s.signal(syscall.SIGKILL)
}

// terminate sends SIGTERM, and expects a clean exit.
func (s *server) terminate() {
	s.t.Helper()
	if s.signal(syscall.SIGTERM); !s.process.ProcessState.Success() {
		s.t.Errorf("after SIGTERM, drover serve ended with %s", s.process.ProcessState)
	}
}

func (s *server) signal(signal syscall.Signal) {
	s.t.Helper()
	check(s.t, s.process.Process.Signal(signal))
	eventually(s.t, "drover exits", func() bool { return !s.alive() })
}

func (s *server) logPath() string { return filepath.Join(filepath.Dir(s.dir), "serve.log") }

// log is what serve has printed, over all its boots.
func (s *server) log() string {
	text, _ := os.ReadFile(s.logPath())
	return string(text)
}

// command prepares a drover command that finds this server by its data directory.
func (s *server) command(args ...string) *exec.Cmd {
	s.t.Helper()
	words := slices.Concat(s.under, []string{binary(s.t)}, args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = s.work
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "DROVER_") || strings.HasPrefix(pair, "COMPOSE_")
	})
	own := []string{"DROVER_DATA_DIR=" + s.dir, "XDG_CACHE_HOME=" + filepath.Dir(s.dir), "PATH=" + binaryDir + ":" + os.Getenv("PATH")}
	cmd.Env = slices.Concat(inherited, own, s.env)
	return cmd
}

// ownCompose lets commands find the machine's own docker-compose.
func (s *server) ownCompose() { s.env = append(s.env, "PATH="+os.Getenv("PATH")) }

// result is how a command ended.
type result struct {
	stdout, stderr string
	code           int
}

func (r result) String() string {
	return fmt.Sprintf("exit code %d\nstdout:\n%s\nstderr:\n%s", r.code, r.stdout, r.stderr)
}

// run runs a drover command to its end.
func (s *server) run(args ...string) result {
	s.t.Helper()
	return runCommand(s.t, s.command(args...))
}

// must is run for a command that has to succeed. It returns the standard output.
func (s *server) must(args ...string) string {
	s.t.Helper()
	r := s.run(args...)
	if r.code != 0 {
		s.t.Fatalf("drover %s: %s", strings.Join(args, " "), r)
	}
	return r.stdout
}

// runCommand runs any command to its end, and kills one that outlasts patience.
func runCommand(t testing.TB, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 10*time.Second
	check(t, cmd.Start())
	timer := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	defer timer.Stop()
	_ = cmd.Wait() // the exit code tells
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until holds is true. what completes "waited in vain until …".
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !within(patience, holds) {
		t.Fatalf("waited in vain until %s", what)
	}
}

func within(limit time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
