package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// scrambler changes a tree at random. It ignores the errors of changes that make no sense, such as moving a folder
// into itself.
type scrambler struct {
	*rand.Rand
	top string
}

// Few names, so that one kind often takes another's place.
var oddNames = []string{"a", "b", "c", "d", "e", "caf\xe9\xff", "two\nlines", "-r *"}

// An ACL that lets user 1234 read, and the file capability cap_net_raw=ep.
const (
	someACL        = "\x02\x00\x00\x00\x01\x00\x07\x00\xff\xff\xff\xff\x02\x00\x04\x00\xd2\x04\x00\x00\x04\x00\x04\x00\xff\xff\xff\xff\x10\x00\x04\x00\xff\xff\xff\xff\x20\x00\x00\x00\xff\xff\xff\xff"
	someCapability = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

func (s scrambler) pick(wanted func(fs.FileMode) bool) string {
	var paths []string
	_ = filepath.WalkDir(s.top, func(path string, d fs.DirEntry, err error) error {
		if err == nil && wanted(d.Type()) {
			paths = append(paths, path)
		}
		return nil
	})
	if len(paths) == 0 {
		return ""
	}
	return paths[s.IntN(len(paths))]
}

// bytes has no zeros, which a hole could stand for.
func (s scrambler) bytes(n int) []byte {
	return bytes.Repeat([]byte{byte(1 + s.IntN(255))}, n)
}

func (s scrambler) change(times int) {
	for range times {
		s.changeOnce()
	}
}

func (s scrambler) changeOnce() {
	fresh := filepath.Join(s.pick(fs.FileMode.IsDir), oddNames[s.IntN(len(oddNames))])
	file := s.pick(fs.FileMode.IsRegular)
	anything := s.pick(func(fs.FileMode) bool { return true })
	noLink := s.pick(func(m fs.FileMode) bool { return m != fs.ModeSymlink })
	switch s.IntN(20) {
	case 0, 1, 2:
		if f, err := os.OpenFile(fresh, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = f.Write(s.bytes(s.IntN(3) * s.IntN(9000)))
			closeFile(f)
		}
	case 3, 4:
		_ = os.Mkdir(fresh, 0o755)
	case 5:
		_ = os.Symlink([]string{"a", "../b", "nowhere\xff"}[s.IntN(3)], fresh)
	case 6:
		_ = unix.Mkfifo(fresh, 0o640)
	case 7, 8:
		_ = os.Link(anything, fresh)
	case 9:
		_ = unix.Rename(anything, fresh)
	case 10:
		if anything != s.top {
			_ = os.RemoveAll(anything)
		}
	case 11:
		_ = unix.Chmod(noLink, s.Uint32N(0o10000)|0o700)
	case 12:
		_ = os.Lchown(anything, s.IntN(3)*1000, s.IntN(3)*1000)
	case 13:
		t := unix.NsecToTimespec(s.Int64N(2) * 1_234_567_890_123_456_789)
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, anything, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
	case 14:
		attribute := [][2]string{
			{"user.a", ""}, {"user.a", string(s.bytes(9))}, {"user.b=%", "\x00"}, {"security.capability", someCapability},
			{"system.posix_acl_access", someACL}, {"system.posix_acl_default", someACL},
		}[s.IntN(6)]
		if unix.Lremovexattr(noLink, attribute[0]) != nil {
			_ = unix.Lsetxattr(noLink, attribute[0], []byte(attribute[1]), 0)
		}
	case 15: // split a hard link, leaving the same content and attributes
		if file != "" && exec.Command("cp", "-a", "--sparse=always", file, file+".new").Run() == nil {
			_ = os.Rename(file+".new", file)
		}
	default:
		s.edit(file)
	}
}

func (s scrambler) edit(file string) {
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer closeFile(f)
	before := must(f.Stat())
	switch s.IntN(5) {
	case 0:
		_ = f.Truncate(s.Int64N(80) * blockSize)
	case 1:
		_, _ = f.WriteAt(s.bytes(1+s.IntN(3*blockSize)), s.Int64N(80)*blockSize)
	case 2:
		_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, s.Int64N(3)*blockSize, blockSize)
	default: // as cp -p does: new content with the same size and mtime
		_, _ = f.WriteAt(s.bytes(int(min(before.Size(), 10))), 0)
		_ = os.Chtimes(file, before.ModTime(), before.ModTime())
	}
}

