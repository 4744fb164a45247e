package tree

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// fixture is an agent with one volume, and a worker that runs in this process.
type fixture struct {
	t testing.TB
	*Client
	ctx       context.Context
	live, dir string
	req       SaveRequest
}

func newFixture(t testing.TB) *fixture { return newFixtureAt(t, t.TempDir(), t.TempDir()) }

func newFixtureAt(t testing.TB, live, dir string) *fixture {
	f := &fixture{t: t, ctx: t.Context(), live: live, dir: dir}
	f.req = SaveRequest{Mounts: []Mount{{Source{Name: "vol", Target: "/data"}, live}}, Reserve: 1}
	f.Client, _ = startWorker(t, dir)
	return f
}

// startWorker starts a worker that stamps a file as soon as the clock has ticked, so that tests rely on stamps.
func startWorker(t testing.TB, dir string) (c *Client, stop func()) {
	near, far := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := new(worker).serve(context.Background(), far, far); err != nil {
			t.Errorf("the worker ended with %v", err)
		}
	}()
	stop = func() {
		check(t, near.Close())
		<-done
	}
	t.Cleanup(stop)
	return NewClient(near, dir), stop
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tick returns once the clock that stamps files is past every write so far.
func tick() {
	var start, now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME, &start)
	for now.Nano() <= start.Nano() {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 500_000}, nil)
		_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.live, name) }

// write takes pairs of a name and its content.
func (f *fixture) write(pairs ...string) {
	f.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		check(f.t, os.MkdirAll(filepath.Dir(f.path(pair[0])), 0o755))
		check(f.t, os.WriteFile(f.path(pair[0]), []byte(pair[1]), 0o644))
	}
}

// wantFiles takes pairs of a name and its content, which must be all the regular files.
func (f *fixture) wantFiles(pairs ...string) {
	f.t.Helper()
	want, got := map[string]string{}, map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		want[pair[0]] = pair[1]
	}
	check(f.t, filepath.WalkDir(f.live, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			got[must(filepath.Rel(f.live, path))] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	if !maps.Equal(got, want) {
		f.t.Fatalf("the files are %q, want %q", got, want)
	}
}

// save takes a checkpoint in two passes, and calls between in between.
func (f *fixture) save(between ...func()) Manifest {
	f.t.Helper()
	tick()
	check(f.t, f.FirstPass(f.ctx, f.req, nil))
	for _, do := range between {
		do()
	}
	check(f.t, f.SecondPass(f.ctx, nil))
	m, err := f.Commit(f.ctx, Info{Reason: ReasonChange})
	check(f.t, err)
	return m
}

func (f *fixture) whole(m Manifest) RestoreRequest {
	return RestoreRequest{ID: m.ID, Mounts: f.req.Mounts, Held: f.held(), Reserve: 1}
}

// held names every checkpoint so far.
func (f *fixture) held() (ids []string) {
	for _, m := range must(List(f.dir)) {
		ids = append(ids, m.ID)
	}
	return ids
}

func (f *fixture) restore(req RestoreRequest) RestoreResult {
	f.t.Helper()
	result, err := f.Restore(f.ctx, req, nil)
	check(f.t, err)
	return result
}

func (f *fixture) copyOf(m Manifest) string { return copyPath(f.dir, m.ID, m.Sources[0]) }

func (f *fixture) wantOnly(checkpoints ...Manifest) {
	f.t.Helper()
	var got, want []string
	for _, e := range must(os.ReadDir(f.dir)) {
		got = append(got, e.Name())
	}
	for _, m := range checkpoints {
		want = append(want, m.ID)
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		f.t.Fatalf("the agent's folder holds %q, want %q", got, want)
	}
}

func sysStat(path string) *syscall.Stat_t { return must(os.Lstat(path)).Sys().(*syscall.Stat_t) }

// describe reads every attribute of a tree, with none of the code under test.
func describe(t testing.TB, top string) map[string]string {
	t.Helper()
	tree, firstNames := map[string]string{}, map[uint64]string{}
	check(t, filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, st := must(filepath.Rel(top, path)), sysStat(path)
		if firstNames[st.Ino] == "" {
			firstNames[st.Ino] = name
		}
		text := fmt.Sprintf("mode %o, owner %d:%d, mtime %v, first name %q", st.Mode, st.Uid, st.Gid, st.Mtim, firstNames[st.Ino])
		buf := make([]byte, 4096)
		names := strings.Split(string(buf[:must(unix.Llistxattr(path, buf))]), "\x00")
		for _, name := range slices.Sorted(slices.Values(names)) {
			if name != "" && name != "security.selinux" {
				text += fmt.Sprintf(", %s=%q", name, buf[:must(unix.Lgetxattr(path, name, buf))])
			}
		}
		switch d.Type() {
		case 0:
			text += fmt.Sprintf(", %d bytes, %.8x, data at %v", st.Size, sha256.Sum256(must(os.ReadFile(path))), dataRanges(path))
		case fs.ModeSymlink:
			text += ", to " + must(os.Readlink(path))
		}
		tree[name] = text
		return nil
	}))
	return tree
}

func dataRanges(path string) (ranges []int64) {
	f := must(os.Open(path))
	defer closeFile(f)
	for off := int64(0); ; {
		start, err := f.Seek(off, unix.SEEK_DATA)
		if err != nil {
			return ranges
		}
		off = must(f.Seek(start, unix.SEEK_HOLE))
		ranges = append(ranges, start, off)
	}
}

func wantTree(t testing.TB, what, top string, want map[string]string) {
	t.Helper()
	got := describe(t, top)
	if maps.Equal(got, want) {
		return
	}
	all := maps.Clone(got)
	maps.Copy(all, want)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if got[name] != want[name] {
			t.Errorf("%s: %q\n got %s\nwant %s", what, name, got[name], want[name])
		}
	}
	t.FailNow()
}

// need skips a test that lacks something, except in CI.
func need(t testing.TB, what string, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatalf("needs %s: %v", what, err)
	default:
		t.Skipf("needs %s: %v", what, err)
	}
}

func run(t testing.TB, name string, args ...string) string {
	t.Helper()
	_, err := exec.LookPath(name)
	need(t, name, err)
	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return strings.TrimSpace(string(out))
}

// mount mounts something for the length of a test, which it skips if the user may not.
func mount(t testing.TB, source, target, kind string, flags uintptr, options string) {
	t.Helper()
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		t.Skipf("cannot mount: %v", err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(target, unix.MNT_DETACH)) })
}

func smallDisk(t testing.TB, size string) string {
	dir := t.TempDir()
	mount(t, "tmpfs", dir, "tmpfs", 0, "size="+size)
	return dir
}
