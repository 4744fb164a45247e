package tree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRestoreLeavesExcludedFilesAndTheFoldersAboveThem(t *testing.T) {
	f := newFixture(t)
	f.req.Exclude = []string{"auth.json"}
	f.write("config", "old", "auth.json", "old", "session.key", "old", "was-file", "old")
	m := f.save()
	if m.Files != 3 {
		t.Errorf("saved %d files", m.Files)
	}
	check(t, os.Remove(f.path("was-file")))
	f.write("config", "new", "auth.json", "new", "session.key", "new", "x/y/auth.json", "new", "x/y/junk", "new", "was-file/auth.json", "new")
	req := f.whole(m)
	req.Exclude = []string{"*.key", "!auth.json"}
	if result := f.restore(req); result.Modified != 1 || result.Removed != 1 || result.Blocked != 1 {
		t.Errorf("the result is %+v", result)
	}
	f.wantFiles("config", "old", "auth.json", "new", "session.key", "new", "x/y/auth.json", "new", "was-file/auth.json", "new")
}

func TestRestoreOfSomePaths(t *testing.T) {
	f := newFixture(t)
	f.write("a/config", "old", "a/memory", "old", "b/c/skill", "old", "b/other", "old", "d/kept", "old")
	old := f.save()
	check(t, os.RemoveAll(f.path("b")))
	f.write("a/config", "new", "a/memory", "new", "d/extra", "new", "extra", "new")
	now := f.save()
	req := RestoreRequest{ID: old.ID, Mounts: f.req.Mounts}
	for _, missing := range []string{"/data/extra", "/data/a/config/x", "/data/../etc", "/database"} {
		req.Paths = []string{"/data/a/config", missing}
		_, err := f.Restore(f.ctx, req, nil)
		wantError(t, err, ErrNotFound)
	}
	f.wantOnly(old, now)
	req.Paths = []string{"/data/a/config", "/data/b/c/skill", "/data/d/"}
	f.restore(req)
	f.wantFiles("a/config", "old", "a/memory", "new", "b/c/skill", "old", "d/kept", "old", "extra", "new")
	if mode := sysStat(f.path("b/c")).Mode; mode != sysStat(f.path("a")).Mode {
		t.Errorf("a folder on the way came back with the mode %o", mode)
	}
}

func TestOnlyCoveredPathsAreTouched(t *testing.T) {
	f := newFixture(t)
	f.req.Mounts[0].Paths = []string{"/data/app/memory", "/data/later/state", "/data/file/state"}
	f.write("app/memory/a", "old", "app/log", "old", "file/state", "old")
	m := f.save()
	check(t, os.RemoveAll(f.path("file")))
	f.write("app/memory/a", "new", "app/log", "new", "later/state", "new", "later/other", "new", "file", "new")
	if result := f.restore(f.whole(m)); m.Files != 2 || result.Blocked != 1 {
		t.Errorf("saved %d files, and the result is %+v", m.Files, result)
	}
	f.wantFiles("app/memory/a", "old", "app/log", "new", "later/other", "new", "file", "new")

	check(t, os.Symlink("app", f.path("link")))
	f.req.Mounts[0].Paths = []string{"/data/link/memory"}
	if err := f.FirstPass(f.ctx, f.req, nil); err == nil || !strings.Contains(err.Error(), "/data/link") {
		t.Errorf("a path through a link gave %v", err)
	}
}

func TestRestoreGoesOnlyToTheRecordedSource(t *testing.T) {
	f := newFixture(t)
	f.write("own/a", "old", "shared/a", "old", "moved/a", "old")
	f.req.Mounts = nil
	for _, name := range []string{"own", "shared", "moved"} {
		f.req.Mounts = append(f.req.Mounts, Mount{Source{Name: name, Target: "/" + name}, f.path(name)})
	}
	req := f.whole(f.save())
	f.write("own/a", "new", "shared/a", "new", "moved/a", "new")
	req.Skip, req.Mounts[2].Name = []string{"shared"}, "another volume at the same target"
	result := f.restore(req)
	f.wantFiles("own/a", "old", "shared/a", "new", "moved/a", "new")
	if len(result.Restored) != 1 || result.Skipped[0].Name != "shared" || result.Missing[0].Name != "moved" {
		t.Errorf("the result is %+v", result)
	}
}

func TestMountPointsAreLeftAlone(t *testing.T) {
	f := newFixture(t)
	f.req.Mounts[0].MountPoints = []string{"/data", "/data/cache", "/other"}
	f.write("a", "old", "cache/hidden", "old")
	m := f.save()
	f.write("a", "new", "cache/hidden", "new", "x/added/hidden", "new")
	f.req.Mounts[0].MountPoints = []string{"/data/x/added"}
	f.restore(f.whole(m))
	f.wantFiles("a", "old", "cache/hidden", "new", "x/added/hidden", "new")

	check(t, os.Mkdir(f.path("host"), 0o755))
	mount(t, t.TempDir(), f.path("host"), "", unix.MS_BIND, "")
	f.write("host/a", "new")
	f.restore(f.whole(m))
	f.wantFiles("a", "old", "cache/hidden", "new", "x/added/hidden", "new", "host/a", "new")
	if _, err := os.Lstat(f.copyOf(f.save()) + "/host"); err == nil {
		t.Error("saved a mount on the host")
	}
}

func TestSingleFileIsRestoredInPlace(t *testing.T) {
	f := newFixture(t)
	f.write("config.json", "old")
	check(t, os.Link(f.path("config.json"), f.path("second name")))
	f.req.Mounts = []Mount{{Source{Name: "/srv/config.json", Target: "/etc/config.json"}, f.path("config.json")}}
	m := f.save()
	f.write("config.json", "migrated")
	f.restore(f.whole(m))
	f.wantFiles("config.json", "old", "second name", "old")
}

