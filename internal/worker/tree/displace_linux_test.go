package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// displace saves the data as a failed release left it, and returns the request that rewinds it.
func (f *fixture) displace(to Manifest) RestoreRequest {
	req := f.whole(to)
	req.Held = []string{must(f.Save(f.ctx, f.req, Info{Reason: ReasonDisplaced}, nil)).ID}
	return req
}

// contents returns the content of each regular file under the tops, and where it is.
func contents(tops ...string) map[string]string {
	found := map[string]string{}
	for _, top := range tops {
		_ = filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.Type().IsRegular() {
				text, _ := os.ReadFile(path) // another writer may just have removed it
				found[string(text)] = must(filepath.Rel(top, path))
			}
			return nil
		})
	}
	return found
}

// copies returns the data folders of all checkpoints.
func (f *fixture) copies() (tops []string) {
	for _, m := range must(List(f.dir)) {
		for _, source := range m.Sources {
			tops = append(tops, copyPath(f.dir, m.ID, source))
		}
	}
	return tops
}

func (f *fixture) wantWhole() {
	f.t.Helper()
	for _, m := range must(List(f.dir)) {
		if got := must(f.Verify(f.ctx, m.ID, nil)); got.Damaged > 0 {
			f.t.Fatalf("checkpoint %+v has the problems %q", m, got.Problems)
		}
	}
}

func TestWhatChangesAfterTheDisplacedCopyIsSavedAgain(t *testing.T) {
	f := newFixture(t)
	f.write("config", "old", "notes", "old", "same", "old")
	m := f.save()
	f.write("config", "the release's", "notes", "the release's", "junk", "the release's")
	req := f.displace(m)
	before := must(os.Stat(f.path("notes")))
	f.write("notes", "a person's...", "repo/objects/1", "a commit")
	check(t, os.Chtimes(f.path("notes"), before.ModTime(), before.ModTime()))

	result := f.restore(req)
	f.wantFiles("config", "old", "notes", "old", "same", "old")
	if len(result.Partial) != 1 || !slices.Equal(result.Deleted.List, []string{"/data/junk", "/data/repo/objects/1"}) {
		t.Fatalf("the result is %+v", result)
	}
	late := must(Read(f.dir, result.Partial[0]))
	if !late.Partial || late.Files != 2 || late.Reason != ReasonDisplaced {
		t.Errorf("the partial checkpoint is %+v", late)
	}
	f.wantWhole()

	f.restore(f.whole(must(Read(f.dir, req.Held[0]))))
	f.restore(f.whole(late))
	f.wantFiles("config", "the release's", "notes", "a person's...", "same", "old", "junk", "the release's", "repo/objects/1", "a commit")
}

func TestARestoreThatNobodyDisturbsMakesNoCheckpoint(t *testing.T) {
	f := newFixture(t)
	s := scrambler{rand.New(rand.NewPCG(5, 5)), f.live}
	s.change(80)
	m := f.save()
	s.change(80)
	if result := f.restore(f.displace(m)); result.Partial != nil || result.Removed == 0 {
		t.Errorf("the result is %+v", result)
	}
}

func TestWithNoRoomOnlyWhatMayBeLostIsReplaced(t *testing.T) {
	f := newFixtureAt(t, t.TempDir(), smallDisk(t, "1m"))
	f.write("config", "old")
	req := f.whole(f.save())
	large := strings.Repeat("1", 2<<20)
	f.write("config", "new", "commit", large)
	_, err := f.Restore(f.ctx, req, nil)
	wantError(t, err, ErrNoRoom)
	f.wantFiles("config", "old", "commit", large)

	req.MayLose = []string{"vol"}
	if result := f.restore(req); result.Lost != 1 {
		t.Errorf("the result is %+v", result)
	}
	f.wantFiles("config", "old")
	f.wantWhole()
}

