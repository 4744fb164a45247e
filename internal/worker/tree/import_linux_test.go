package tree

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func (f *fixture) export(m Manifest) []byte {
	var archive bytes.Buffer
	check(f.t, f.Export(f.ctx, m.ID, &archive))
	return archive.Bytes()
}

func (f *fixture) load(archive []byte) (Manifest, error) {
	return f.Import(f.ctx, ImportRequest{Sources: []Source{f.req.Mounts[0].Source}, Reserve: 1}, bytes.NewReader(archive))
}

func TestAnExportComesBackOnAnotherVolume(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	scrambler{rand.New(rand.NewPCG(7, 7)), from.live}.change(200)
	from.write("large", strings.Repeat("1", 3<<20))
	saved := must(from.Save(from.ctx, from.req, Info{Reason: ReasonDisplaced, ForContainer: "c", OnceKey: "k", Note: "a note"}, nil))
	check(t, from.FillSums(from.ctx, saved.ID, nil))
	to.req.Mounts[0].Name = "another volume"
	archive := from.export(saved)
	m := must(to.load(archive))
	if m.ID != saved.ID || !reflect.DeepEqual(m.Info, Info{Reason: ReasonManual, Note: "a note"}) {
		t.Errorf("imported %+v", m)
	}
	to.restore(to.whole(m))
	holes := regexp.MustCompile(`, data at .*`) // an archive has none
	want, got := describe(t, from.live), describe(t, to.live)
	for name, text := range want {
		if holes.ReplaceAllString(got[name], "") != holes.ReplaceAllString(text, "") || len(got) != len(want) {
			t.Errorf("%q\n got %s\nwant %s", name, got[name], text)
		}
	}
	_, err := to.load(archive)
	wantError(t, err, ErrExists)
}

func TestAnExportWithoutAListIsImported(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, who owns its files")
	}
	f := newFixture(t)
	f.restore(f.whole(must(f.load(must(os.ReadFile(withoutList))))))
	f.wantFiles("config", "old", "memory/config", "old", "memory/a", "first", "memory/b", "second")
}

func TestABadArchiveLeavesNothing(t *testing.T) {
	from, f := newFixture(t), newFixture(t)
	outside, untouched := outsideFolder(t)
	from.write("a", "the content", "b", "more")
	check(t, os.Symlink(outside, from.path("link")))
	m := from.save()
	whole, data := from.export(m), m.ID+"/data/data/"
	with := func(more tar.Header) []byte {
		var out bytes.Buffer
		in, w := tar.NewReader(bytes.NewReader(whole)), tar.NewWriter(&out)
		for h, err := in.Next(); err == nil; h, err = in.Next() {
			check(t, w.WriteHeader(h))
			must(io.Copy(w, in))
		}
		check(t, w.WriteHeader(&more))
		check(t, w.Close())
		return out.Bytes()
	}
	bad := map[string][]byte{
		"text":                    []byte(strings.Repeat("not an archive\n", 99)),
		"a changed byte":          bytes.Replace(whole, []byte("the content"), []byte("the c0ntent"), 1),
		"a folder that leads out": bytes.Replace(whole, []byte(`"folder": "data"`), []byte(`"folder": "../."`), 1),
		"a list that leads out":   bytes.Replace(whole, []byte(`"data/link"`), []byte(`"data/../."`), 1),
		"a path that leads out":   with(tar.Header{Name: data + "../../../x"}),
		"an absolute path":        with(tar.Header{Name: outside + "/x"}),
		"a path through a link":   with(tar.Header{Name: data + "link/x"}),
		"a name twice":            with(tar.Header{Name: data + "link"}),
		"a file that is unlisted": with(tar.Header{Name: data + "x"}),
		"stamps":                  with(tar.Header{Name: m.ID + "/stamps"}),
		"a device":                with(tar.Header{Name: data + "x", Typeflag: tar.TypeChar}),
		"a hard link outside":     with(tar.Header{Name: data + "x", Typeflag: tar.TypeLink, Linkname: data + "link/file"}),
		"a hard link to the list": with(tar.Header{Name: data + "x", Typeflag: tar.TypeLink, Linkname: m.ID + "/" + listName}),
	}
	for size := 0; size < len(whole)-1024; size += 512 {
		bad[fmt.Sprint("a cut at ", size)] = whole[:size]
	}
	for name, archive := range bad {
		if _, err := f.load(archive); !errors.Is(err, ErrBadArchive) {
			t.Fatalf("%s gave %v", name, err)
		}
		f.wantOnly()
	}
	untouched()
}

func TestAnImportLeavesTheReserve(t *testing.T) {
	from, f := newFixture(t), newFixtureAt(t, t.TempDir(), smallDisk(t, "2m"))
	from.write("a", strings.Repeat("1", 3<<19))
	_, err := f.Import(f.ctx, ImportRequest{Reserve: 1 << 20}, bytes.NewReader(from.export(from.save())))
	wantError(t, err, ErrNoRoom)
	f.wantOnly()
}
