package tree

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// rot changes a file's first byte, and nothing that stat shows.
func rot(t *testing.T, path string) {
	before := must(os.Stat(path))
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer closeFile(file)
	must(file.WriteAt([]byte("#"), 0))
	check(t, os.Chtimes(path, before.ModTime(), before.ModTime()))
}

func TestADamagedCopyIsRefusedBeforeTheFirstWrite(t *testing.T) {
	for want, damage := range map[string]func(copied string){
		`"/data/z" does not match`: func(copied string) { rot(t, copied+"/z") },
		`"/data/z" has 1 bytes`:    func(copied string) { check(t, os.Truncate(copied+"/z", 1)) },
		`"/data/x/b" is missing`:   func(copied string) { check(t, os.RemoveAll(copied+"/x")) },
		`"/data/empty" is missing`: func(copied string) { check(t, os.Remove(copied+"/empty")) },
		`"/data/y" is not in its`:  func(copied string) { check(t, os.WriteFile(copied+"/y", nil, 0o644)) },
		"list of files is missing": func(copied string) { check(t, os.Remove(copied+"/../../"+listName)) },
		`"/data/a" is not in its`:  func(copied string) { check(t, os.Truncate(copied+"/../../"+listName, 0)) },
		"line 1 of its list":       func(copied string) { check(t, os.WriteFile(copied+"/../../"+listName, []byte("?\n"), 0o600)) },
	} {
		f := newFixture(t)
		f.write("a", "old", "x/b", "old", "z", "old")
		check(t, os.Mkdir(f.path("empty"), 0o755))
		m := f.save()
		f.wantWhole()
		f.write("a", "new", "z", "new")
		damage(f.copyOf(m))
		tree, req := describe(t, f.live), f.whole(m)
		for _, req.DryRun = range []bool{true, false} {
			_, err := f.Restore(f.ctx, req, nil)
			if wantError(t, err, ErrDamaged); !strings.Contains(err.Error(), want) {
				t.Errorf("the error is %v, want %s", err, want)
			}
		}
		wantTree(t, want, f.live, tree)
		f.wantOnly(m)
		if got := must(f.Verify(f.ctx, m.ID, nil)); got.Damaged == 0 {
			t.Errorf("%s, and verifying gave %+v", want, got)
		}
	}
}

func TestWhatIsWholeOfADamagedCopyCanBeRestored(t *testing.T) {
	f := newFixture(t)
	f.write("a", "old", "b", "old")
	m := f.save()
	check(t, os.Remove(f.copyOf(m)+"/b"))
	f.write("a", "new", "b", "new")
	f.restore(RestoreRequest{ID: m.ID, Held: []string{f.save().ID}, Mounts: f.req.Mounts, Paths: []string{"/data/a"}})
	f.wantFiles("a", "old", "b", "new")
}

func TestRotDoesNotSpreadToNewCheckpoints(t *testing.T) {
	for _, list := range []string{"whole", "without checksums", "gone"} {
		f := newFixture(t)
		f.write("a", "sound", "b", "sound")
		tick()
		var old Manifest
		if list == "without checksums" {
			old = must(f.Save(f.ctx, f.req, Info{}, nil))
		} else if old = f.save(); list == "gone" {
			check(t, os.Remove(filepath.Join(f.dir, old.ID, listName)))
		}
		rot(t, f.copyOf(old)+"/a")
		m := f.save()
		wantTree(t, "with a list that is "+list, f.copyOf(m), describe(t, f.live))
		if got := must(f.Verify(f.ctx, m.ID, nil)); m.AddedBytes != 5 || got.Damaged+got.Unsummed > 0 {
			t.Errorf("with a list that is %s, %d bytes were added, and verifying gave %+v", list, m.AddedBytes, got)
		}
	}
}

func TestTheCheckAheadVouchesForNoRottenCopy(t *testing.T) {
	f := newFixture(t)
	f.write("a", "sound", "b", "sound")
	old := f.save()
	rot(t, f.copyOf(old)+"/a")
	ahead := startCheckAhead(f.ctx, filepath.Join(f.dir, old.ID), old.Sources[0].Folder, f.copyOf(old))
	defer ahead.stop()
	ahead.running.Wait()
	if a, b := ahead.foundWhole(keyOf([]string{"a"})), ahead.foundWhole(keyOf([]string{"b"})); a || !b {
		t.Errorf("the rotten copy is found whole: %v; the sound one: %v", a, b)
	}
}

func TestARottenDisplacedCopyDoesNotCountAsKept(t *testing.T) {
	f := newFixture(t)
	m := f.save()
	f.write("work", "a person's")
	tick()
	req := f.displace(m)
	rot(t, f.copyOf(must(Read(f.dir, req.Held[0])))+"/work")
	f.restore(req)
	if contents(f.copies()...)["a person's"] != "work" {
		t.Error("the file is lost")
	}
}

func TestChecksumsOfTheSecondPassAreFilledInAfterwards(t *testing.T) {
	f := newFixture(t)
	f.write("early", "1", "late", "1")
	m := f.save(func() { f.write("late", "2") })
	if got := must(f.Verify(f.ctx, m.ID, nil)); !NeedsSums(f.dir, m.ID) || got.Unsummed != 1 || got.Damaged != 0 {
		t.Fatalf("verifying gave %+v", got)
	}
	check(t, f.FillSums(f.ctx, m.ID, nil))
	rot(t, f.copyOf(m)+"/late")
	if got := must(f.Verify(f.ctx, m.ID, nil)); NeedsSums(f.dir, m.ID) || got.Unsummed != 0 || got.Damaged != 1 {
		t.Errorf("verifying gave %+v", got)
	}
}

// withoutList is an export of a checkpoint that a release from before the lists made.
const withoutList = "testdata/without-list.tar"

func TestACheckpointWithoutAListIsCheckedByItsCounts(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, who owns its files")
	}
	f := newFixture(t)
	run(t, "tar", "-C", f.dir, "-xpf", withoutList)
	m := must(List(f.dir))[0]
	f.write("config", "new", "auth.json", "new")
	f.restore(f.whole(m))
	f.wantFiles("config", "old", "memory/config", "old", "memory/a", "first", "memory/b", "second", "auth.json", "new")
	if got := must(f.Verify(f.ctx, m.ID, nil)); got.Damaged != 0 || got.Unsummed != 5 {
		t.Errorf("verifying gave %+v", got)
	}
	check(t, os.Remove(f.copyOf(m)+"/memory/b"))
	_, err := f.Restore(f.ctx, f.whole(m), nil)
	wantError(t, err, ErrDamaged)
}
