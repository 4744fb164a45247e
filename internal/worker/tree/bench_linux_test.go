package tree

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// agentData makes 24,600 files of 790 MB in all, of which one SQLite file is 490 MB. It returns a function that changes
// 100 rows and 20 small files.
func agentData(b *testing.B, f *fixture) (change func()) {
	random := rand.New(rand.NewPCG(1, 1))
	name := func(i int) string { return fmt.Sprintf("workspace/%d/%d/%d.md", i/1000, i/25, i) }
	for i := range 24_599 {
		f.write(name(i), string(bytes.Repeat([]byte{byte(i)}, random.IntN(24_400))))
	}
	db := f.path("memory.db")
	run(b, "sqlite3", db, "PRAGMA journal_mode=WAL; CREATE TABLE notes(body); INSERT INTO notes SELECT randomblob(4000) FROM generate_series(1, 119500)")
	time.Sleep(settleTime)
	return func() {
		run(b, "sqlite3", db, fmt.Sprintf("UPDATE notes SET body = randomblob(4000) WHERE rowid %% 1195 = %d", random.IntN(1195)))
		for range 20 {
			f.write(name(random.IntN(24_599)), fmt.Sprint(random.Uint64()))
		}
		check(b, syncFileSystem(f.live))
	}
}

// timings collects how long each named step takes, and reports the medians.
type timings map[string][]float64

func (t timings) time(name string, step func()) {
	start := time.Now()
	step()
	t[name] = append(t[name], time.Since(start).Seconds())
}

func (t timings) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for name, times := range t {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2], name+"-s")
	}
}

// BenchmarkAgentData takes turns with rsync, so that a busy machine slows both alike. Run it with -benchtime 5x.
func BenchmarkAgentData(b *testing.B) {
	f, mirrored := newFixture(b), b.TempDir()
	change := agentData(b, f)
	rsync := func() {
		run(b, "rsync", "-aHAX", "--delete", "--inplace", "--no-whole-file", f.live+"/", mirrored)
		check(b, syncFileSystem(mirrored))
	}
	rsync()
	first := f.save()
	size := fileBlocks(b, f.dir)
	second := f.save()
	growth := 100 * float64(fileBlocks(b, f.dir)-size) / float64(size)
	check(b, f.Remove(f.ctx, first.ID))

	t := timings{}
	for b.Loop() {
		change()
		rsync()
		t.time("first-pass", func() { check(b, f.FirstPass(f.ctx, f.req, nil)) })
		change()
		var m Manifest
		t.time("second-pass", func() {
			check(b, f.SecondPass(f.ctx, nil))
			m = must(f.Commit(f.ctx, Info{}))
		})
		t.time("rsync", rsync)
		change()
		check(b, f.FillSums(f.ctx, m.ID, nil))
		req := f.displace(m)
		t.time("restore", func() { f.restore(req) })
		check(b, errors.Join(f.Remove(f.ctx, second.ID), f.Remove(f.ctx, req.Held[0])))
		second = m
	}
	t.report(b)
	b.ReportMetric(growth, "unchanged-disk-%")
}

// fileBlocks adds up the disk that the files under top take, folders aside.
func fileBlocks(b *testing.B, top string) (blocks int64) {
	seen := map[uint64]bool{}
	check(b, filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if st := sysStat(path); err == nil && !d.IsDir() && !seen[st.Ino] {
			seen[st.Ino] = true
			blocks += st.Blocks
		}
		return err
	}))
	return blocks
}

// BenchmarkManyFiles shows how a worker's time and memory grow. Run it with -benchtime 1x.
func BenchmarkManyFiles(b *testing.B) {
	for _, c := range []struct{ files, inFolder int }{{25_000, 100}, {250_000, 100}, {250_000, 250_000}, {1_000_000, 100}} {
		b.Run(fmt.Sprintf("%d files, %d to a folder", c.files, c.inFolder), func(b *testing.B) {
			f := newFixture(b)
			for i := range c.files {
				folder := f.path(strconv.Itoa(i / c.inFolder))
				if i%c.inFolder == 0 {
					check(b, os.Mkdir(folder, 0o755))
				}
				check(b, unix.Mknod(fmt.Sprintf("%s/session-%08d.jsonl", folder, i), unix.S_IFREG|0o644, 0))
			}
			time.Sleep(settleTime)
			var pid int
			f.Client, pid = startProcess(b, f.dir, CapsToCopy)
			t := timings{}
			for b.Loop() {
				var m Manifest
				t.time("copy", func() { f.save() })
				t.time("link", func() { m = f.save() })
				t.time("restore", func() { f.restore(f.whole(m)) })
			}
			t.report(b)
			status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
			peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]
			b.ReportMetric(must(strconv.ParseFloat(string(peak), 64))/1024, "peak-MiB")
		})
	}
}
