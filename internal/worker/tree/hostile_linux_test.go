package tree

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// outsideFolder returns a folder that no call may read or change, and the check of that.
func outsideFolder(t *testing.T) (dir string, untouched func()) {
	dir = t.TempDir()
	check(t, os.WriteFile(dir+"/file", []byte("outside"), 0o600))
	tree := describe(t, dir)
	return dir, func() {
		t.Helper()
		wantTree(t, "outside", dir, tree)
	}
}

func TestLinksThatPointOutsideAreNotFollowed(t *testing.T) {
	f := newFixture(t)
	outside, untouched := outsideFolder(t)
	f.write("folder/file", "inside", "file", "inside")
	check(t, os.Symlink(outside, f.path("link")))
	m, tree := f.save(), describe(t, f.live)
	wantTree(t, "the copy", f.copyOf(m), tree)

	for name, target := range map[string]string{"folder": outside, "file": outside + "/file", "extra": outside} {
		check(t, os.RemoveAll(f.path(name)))
		check(t, os.Symlink(target, f.path(name)))
	}
	linked := f.save()
	_, err := f.Restore(f.ctx, RestoreRequest{ID: linked.ID, Mounts: f.req.Mounts, Paths: []string{"/data/folder/file"}}, nil)
	wantError(t, err, ErrNotFound)
	f.restore(RestoreRequest{ID: m.ID, Mounts: f.req.Mounts, Paths: []string{"/data/folder/file"}})
	f.restore(f.whole(m))
	wantTree(t, "restored", f.live, tree)
	check(t, f.Remove(f.ctx, linked.ID))
	untouched()
}

func TestFIFOsAreNotOpenedAndSocketsAreLeftAlone(t *testing.T) {
	f := newFixture(t)
	check(t, unix.Mkfifo(f.path("fifo"), 0o600))
	check(t, unix.Mknod(f.path("socket"), unix.S_IFSOCK|0o600, 0))
	watch := must(unix.InotifyInit1(unix.IN_NONBLOCK))
	defer handle(watch).close()
	must(unix.InotifyAddWatch(watch, f.path("fifo"), unix.IN_ACCESS|unix.IN_CLOSE_WRITE))
	m, tree := f.save(), describe(t, f.live)
	check(t, f.Export(f.ctx, m.ID, io.Discard))

	f.write("new/a", "")
	check(t, unix.Mknod(f.path("new/socket"), unix.S_IFSOCK|0o600, 0))
	f.restore(f.whole(m))
	wantTree(t, "restored", f.live, tree)
	if n, _ := unix.Read(watch, make([]byte, 4096)); n > 0 || m.Files != 1 {
		t.Errorf("saved %d files, and the FIFO had %d bytes of events", m.Files, n)
	}
}

func TestABindOfASocketIsLeftOutWhateverItsName(t *testing.T) {
	f := newFixture(t)
	socket := filepath.Join(t.TempDir(), "agent.1234")
	check(t, unix.Mknod(socket, unix.S_IFSOCK|0o600, 0))
	f.req.Mounts = append(f.req.Mounts, Mount{Source{Name: "/tmp/ssh/agent.1234", Target: "/ssh"}, socket})
	f.write("a", "old")
	m := f.save()

	f.write("a", "new")
	f.restore(f.whole(m))
	f.wantFiles("a", "old")
	if len(m.Sources) != 1 {
		t.Errorf("the checkpoint holds %+v", m.Sources)
	}
}

func TestEntrySwappedAfterItsLookupIsNotOpened(t *testing.T) {
	f := newFixture(t)
	outside, _ := outsideFolder(t)
	f.write("file", "1", "file2", "1", "folder/a", "1")
	check(t, unix.Mkfifo(f.path("fifo"), 0o600))
	check(t, os.Symlink(outside, f.path("to folder")))
	check(t, os.Symlink(outside+"/file", f.path("to file")))
	for name, other := range map[string]string{"file": "fifo", "file2": "to file", "folder": "to folder"} {
		e := must(lookUp(unix.AT_FDCWD, f.path(name)))
		check(t, unix.Renameat2(unix.AT_FDCWD, f.path(name), unix.AT_FDCWD, f.path(other), unix.RENAME_EXCHANGE))
		_, err := e.pin()
		wantError(t, err, errChanged)
	}
}

func TestTreeThatChangesUnderTheWorker(t *testing.T) {
	f := newFixture(t)
	outside, untouched := outsideFolder(t)
	f.write("a/file", "inside", "b", "inside")
	check(t, os.Symlink(outside, f.path("c")))
	check(t, os.Symlink(outside+"/file", f.path("d")))
	check(t, unix.Mkfifo(f.path("e"), 0o600))
	d := must(newDraft(f.dir, f.req, 0))
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
				_ = unix.Renameat2(unix.AT_FDCWD, f.path("a"), unix.AT_FDCWD, f.path("bcde"[i%4:][:1]), unix.RENAME_EXCHANGE)
			}
		}
	}()
	copied := filepath.Join(d.path, dataName, "data")
	func() {
		defer func() { close(stop); <-stopped }()
		for range 300 {
			check(t, d.pass(&meter{ctx: f.ctx}, false, false))
			check(t, filepath.WalkDir(copied, func(path string, e os.DirEntry, err error) error {
				if err == nil && e.Type().IsRegular() && string(must(os.ReadFile(path))) != "inside" {
					t.Fatalf("%s was copied from outside", path)
				}
				return err
			}))
		}
	}()
	check(t, d.pass(&meter{ctx: f.ctx}, false, true))
	wantTree(t, "the copy", copied, describe(t, f.live))
	untouched()
}

// nest makes levels of folders under top, with a file at the bottom.
func nest(t *testing.T, top string, levels int) {
	at := handle(must(openAt(unix.AT_FDCWD, top, unix.O_DIRECTORY)))
	defer func() { at.close() }()
	for range levels {
		check(t, unix.Mkdirat(int(at), "deep", 0o755))
		check(t, at.enter(must(lookUp(int(at), "deep"))))
	}
	check(t, unix.Mknodat(int(at), "file", unix.S_IFREG|0o600, 0))
}

func TestDeepTrees(t *testing.T) {
	f := newFixture(t)
	empty, tree := f.save(), describe(t, f.live)
	nest(t, f.live, 1000) // longer than any path can be
	deep := f.save()
	f.restore(f.whole(empty))
	if result := f.restore(f.whole(deep)); result.Added != 1001 {
		t.Errorf("%d entries came back", result.Added)
	}
	f.restore(f.whole(empty))

	nest(t, f.live, 2*maxDepth)
	wantError(t, f.FirstPass(f.ctx, f.req, nil), ErrTooDeep)
	req := f.whole(empty)
	_, err := f.Restore(f.ctx, req, nil)
	wantError(t, err, ErrTooDeep)
	req.MayLose = []string{"vol"}
	f.restore(req)
	wantTree(t, "restored", f.live, tree)
	check(t, f.Remove(f.ctx, deep.ID))
	check(t, f.Remove(f.ctx, must(List(f.dir))[0].ID)) // the levels that could be kept
	f.wantOnly(empty)
}

func TestHugeSparseFileCostsOnlyItsData(t *testing.T) {
	f := newFixture(t)
	file := must(os.Create(f.path("sparse")))
	defer closeFile(file)
	must(file.WriteAt([]byte("old"), 1<<40))
	m := f.save()
	must(file.WriteAt([]byte("new"), 1<<39))
	f.restore(f.whole(m))
	if got := dataRanges(f.path("sparse")); len(got) != 2 || got[0] != 1<<40 {
		t.Errorf("the file has data at %v", got)
	}
}