func TestAFileThatIsOpenForWritingIsNotDeleted(t *testing.T) {
	f := newFixture(t)
	m := f.save()
	f.write("out/report", "begun")
	file := must(os.OpenFile(f.path("out/report"), os.O_WRONLY|os.O_APPEND, 0))
	defer closeFile(file)
	result := f.restore(f.displace(m))
	must(file.WriteString(", and ended"))
	f.wantFiles("out/report", "begun, and ended")
	if !slices.Equal(result.Busy.List, []string{"/data/out/report"}) || result.Removed != 0 {
		t.Errorf("the result is %+v", result)
	}
}

// atEachStep is a context that calls a function whenever a walk asks whether it has been cancelled.
type atEachStep struct {
	context.Context
	mu   sync.Mutex
	step func() error
}

func (c *atEachStep) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.step()
}

// A write can come between any two steps of a restore, also through a file that was open before.
func TestAWriteAtAnyStepOfAPatchIsKept(t *testing.T) {
	const size = spanSize / 16
	for at := 0; ; at++ {
		f := newFixture(t)
		f.write("db", strings.Repeat("a", size))
		m := f.save()
		f.write("db", strings.Repeat("b", size))
		req, steps := f.displace(m), 0
		_, err := restore(&meter{ctx: &atEachStep{Context: f.ctx, step: func() error {
			if steps++; steps-1 == at {
				if file, err := os.OpenFile(f.path("db"), os.O_WRONLY|unix.O_NONBLOCK, 0); err == nil {
					must(file.WriteAt([]byte("a person's"), size/2))
					closeFile(file)
				} else {
					at = -at // the lease held the writer back
				}
			}
			return nil
		}}}, f.dir, req)
		check(t, err)
		if at < 0 {
			at = -at
			continue
		}
		if steps <= at {
			return
		}
		all := slices.Collect(maps.Keys(contents(append(f.copies(), f.live)...)))
		if !slices.ContainsFunc(all, func(text string) bool { return strings.Contains(text, "a person's") }) {
			t.Fatalf("a write at step %d is lost", at)
		}
	}
}

// writers are a person, another container and the release. Every version that they write is unique, and is owed back
// until one of them overwrites or deletes it.
type writers struct {
	*rand.Rand
	top      string
	versions int
	owed     map[string]bool
}

func (w *writers) somePath() string {
	path := w.top
	for range 1 + w.IntN(3) {
		path = filepath.Join(path, string("abcd"[w.IntN(4)]))
	}
	return path
}

// act does not wait for a lease, since it runs on the goroutine that holds it.
func (w *writers) act(who string) {
	path := w.somePath()
	replaced := map[string]string{}
	_ = filepath.WalkDir(path, func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return nil
		}
		file, err := os.OpenFile(name, os.O_RDWR|unix.O_NONBLOCK, 0)
		if err != nil {
			replaced = nil
			return err
		}
		closeFile(file)
		replaced[name] = string(must(os.ReadFile(name)))
		return nil
	})
	if replaced == nil {
		return
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o755) // a file may be in the way, and the act then fails
	w.versions++
	text := fmt.Sprintf("version %04d by %-9s %s", w.versions, who, strings.Repeat(".", w.IntN(2)*w.IntN(3)*5000))
	var err error
	switch w.IntN(6) {
	case 0:
		text, err = "", os.RemoveAll(path)
	case 1:
		if from := w.somePath(); from != path && !strings.HasPrefix(from, path+"/") {
			text, err = "", unix.Rename(from, path)
		} else {
			err = fs.ErrInvalid
		}
	case 2: // as an editor saves
		draft := filepath.Join(filepath.Dir(w.top), "draft")
		err = errors.Join(os.WriteFile(draft, []byte(text), 0o644), unix.Rename(draft, path))
	default:
		err = os.WriteFile(path, []byte(text), 0o644)
	}
	if err != nil {
		return
	}
	for _, old := range replaced {
		delete(w.owed, old)
	}
	if text != "" {
		w.owed[text] = true
	}
}