func TestRandomTreesComeBackExactly(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := scrambler{rand.New(rand.NewPCG(seed, 1)), f.live}
			s.change(80)
			var (
				saved []Manifest
				trees []map[string]string
			)
			for round := range 3 {
				tick()
				during := make(chan struct{})
				go func() {
					defer close(during)
					s.change(round * 10)
				}()
				err := f.FirstPass(f.ctx, f.req, nil)
				<-during
				check(t, err)
				s.change(15)
				check(t, f.SecondPass(f.ctx, nil))
				saved = append(saved, must(f.Commit(f.ctx, Info{Reason: ReasonManual})))
				trees = append(trees, describe(t, f.live))
				s.change(15)
			}
			for _, i := range []int{2, 0, 1} {
				f.restore(f.whole(saved[i]))
				wantTree(t, fmt.Sprint("restored ", i), f.live, trees[i])
				if again := f.restore(f.whole(saved[i])); len(again.List) > 0 || again.WrittenBytes > 0 {
					t.Fatalf("a second restore changed %+v", again)
				}
				s.change(15)
			}
			for i, m := range saved {
				wantTree(t, fmt.Sprint("the copy of ", i), f.copyOf(m), trees[i])
			}
		})
	}
}

// cutAfter is a context that ends after it has been asked a number of times.
type cutAfter struct {
	context.Context
	left int
}

func (c *cutAfter) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestRestoreCutAtAnyPointCanBeRepeated(t *testing.T) {
	f := newFixture(t)
	scramble := func(seed uint64) { scrambler{rand.New(rand.NewPCG(seed, 2)), f.live}.change(50) }
	scramble(1)
	old, oldTree := f.save(), describe(t, f.live)
	scramble(2)
	latest, latestTree := f.save(), describe(t, f.live)

	// walk is a restore without its check and its syncs, which a busy disk makes slow.
	walk := func(ctx context.Context, m Manifest) error {
		r := &restoration{RestoreRequest: f.whole(m), meter: &meter{ctx: ctx}, dir: f.dir, manifest: m, links: new(links)}
		r.known = readStamps(filepath.Join(f.dir, m.ID))
		check(t, r.plan())
		return r.write()
	}
	for cut := 0; ; cut++ {
		err := walk(&cutAfter{f.ctx, cut}, old)
		if err == nil {
			if cut < 20 {
				t.Fatalf("a restore has only %d steps", cut)
			}
			return
		}
		if !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		if cut%2 == 0 {
			check(t, walk(f.ctx, old))
			wantTree(t, fmt.Sprint("repeated after step ", cut), f.live, oldTree)
		}
		check(t, walk(f.ctx, latest))
		wantTree(t, fmt.Sprint("undone after step ", cut), f.live, latestTree)
	}
}

func TestSecondPassCutAtAnyPointCanBeRepeated(t *testing.T) {
	f := newFixture(t)
	s := scrambler{rand.New(rand.NewPCG(3, 3)), f.live}
	s.change(60)
	tick()
	d := must(newDraft(f.dir, f.req, 0))
	check(t, d.pass(&meter{ctx: f.ctx}, true, false))
	for cut := range 40 {
		s.change(3)
		if err := d.pass(&meter{ctx: &cutAfter{f.ctx, cut}}, false, true); err != nil {
			if _, err := d.commit(f.ctx, Info{}); err == nil {
				t.Fatal("committed a pass that was cut")
			}
		}
		s.change(3)
		check(t, d.pass(&meter{ctx: f.ctx}, false, true))
		wantTree(t, fmt.Sprint("after step ", cut), filepath.Join(d.path, dataName, "data"), describe(t, f.live))
	}
}

func TestCopyAndExportComeBackWithoutDrover(t *testing.T) {
	f := newFixture(t)
	scrambler{rand.New(rand.NewPCG(4, 4)), f.live}.change(200)
	f.save()
	m := f.save()
	out := t.TempDir()
	run(t, "cp", "-a", f.copyOf(m), out+"/cp")
	wantTree(t, "cp -a", out+"/cp", describe(t, f.live))

	var archive bytes.Buffer
	check(t, f.Export(f.ctx, m.ID, &archive))
	check(t, os.WriteFile(out+"/tar", archive.Bytes(), 0o600))
	// tar itself compares content, owners, modes, times and links.
	run(t, "tar", "-C", f.dir, "--numeric-owner", "--compare", "-f", out+"/tar")
	run(t, "tar", "-C", out, "--numeric-owner", "--xattrs", "--xattrs-include=user.*", "-xpf", out+"/tar")
	if got := must(Read(out, m.ID)); got.Files != m.Files {
		t.Errorf("the exported manifest is %+v", got)
	}
	if got, want := len(describe(t, copyPath(out, m.ID, m.Sources[0]))), len(describe(t, f.live)); got != want {
		t.Errorf("the export holds %d entries, want %d", got, want)
	}
}

