package tree

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// pack returns the fixture's data as the entries of the section "s".
func (f *fixture) pack() []byte {
	var entries bytes.Buffer
	f.req.Scratch = true
	check(f.t, f.Pack(f.ctx, PackRequest{ID: f.save().ID, Source: "vol", Section: "s"}, &entries, nil))
	return entries.Bytes()
}

func (f *fixture) fill(entries []byte, below ...string) error {
	return f.Fill(f.ctx, FillRequest{Section: "s", At: f.live, Below: below}, bytes.NewReader(entries))
}

func TestAFillGivesBackWhatWasPackedAndTheSameDataPacksTheSame(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	scrambler{rand.New(rand.NewPCG(7, 7)), from.live}.change(200)
	entries := from.pack()
	if !bytes.Equal(entries, from.pack()) {
		t.Error("a second backup has other bytes, so a repository would store them again")
	}
	check(t, to.fill(entries))
	holes := regexp.MustCompile(`, data at .*`) // an archive has none
	want, got := describe(t, from.live), describe(t, to.live)
	for name, text := range want {
		if holes.ReplaceAllString(got[name], "") != holes.ReplaceAllString(text, "") || len(got) != len(want) {
			t.Errorf("%q\n got %s\nwant %s", name, got[name], text)
		}
	}
}

func TestADatabaseIsCutIntoTheSameChunksAfterAFileBeforeItHasGrown(t *testing.T) {
	const page, pages, shortest = 4096, 4096, 512 << 10
	zeros := make([]byte, 64)
	f := newFixture(t)
	var database []byte
	for number := range pages { // each page has some room left
		database = append(append(database, zeros...), bytes.Repeat(fmt.Appendf(nil, "%08d", number), (page-len(zeros))/8)...)
	}
	stored := map[string]bool{}
	backUp := func() (added int) { // as restic does where there are many zeros
		for rest := f.pack(); len(rest) > 0; {
			end := len(rest)
			if run := bytes.Index(rest[min(shortest-len(zeros), end):], zeros); run >= 0 {
				end = shortest + run
			}
			if !stored[string(rest[:end])] {
				added += end
			}
			stored[string(rest[:end])], rest = true, rest[end:]
		}
		return added
	}
	f.write("a.log", "short", "b.db", string(database))
	backUp()
	f.write("a.log", strings.Repeat("long", 3*page))
	if added := backUp(); added > len(database)/10 {
		t.Errorf("the second backup adds %d bytes, beside a database of %d that has not changed", added, len(database))
	}
}

func TestAScratchCopyLinksToAnotherFoldersCheckpoint(t *testing.T) {
	live, all := t.TempDir(), t.TempDir()
	agent, backup := newFixtureAt(t, live, filepath.Join(all, "ann")), newFixtureAt(t, live, filepath.Join(all, ".backup"))
	agent.write("same", "1", "session", "2")
	agent.req.Exclude = []string{"session"}
	saved := agent.save()
	backup.req.Scratch, backup.req.LinkTo = true, []string{"ann"}
	copied := backup.copyOf(backup.save())
	if sysStat(copied+"/same").Ino != sysStat(agent.copyOf(saved)+"/same").Ino || string(must(os.ReadFile(copied+"/session"))) != "2" {
		t.Errorf("the copy is %v", describe(t, copied))
	}
}

func TestAFillOverwritesNothing(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	from.write("a", "saved", ".gitkeep", "saved")
	entries := from.pack()
	to.write("used/b", "mine", "file", "mine", "cloned/.gitkeep", "mine")
	wantError(t, to.fill(entries, "used"), ErrExists)
	wantError(t, to.fill(entries, "file"), ErrExists)
	check(t, to.fill(entries, "cloned"))

	from.req.Mounts[0].At = from.path("a")
	single := from.pack()
	for name, want := range map[string]error{"file": ErrExists, "used": ErrExists, "new": nil} {
		if err := to.Fill(to.ctx, FillRequest{Section: "s", At: to.live, Below: []string{name}, IsFile: true}, bytes.NewReader(single)); !errors.Is(err, want) {
			t.Errorf("a single file at %s: %v", name, err)
		}
	}
	to.wantFiles("used/b", "mine", "file", "mine", "cloned/.gitkeep", "mine", "cloned/a", "saved", "new", "saved")
}

