package tree

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func TestManifestIsOpenAndDataIsClosed(t *testing.T) {
	defer unix.Umask(unix.Umask(0o077))
	f := newFixture(t)
	f.write("a", "12345", "x/b", "678")
	check(t, os.Link(f.path("a"), f.path("x/a")))
	info := Info{ReasonDisplaced, "app:1", "sha256:1", "rev", "hash", "a note", "container", true, true, "key", "20260101-000000-abcd", []string{"a", "b"}, []string{"a"}}
	m := must(f.Save(f.ctx, f.req, info, nil))
	if !reflect.DeepEqual(m.Info, info) || m.ID != info.SharedID || m.Files != 3 || m.Bytes != 8 || m.AddedBytes != 8 || m.Sources[0].Folder != "data" {
		t.Errorf("saved %+v", m)
	}
	if list := must(List(f.dir)); !reflect.DeepEqual(list, []Manifest{m}) {
		t.Errorf("listed %+v, want %+v", list, m)
	}
	for name, want := range map[string]uint32{".": 0o755, manifestName: 0o644, dataName: 0o700} {
		if got := sysStat(filepath.Join(f.dir, m.ID, name)).Mode & 0o777; got != want {
			t.Errorf("%s has the mode %o, want %o", name, got, want)
		}
	}
}

func TestListReportsADamagedManifest(t *testing.T) {
	f := newFixture(t)
	damaged, whole := f.save(), f.save()
	check(t, os.Remove(filepath.Join(f.dir, damaged.ID, manifestName)))
	if list, err := List(f.dir); err == nil || errors.Is(err, ErrNotFound) || len(list) != 1 {
		t.Errorf("listed %v, %v", list, err)
	}
	check(t, f.Remove(f.ctx, damaged.ID))
	f.wantOnly(whole)
}

func TestUnchangedFilesAreLinked(t *testing.T) {
	f := newFixture(t)
	f.write("same", "1", "touched", "22", "mode", "4444", "late", "88888888")
	check(t, os.Link(f.path("same"), f.path("same2")))
	first, tree := f.save(), describe(t, f.live)
	check(t, os.Chmod(f.path("touched"), 0o644)) // only its ctime changes
	second := f.save(func() {
		check(t, os.Chmod(f.path("mode"), 0o600))
		f.write("late", "99999999")
	})
	if second.AddedBytes != 12 || second.Bytes != 15 || second.Sequence != 2 {
		t.Errorf("the second checkpoint is %+v", second)
	}
	for _, name := range []string{"/same", "/same2", "/touched"} {
		if sysStat(f.copyOf(first)+name).Ino != sysStat(f.copyOf(second)+name).Ino {
			t.Errorf("%s was copied again", name)
		}
	}
	wantTree(t, "the older checkpoint", f.copyOf(first), tree)
}

func TestStampedFilesAreNotRead(t *testing.T) {
	f := newFixture(t)
	if before := must(syncForStamps(f.live, 0)); before.IsZero() {
		t.Skip("the temporary folder is in memory")
	}
	f.write("a", "12345")
	tick()
	d, first, second := must(newDraft(f.dir, f.req, 0)), &meter{ctx: f.ctx}, &meter{ctx: f.ctx}
	check(t, d.pass(first, true, false))
	check(t, d.pass(second, false, true))
	if first.done.Bytes != 2*5 || second.done.Bytes != 0 {
		t.Errorf("the passes read %d and %d bytes", first.done.Bytes, second.done.Bytes)
	}
}

func TestLargeFileIsMendedBlockByBlock(t *testing.T) {
	f := newFixture(t)
	const size = 2*spanSize + 100
	check(t, os.WriteFile(f.path("db"), bytes.Repeat([]byte{1}, size), 0o600))
	db := must(os.OpenFile(f.path("db"), os.O_WRONLY, 0))
	defer closeFile(db)
	edit := func(data string) {
		for _, off := range []int64{0, spanSize - 1, size - 2} {
			must(db.WriteAt([]byte(data), off))
		}
	}
	m, tree := f.save(func() { edit("ab") }), describe(t, f.live)
	edit("cd")
	if result := f.restore(f.whole(m)); result.WrittenBytes != 3*blockSize+100 {
		t.Errorf("the restore wrote %d bytes", result.WrittenBytes)
	}
	wantTree(t, "restored", f.live, tree)
}

func TestOpenDatabaseIsCopiedBeforeTheAgentStops(t *testing.T) {
	f := newFixture(t)
	f.write("db", strings.Repeat("1", spanSize), "db-wal", "1", "busy table", strings.Repeat("2", 2*spanSize), "old table", strings.Repeat("3", 4*spanSize))
	for _, name := range []string{"db", "old table"} {
		must(0, os.Chtimes(filepath.Join(f.live, name), time.Time{}, time.Now().Add(-24*time.Hour)))
	}
	f.save()
	if m := f.save(); m.AddedBytes != 0 {
		t.Errorf("for an agent that is only paused, %d bytes were added", m.AddedBytes)
	}
	f.req.WillStop = true
	if m := f.save(); m.AddedBytes != 3*spanSize {
		t.Errorf("for an agent that stops, %d bytes were added", m.AddedBytes)
	}
}