func TestWritesThroughMappedPagesAreSaved(t *testing.T) {
	onDisk, inMemory := testing.TB.TempDir, func(t testing.TB) string { return smallDisk(t, "4m") }
	for name, c := range map[string]struct{ live, dir func(testing.TB) string }{
		"one disk":                       {onDisk, onDisk},
		"data in memory":                 {inMemory, onDisk},
		"checkpoints on a separate disk": {onDisk, inMemory}, // whose sync does not clean the data's pages
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixtureAt(t, c.live(t), c.dir(t))
			f.write("db", "0")
			file := must(os.OpenFile(f.path("db"), os.O_RDWR, 0))
			defer closeFile(file)
			page := must(unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
			defer func() { check(t, unix.Munmap(page)) }()
			wantSaved := func(m Manifest, want string) {
				t.Helper()
				if got := must(os.ReadFile(f.copyOf(m) + "/db")); string(got) != want {
					t.Fatalf("saved %q, want %q", got, want)
				}
			}

			page[0] = '1'
			second := f.save(func() { page[0] = '2' })
			wantSaved(second, "2")
			page[0] = '3' // the page is still dirty, so no time changes
			if changes := must(f.Diff(f.ctx, DiffRequest{ID: second.ID, Mounts: f.req.Mounts}, nil)); changes.Modified != 1 {
				t.Errorf("the diff is %+v", changes)
			}
			wantSaved(f.save(), "3")
			page[0] = '4'
			f.restore(f.whole(second))
			f.wantFiles("db", "2")
		})
	}
}

func TestSQLiteUnderAWriterComesBackWhole(t *testing.T) {
	f := newFixture(t)
	db := f.path("memory.db")
	run(t, "sqlite3", db, "PRAGMA journal_mode=WAL; CREATE TABLE notes(body); CREATE TABLE total(n); INSERT INTO total VALUES(0)")
	writer := exec.Command("sqlite3", "-bail", db)
	input, output := must(writer.StdinPipe()), must(writer.StdoutPipe())
	check(t, writer.Start())
	go func() {
		_, err := fmt.Fprintln(input, "PRAGMA synchronous=OFF; PRAGMA wal_autocheckpoint=20; PRAGMA mmap_size=1000000;")
		for err == nil {
			_, err = fmt.Fprintln(input, "BEGIN; INSERT INTO notes VALUES(randomblob(900)); UPDATE total SET n=n+1; COMMIT; SELECT n FROM total;")
		}
	}()
	// The writer stops when nobody reads its output, so the database stays small. Small reads keep it close behind.
	_, _ = unix.FcntlInt(output.(*os.File).Fd(), unix.F_SETPIPE_SZ, 4096)
	committed := 0
	writeMore := func() {
		for range 300 {
			must(fmt.Fscan(output, &committed))
		}
	}
	defer func() { _, _ = writer.Process.Kill(), writer.Wait() }()

	var saved []Manifest
	var atLeast []int
	for range 3 {
		writeMore()
		first := make(chan error)
		go func() { first <- f.FirstPass(f.ctx, f.req, nil) }()
		writeMore()
		check(t, <-first)
		writeMore()
		check(t, writer.Process.Signal(unix.SIGSTOP))
		check(t, unix.Waitid(unix.P_PID, writer.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
		check(t, f.SecondPass(f.ctx, nil))
		check(t, writer.Process.Signal(unix.SIGCONT))
		saved, atLeast = append(saved, must(f.Commit(f.ctx, Info{Reason: ReasonSchedule}))), append(atLeast, committed)
	}
	_, _ = writer.Process.Kill(), writer.Wait()
	for i, m := range saved {
		f.restore(f.whole(m))
		query := fmt.Sprintf("PRAGMA integrity_check; SELECT n = (SELECT count(*) FROM notes), n >= %d FROM total", atLeast[i])
		if got := run(t, "sqlite3", db, query); got != "ok\n1|1" {
			t.Errorf("checkpoint %d: %s", i, got)
		}
	}
}
