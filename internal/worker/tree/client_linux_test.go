package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func TestWorkerRunsInAFakeClocksBubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.write("a", "old")
		first, second := f.save(), f.save()
		f.write("a", "new")
		f.restore(f.whole(first))
		f.wantFiles("a", "old")
		if list := must(List(f.dir)); list[1].ID != second.ID || !list[0].CreatedAt.Equal(time.Now()) {
			t.Errorf("listed %+v", list)
		}
	})
}

func TestCancelledCallStopsAndTheNextOneWorks(t *testing.T) {
	f := newFixture(t)
	file := must(os.Create(f.path("endless")))
	defer closeFile(file)
	check(t, file.Truncate(1<<40))
	m := f.save()
	ctx, cancel := context.WithCancel(f.ctx)
	wantError(t, f.Export(ctx, m.ID, writerFunc(func() error { cancel(); return nil })), context.Canceled)
	hungUp := errors.New("the reader hung up")
	wantError(t, f.Export(f.ctx, m.ID, writerFunc(func() error { return hungUp })), hungUp)
	check(t, f.Remove(f.ctx, m.ID))
}

type writerFunc func() error

func (w writerFunc) Write(data []byte) (int, error) { return len(data), w() }

func TestLongCopyReportsProgress(t *testing.T) {
	f := newFixture(t)
	f.write("0", "1")
	for i := range 4100 {
		check(t, os.Link(f.path("0"), f.path(fmt.Sprint(i+1))))
	}
	var reports []Progress
	check(t, f.FirstPass(f.ctx, f.req, func(p Progress) { reports = append(reports, p) }))
	if !slices.Equal(reports, []Progress{{Files: 4096, Bytes: 2}}) {
		t.Errorf("the reports are %v", reports)
	}
}

func TestDeadlineHoldsWhenTheWorkerHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		c := NewClient(near, "")
		wantError(t, c.SecondPass(ctx, nil), context.DeadlineExceeded)
		check(t, far.Close())
		wantError(t, c.Discard(t.Context()), ErrWorkerGone)
	})
}

func TestWorkerDiscardsItsTreeWhenItsInputCloses(t *testing.T) {
	f := newFixture(t)
	c, stop := startWorker(t, f.dir)
	if err := c.SecondPass(f.ctx, nil); err == nil {
		t.Error("a second pass ran without a first")
	}
	check(t, c.FirstPass(f.ctx, f.req, nil))
	if _, err := c.Commit(f.ctx, Info{}); err == nil {
		t.Error("committed without a second pass")
	}
	stop()
	f.wantOnly()
	wantError(t, c.Sweep(f.ctx), ErrWorkerGone)
}

const workerEnv = "DROVER_TEST_CHECKPOINT_WORKER"

func TestMain(m *testing.M) {
	if os.Getenv(workerEnv) == "" {
		os.Exit(m.Run())
	}
	if err := Serve(context.Background(), os.Stdin, os.Stdout); err != nil {
		panic(err)
	}
}

// startProcess starts a worker in a process of its own, which as root has only the given capabilities.
func startProcess(t testing.TB, dir string, caps []string) (c *Client, pid int) {
	_, err := exec.LookPath("setpriv")
	need(t, "setpriv", err)
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	set := strings.ToLower("-all,+" + strings.Join(caps, ",+"))
	cmd := exec.Command("setpriv", "--no-new-privs", "--inh-caps=-all", "--bounding-set="+set, must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"=1", "GORACE=atexit_sleep_ms=0"), os.Stderr
	in, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(t, cmd.Start())
	conn := struct {
		io.Reader
		io.Writer
	}{out, in}
	t.Cleanup(func() { check(t, errors.Join(in.Close(), cmd.Wait())) })
	return NewClient(conn, dir), cmd.Process.Pid
}

func TestEachJobNeedsExactlyItsCapabilities(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	// try runs a job on data and a checkpoint folder that belong to other users, and reports whether it all went right.
	try := func(caps []string, job func(*fixture, Manifest) error) error {
		f := newFixture(t)
		f.write("sticky/tool", "old")
		for _, path := range []string{f.dir, f.live, f.path("sticky"), f.path("sticky/tool")} {
			check(t, errors.Join(os.Chown(path, 1000, 1000), unix.Chmod(path, 0o3710)))
		}
		check(t, unix.Setxattr(f.path("sticky/tool"), "security.capability", []byte(someCapability), 0))
		m := f.save()
		f.Client, _ = startProcess(t, f.dir, caps)
		return job(f, m)
	}
	for name, c := range map[string]struct {
		caps []string
		job  func(*fixture, Manifest) error
	}{
		"read": {CapsToRead, func(f *fixture, m Manifest) error {
			_, err := f.Diff(f.ctx, DiffRequest{ID: m.ID, Mounts: f.req.Mounts}, nil)
			return errors.Join(err, f.Export(f.ctx, m.ID, io.Discard))
		}},
		"remove": {CapsToRemove, func(f *fixture, m Manifest) error { return f.Remove(f.ctx, m.ID) }},
		"copy": {CapsToCopy, func(f *fixture, m Manifest) error {
			want := fmt.Sprint(describe(t, f.live))
			check(t, os.RemoveAll(f.path("sticky")))
			_, restoreErr := f.Restore(f.ctx, f.whole(m), nil)
			again, err := f.Save(f.ctx, f.req, Info{}, nil)
			if err == nil && fmt.Sprint(describe(t, f.copyOf(again))) != want {
				err = errors.New("the tree differs")
			}
			return errors.Join(restoreErr, err)
		}},
	} {
		if err := try(c.caps, c.job); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for i, dropped := range c.caps {
			fewer := slices.Clone(c.caps)
			fewer[i] = "KILL" // of no use here
			if try(fewer, c.job) == nil {
				t.Errorf("%s works without %s", name, dropped)
			}
		}
	}
}