func TestReplacedSingleFileIsNoticed(t *testing.T) {
	f := newFixture(t)
	f.write("host", "old", "mounted", "", "edit", "new")
	mount(t, f.path("host"), f.path("mounted"), "", unix.MS_BIND, "")
	f.req.Mounts = []Mount{{Source{Name: "/srv/config", Target: "/config"}, f.path("mounted")}}
	m := f.save()
	check(t, f.FirstPass(f.ctx, f.req, nil))
	check(t, os.Rename(f.path("edit"), f.path("host")))
	wantError(t, f.SecondPass(f.ctx, nil), ErrReplaced)
	_, err := f.Restore(f.ctx, f.whole(m), nil)
	wantError(t, err, ErrReplaced)
}

func TestARestoreThatFailsSaysWhetherItHasWritten(t *testing.T) {
	f := newFixture(t)
	f.write("a", "old")
	f.write("b", "old")
	loaded := f.save()
	f.write("a", "new")
	f.write("b", "new")
	f.save()
	req := RestoreRequest{ID: loaded.ID, Mounts: f.req.Mounts, Held: f.held()}
	isNew := func(name string) bool { return string(must(os.ReadFile(filepath.Join(f.live, name)))) == "new" }
	seen := map[bool]bool{}
	for cutAt := 0; isNew("a") || isNew("b"); cutAt++ {
		wasNew, steps := [2]bool{isNew("a"), isNew("b")}, atomic.Int64{}
		result, err := restore(&meter{ctx: &atEachStep{Context: f.ctx, step: func() error {
			if steps.Add(1) > int64(cutAt) {
				return context.Canceled
			}
			return nil
		}}}, f.dir, req)
		if seen[result.Untouched] = true; result.Untouched && (err == nil || wasNew != [2]bool{isNew("a"), isNew("b")}) {
			t.Fatalf("cut at step %d, it says that it wrote nothing, with the error %v", cutAt, err)
		}
	}
	if !seen[true] || !seen[false] {
		t.Errorf("the results said only %v", seen)
	}
}

func TestDamagedCheckpointIsNotTakenForAnEmptyOne(t *testing.T) {
	f := newFixture(t)
	f.write("a", "1")
	m := f.save()
	check(t, os.RemoveAll(f.copyOf(m)))
	if _, err := f.Restore(f.ctx, f.whole(m), nil); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("the restore gave %v", err)
	}
	f.wantFiles("a", "1")
}

func TestRestoreMakesRoomOnAVolumeThatTheReleaseFilled(t *testing.T) {
	f := newFixtureAt(t, smallDisk(t, "1m"), t.TempDir())
	f.write("a/db", strings.Repeat("1", 600<<10), "z/log", "")
	m, tree := f.save(), describe(t, f.live)
	check(t, os.Remove(f.path("a/db")))
	wantError(t, os.WriteFile(f.path("z/log"), make([]byte, 2<<20), 0o644), unix.ENOSPC)
	f.restore(f.whole(m))
	wantTree(t, "restored", f.live, tree)
}

func TestDiff(t *testing.T) {
	f := newFixture(t)
	f.write("edited", "1", "gone/a", "22", "same", "1", "token", "1")
	old := f.save()
	check(t, os.RemoveAll(f.path("gone")))
	f.write("edited", "333", "new\xff", "4444", "token", "2")
	latest, tree := f.save(), describe(t, f.live)
	want := []Change{
		{"/data/new\xff", Added, KindFile, 0, 4},
		{"/data/edited", Modified, KindFile, 1, 3},
		{"/data/gone", Removed, KindFolder, 0, 0},
		{"/data/gone/a", Removed, KindFile, 2, 0},
	}
	mounts := append(f.req.Mounts, Mount{Source{Name: "later", Target: "/later"}, t.TempDir()})
	for _, to := range []string{"", latest.ID} {
		req := DiffRequest{ID: old.ID, To: to, Mounts: mounts, Exclude: []string{"token"}}
		if got := must(f.Diff(f.ctx, req, nil)); !slices.Equal(got.List, want) || (len(got.NotCompared) == 1) != (to == "") {
			t.Errorf("the diff to %q is %+v", to, got)
		}
		req.Limit = 1
		if got := must(f.Diff(f.ctx, req, nil)); fmt.Sprint(len(got.List), got.Added+got.Modified, got.Removed) != "1 2 2" {
			t.Errorf("the short diff to %q is %+v", to, got)
		}
	}
	wantTree(t, "after a diff", f.live, tree)
	_, err := f.Diff(f.ctx, DiffRequest{ID: old.ID, To: filepath.Join("..", old.ID)}, nil)
	wantError(t, err, ErrNotFound)
}

func TestARestoreWalksAnUnchangedFolderOnlyToCheckIt(t *testing.T) {
	f := newFixture(t)
	for i := range 100 {
		f.write(fmt.Sprint("same/", i), "old")
	}
	f.write("x/y/edited", "old", "z/touched/a", "old")
	m, tree := f.save(), describe(t, f.live)
	tick()
	f.write("x/y/edited", "new", "z/touched/b", "new")
	check(t, os.Remove(f.path("z/touched/b")))
	counted := &meter{ctx: f.ctx}
	must(restore(counted, f.dir, f.displace(m)))
	wantTree(t, "restored", f.live, tree)
	if counted.done.Files > 250 {
		t.Errorf("it went through %d entries", counted.done.Files)
	}
}