func TestEveryVersionThatARestoreReplacesCanBeHadBack(t *testing.T) {
	var kills, full, late int
	for seed := range uint64(10) {
		// Both disks are in memory, so that the syncs cost nothing.
		f := newFixtureAt(t, filepath.Join(smallDisk(t, "16m"), "live"), smallDisk(t, "8m"))
		check(t, os.Mkdir(f.live, 0o755))
		w := &writers{Rand: rand.New(rand.NewPCG(seed, 6)), top: f.live, owed: map[string]bool{}}
		filler := filepath.Join(f.dir, "filler")
		// call runs a call while the others write. It may be killed, and its disk may fill.
		call := func(do func(*meter) error) error {
			killed, killAt, fillAt := false, w.IntN(700), w.IntN(500)
			err := do(&meter{ctx: &atEachStep{Context: f.ctx, step: func() error {
				if killAt--; killAt < 0 {
					killed = true
					return context.Canceled
				}
				if fillAt--; fillAt == 0 {
					_ = os.WriteFile(filler, make([]byte, 8<<20), 0o600) // it fails once the disk is full
				}
				if w.IntN(8) == 0 {
					w.act([]string{"a person", "a sidecar"}[w.IntN(2)])
				}
				return nil
			}}})
			switch {
			case killed:
				kills++
			case isNoRoom(err):
				full++
			case err != nil && !errors.Is(err, errChanged):
				t.Fatalf("seed %d: %v", seed, err)
			}
			check(t, removeIfThere(filler))
			kept := contents(append(f.copies(), f.live)...)
			for version := range w.owed {
				if _, found := kept[version]; !found {
					t.Fatalf("seed %d: %.30s is lost, after a call that ended with %v", seed, version, err)
				}
			}
			return err
		}
		save := func(reason Reason) (m Manifest, err error) {
			err = call(func(meter *meter) (err error) {
				m, err = new(worker).save(meter, f.dir, f.req, Info{Reason: reason})
				return err
			})
			return m, err
		}
		for range 6 {
			m, err := save(ReasonChange)
			for range 25 {
				w.act("a release")
			}
			if err != nil {
				continue
			}
			req := f.whole(m)
			if displaced, err := save(ReasonDisplaced); err == nil {
				req.Held = []string{displaced.ID}
			}
			for try := 0; try < 20 && call(func(meter *meter) error {
				result, err := restore(meter, f.dir, req)
				late += len(result.Partial)
				return err
			}) != nil; try++ {
			}
		}
		f.wantWhole()
	}
	if kills < 5 || full < 5 || late < 20 {
		t.Errorf("the histories had only %d kills, %d full disks and %d partial checkpoints", kills, full, late)
	}
}

// Here the writer runs at the same time as the restore, so it also falls between any two system calls.
func TestNothingThatAProgramWritesBesideARestoreIsLost(t *testing.T) {
	f := newFixtureAt(t, smallDisk(t, "64m"), smallDisk(t, "64m"))
	f.write("log", "")
	m := f.save()
	stop, written := new(atomic.Bool), make(chan int)
	go func() {
		i := 0
		for ; i < 1500 && !stop.Load(); i++ {
			log := must(os.OpenFile(f.path("log"), os.O_WRONLY|os.O_APPEND, 0))
			must(fmt.Fprintf(log, "line %d\n", i))
			closeFile(log)
			if err := os.WriteFile(f.path(fmt.Sprint(i)), fmt.Appendf(nil, "file %d", i), 0o644); err != nil {
				panic(err)
			}
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 100_000}, nil)
		}
		written <- i
	}()
	req := f.whole(m)
	for range 20 {
		tick()
		f.restore(req)
	}
	stop.Store(true)
	count := <-written
	kept := contents(append(f.copies(), f.live)...)
	all := strings.Join(slices.Collect(maps.Keys(kept)), "")
	for i := range count {
		if _, found := kept[fmt.Sprint("file ", i)]; !found || !strings.Contains(all, fmt.Sprintf("line %d\n", i)) {
			t.Fatalf("write %d of %d is lost; its file was found: %v", i, count, found)
		}
	}
}