func TestAFolderWithOnlyFoldersAndPlaceholdersIsFilled(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	from.write("pg/base/rows", "saved", "conf", "saved")
	check(t, os.Chmod(from.path("pg"), 0o710))
	entries := from.pack()
	to.write("cloned/.gitignore", "*", "cloned/pg/.keep", "", "used/pg/base/other", "mine")
	check(t, errors.Join(os.Mkdir(to.path("cloned/pg/base"), 0o755), os.Mkdir(to.path("cloned/conf"), 0o755)))
	for name, want := range map[string]bool{"cloned": false, "missing": false, "cloned/pg/.keep": false, "used": true, "used/pg/base/other": true} {
		if HoldsData(to.path(name)) != want {
			t.Errorf("that %s holds data should be %t", name, want)
		}
	}
	check(t, to.fill(entries, "cloned"))
	wantError(t, to.fill(entries, "used"), ErrExists)
	to.wantFiles("cloned/.gitignore", "*", "cloned/pg/.keep", "", "cloned/pg/base/rows", "saved", "cloned/conf", "saved", "used/pg/base/other", "mine")
	if mode := sysStat(to.path("cloned/pg")).Mode & 0o777; mode != 0o710 {
		t.Errorf("a folder that was there has the mode %o", mode)
	}
}

func TestAFillThatWasCutCanBeRepeated(t *testing.T) {
	from := newFixture(t)
	from.write("a", strings.Repeat("1", 2<<20), "b", "2")
	entries := from.pack()
	for name, cut := range map[string]func(*fixture){
		"by its reader": func(to *fixture) {
			broken := io.MultiReader(bytes.NewReader(entries[:len(entries)-1024]), iotest.ErrReader(io.ErrClosedPipe))
			wantError(t, to.Fill(to.ctx, FillRequest{Section: "s", At: to.live}, broken), io.ErrClosedPipe)
			to.wantFiles()
		},
		"while it unpacked": func(to *fixture) { to.write(fillingName+"/data/data/a", "1") },
		"while it moved":    func(to *fixture) { to.write("a", strings.Repeat("1", 2<<20), filledName+"/data/data/b", "2") },
		"as it cleaned up": func(to *fixture) {
			to.write("a", strings.Repeat("1", 2<<20), "b", "2")
			check(t, os.Mkdir(to.path(filledName), 0o700))
		},
	} {
		t.Run(name, func(t *testing.T) {
			to := newFixture(t)
			cut(to)
			check(t, to.fill(entries))
			if names := must(os.ReadDir(to.live)); len(names) != 2 || sysStat(to.path("a")).Size != 2<<20 {
				t.Errorf("it holds %v", names)
			}
		})
	}
}

func TestAFillFollowsNoLink(t *testing.T) {
	from, to, outside := newFixture(t), newFixture(t), t.TempDir()
	check(t, os.Symlink(outside, from.path("link")))
	entries := from.pack()
	var behind bytes.Buffer
	check(t, tar.NewWriter(&behind).WriteHeader(&tar.Header{Name: "s/data/link/x"}))
	wantError(t, to.fill(append(slices.Clip(entries), behind.Bytes()...)), ErrBadArchive)

	check(t, to.fill(entries))
	wantError(t, to.fill(entries, "link"), ErrExists)
	if err := to.fill(entries, "link", "inner"); err == nil || !strings.Contains(err.Error(), "symlink") {
		t.Errorf("a mount behind a link: %v", err)
	}
	wantError(t, to.fill(entries, "..", "inner"), ErrBadArchive)
	if written := must(os.ReadDir(outside)); len(written) > 0 {
		t.Errorf("it wrote %v outside", written)
	}
}