func TestSaveKeepsDisplacedDataOnce(t *testing.T) {
	f := newFixture(t)
	f.write("a", "what the failed release wrote")
	first := must(f.Save(f.ctx, f.req, Info{Reason: ReasonDisplaced, OnceKey: "k"}, nil))
	f.write("a", "half restored")
	recovering, _ := startWorker(t, f.dir)
	if again := must(recovering.Save(f.ctx, f.req, first.Info, nil)); again.ID != first.ID {
		t.Errorf("saved again, as %s", again.ID)
	}
	f.wantOnly(first, must(f.Save(f.ctx, f.req, Info{Reason: ReasonDisplaced, OnceKey: "other"}, nil)))
}

func TestMaxSizeFailsEitherPass(t *testing.T) {
	f := newFixture(t)
	f.req.MaxSize, f.req.Exclude = 10, []string{"cache"}
	f.write("a", "1234567890", "cache", "does not count")
	check(t, f.FirstPass(f.ctx, f.req, nil))
	f.write("b", "1")
	wantError(t, f.SecondPass(f.ctx, nil), ErrTooLarge)
	wantError(t, f.FirstPass(f.ctx, f.req, nil), ErrTooLarge)
	f.wantOnly()
}

func TestFullDiskLosesNoOlderCheckpoint(t *testing.T) {
	f := newFixtureAt(t, t.TempDir(), smallDisk(t, "2m"))
	f.req.Reserve = 1 << 20
	f.write("db", strings.Repeat("1", 600<<10))
	old, tree := f.save(), describe(t, f.live)
	f.write("new", strings.Repeat("2", 600<<10)) // it would fit, but for the reserve
	wantError(t, f.FirstPass(f.ctx, f.req, nil), ErrNoRoom)
	f.wantOnly(old)

	check(t, os.Remove(f.path("new")))
	check(t, f.FirstPass(f.ctx, f.req, nil))
	filler := filepath.Join(f.dir, "filler")
	wantError(t, os.WriteFile(filler, make([]byte, 2<<20), 0o600), unix.ENOSPC)
	f.write("db", strings.Repeat("3", 600<<10))
	wantError(t, f.SecondPass(f.ctx, nil), ErrNoRoom)
	check(t, f.Discard(f.ctx))
	_, err := f.Save(f.ctx, f.req, Info{Reason: ReasonDisplaced}, nil)
	wantError(t, err, ErrNoRoom)

	req := f.whole(old)
	req.MayLose = []string{"vol"}
	f.restore(req)
	wantTree(t, "restored", f.live, tree)
	check(t, os.Remove(filler))
	f.wantOnly(old)
}

func TestSourcesGetFoldersOfTheirOwn(t *testing.T) {
	f := newFixture(t)
	f.req.Mounts = nil
	for i, target := range []string{"/var/lib/app", "/var/lib/app", "/root/.app", "/"} {
		f.req.Mounts = append(f.req.Mounts, Mount{Source{Name: fmt.Sprint(i), Target: target}, t.TempDir()})
	}
	var folders []string
	for _, source := range f.save().Sources {
		folders = append(folders, source.Folder)
	}
	if got := strings.Join(folders, " "); got != "var-lib-app var-lib-app-2 root-.app root" {
		t.Errorf("the folders are %s", got)
	}
}

func TestRemoveAndSweep(t *testing.T) {
	f := newFixture(t)
	f.write("x/a", "1")
	first, second := f.save(), f.save()
	for _, id := range []string{"", ".", "..", "../" + filepath.Base(f.live), "20200101-000000-0000"} {
		wantError(t, f.Remove(f.ctx, id), ErrNotFound)
	}
	check(t, f.Remove(f.ctx, first.ID))
	wantTree(t, "the checkpoint that linked to it", f.copyOf(second), describe(t, f.live))

	third := f.save(func() {
		must(newDraft(f.dir, f.req, 0)) // as a killed worker leaves it
		check(t, f.Sweep(f.ctx))
	})
	f.wantOnly(second, third)
}

func TestTheFilesOfARemovedCheckpointCountForTheNextThatHasThem(t *testing.T) {
	f := newFixture(t)
	f.write("oldest", "1", "changes", "22")
	first := f.save()
	f.write("later", "4444", "changes", "88888888")
	second, third, fourth := f.save(), f.save(), f.save()
	for _, step := range []struct {
		gone Manifest
		want int64
	}{{second, 12}, {first, 13}} {
		check(t, f.Remove(f.ctx, step.gone.ID))
		if next, last := must(Read(f.dir, third.ID)), must(Read(f.dir, fourth.ID)); next.AddedBytes != step.want || last.AddedBytes != 0 {
			t.Errorf("they add %d and %d bytes, want %d and 0", next.AddedBytes, last.AddedBytes, step.want)
		}
	}
	if got := must(f.Verify(f.ctx, third.ID, nil)); got.Damaged > 0 {
		t.Errorf("verifying gave %+v", got)
	}
}
