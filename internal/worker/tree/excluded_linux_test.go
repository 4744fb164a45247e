package tree

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const database = sqliteHeader + "old"

func TestADatabaseAndItsCompanionsAreOneThing(t *testing.T) {
	write := func(f *fixture, age string) {
		f.write("a.db", sqliteHeader+age, "a.db-wal", age, "notes", age, "notes-journal", age)
	}
	for name, c := range map[string]struct {
		exclude, paths []string
		database, rest string
	}{
		"--path names the database": {paths: []string{"/data/a.db"}, database: "old", rest: "new"},
		"--path names the log":      {paths: []string{"/data/a.db-wal"}, database: "old", rest: "new"},
		"the log is excluded":       {exclude: []string{"*-wal", "*-shm", "notes*"}, database: "old", rest: "new"},
		"the database is excluded":  {exclude: []string{"*.db"}, database: "new", rest: "old"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.req.Exclude = c.exclude
			write(f, "old")
			m := f.save()
			write(f, "new")
			f.write("a.db-shm", "new", "a.db-journal", "new")
			f.restore(RestoreRequest{ID: m.ID, Held: []string{f.save().ID}, Mounts: f.req.Mounts, Paths: c.paths})
			want := []string{"a.db", sqliteHeader + c.database, "a.db-wal", c.database, "notes", c.rest, "notes-journal", c.rest}
			if c.database == "new" {
				want = append(want, "a.db-shm", "new", "a.db-journal", "new")
			}
			f.wantFiles(want...)
		})
	}
}

func TestADiffSaysWhetherADatabaseChanged(t *testing.T) {
	for _, c := range []struct {
		writes  []string
		changed bool
	}{
		{[]string{"notes", "new", "a.db-wal", "", "a.db-shm", "opened"}, false},
		{[]string{"a.db", sqliteHeader + "new"}, true},
		{[]string{"a.db-wal", "a commit"}, true},
		{[]string{"x/second", database}, true},
	} {
		f := newFixture(t)
		f.write("a.db", database, "notes", "old")
		m := f.save()
		f.write(c.writes...)
		if got := must(f.Diff(f.ctx, DiffRequest{ID: m.ID, Mounts: f.req.Mounts}, nil)); slices.Contains(got.Databases, "vol") != c.changed {
			t.Errorf("after %q the databases are %q", c.writes, got.Databases)
		}
	}
}

func TestExclusionsAreMatchedThroughLinks(t *testing.T) {
	f := newFixture(t)
	f.req.Exclude = []string{"/current/token", "auth.json", "/data/keys/*.pem", "tmp", "loop"}
	f.req.Mounts = []Mount{{Source{Name: "vol", Target: "/data"}, f.path("data")}, {Source{Name: "other", Target: "/other"}, f.path("other")}}
	write := func(age string) {
		f.write("data/v[1]/token", age, "data/a/real", age, "other/k/a.pem", age, "data/v[1]/config", age, "data/z/config", age, "other/k/config", age)
	}
	write("old")
	for link, target := range map[string]string{"current": "v[1]", "z/auth.json": "../a/real", "keys": "/other/k", "tmp": ".", "loop": "loop"} {
		check(t, os.Symlink(target, f.path("data/"+link)))
	}
	excluding := f.save()
	today := f.req.Exclude
	f.req.Exclude = nil
	all := f.whole(f.save())
	all.Exclude = today
	for _, req := range []RestoreRequest{f.whole(excluding), all} {
		write("new")
		f.restore(req)
		f.wantFiles("data/v[1]/token", "new", "data/a/real", "new", "other/k/a.pem", "new", "data/v[1]/config", "old", "data/z/config", "old", "other/k/config", "old")
	}
}

func TestOnlyWhatIsCoveredTodayIsRestored(t *testing.T) {
	f := newFixture(t)
	f.write("memory/a", "old", "work/a", "old")
	m := f.save()
	f.write("memory/a", "new", "work/a", "new", "b", "new")
	f.req.Mounts[0].Paths = []string{"/data/memory"}
	f.restore(f.whole(m))
	f.wantFiles("memory/a", "old", "work/a", "new", "b", "new")
}

func TestExcludedFilesAreNotLeftLostOrUnreadableInSilence(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	f := newFixture(t)
	f.req.Exclude = []string{"auth.json", "session/", "token", "closed"}
	f.write("auth.json", "old", "session/x/key", "old", "token", "old", "closed", "old", "later", "old")
	run(t, "chown", "-R", "1000:1000", f.live)
	m := f.save()
	f.write("auth.json", "new", "session/x/key", "new", "later", "new")
	check(t, os.Rename(f.path("token"), f.path("token.v2")))
	check(t, os.Chmod(f.path("closed"), 0o600))
	run(t, "chown", "-R", "2000:2000", f.live)

	req := f.displace(m)
	req.Exclude = []string{"later"}
	result := f.restore(req)
	f.wantFiles("auth.json", "new", "session/x/key", "new", "closed", "old", "later", "new")
	if others := run(t, "find", f.live, "!", "-uid", "1000"); others != "" {
		t.Errorf("these have another owner: %s", others)
	}
	if got := fmt.Sprint(result.ExcludedGone.List, result.ExcludedClosed.List, result.ExcludedReowned.Count); got != "[/data/token] [/data/closed] 4" {
		t.Errorf("the result says %s", got)
	}
}

func TestTrustedAttributesComeBack(t *testing.T) {
	f := newFixture(t)
	f.write("layer/a", "old")
	if err := unix.Setxattr(f.path("layer"), "trusted.note", []byte("y"), 0); err != nil {
		t.Skipf("cannot set one: %v", err)
	}
	m, tree := f.save(), describe(t, f.live)
	check(t, os.RemoveAll(f.path("layer")))
	f.restore(f.whole(m))
	wantTree(t, "restored", f.live, tree)
}

func TestAFolderThatIsMovedAwayIsNoticed(t *testing.T) {
	f := newFixture(t)
	f.write("host/a", "old", "mounted/hidden", "")
	mount(t, f.path("host"), f.path("mounted"), "", unix.MS_BIND, "")
	f.req.Mounts = []Mount{{Source{Name: "/srv/data", Target: "/data"}, f.path("mounted")}}
	m := f.save()
	check(t, f.FirstPass(f.ctx, f.req, nil))
	check(t, os.Rename(f.path("host"), f.path("host.old")))
	wantError(t, f.SecondPass(f.ctx, nil), ErrReplaced)
	_, err := f.Restore(f.ctx, f.whole(m), nil)
	wantError(t, err, ErrReplaced)
}

func TestLastWriteCountsExcludedFilesToo(t *testing.T) {
	f := newFixture(t)
	f.req.Mounts[0].Exclude = []string{"cache"}
	f.write("a", "", "cache/x", "")
	want := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	check(t, os.Chtimes(f.path("cache/x"), want, want))
	if got := must(f.LastWrite(f.ctx, f.req.Mounts, nil)); !got.Equal(want) {
		t.Errorf("the last write was at %v", got)
	}
	check(t, f.Sync(f.ctx, f.req.Mounts))
	if f.Sync(f.ctx, []Mount{{At: f.path("gone")}}) == nil {
		t.Error("synced a mount that is gone")
	}
}
