package audit_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gowebpki/jcs"
	"golang.org/x/text/encoding/unicode"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

// exportedLines is the export of a new log of five entries.
func exportedLines(t testing.TB) []string {
	db := storetest.Open(t)
	log := open(t, db, 0)
	appendAll(t, db, log, 5, func(i int) api.Entry {
		e := restart(i)
		e.Details.Key = "<b>é\x1b[31m\u2028" + `,"hash":""`
		return e
	})
	return slices.Collect(strings.Lines(string(export(t, log))))
}

func verify(t testing.TB, text string) api.Verification {
	t.Helper()
	v, err := audit.VerifyExport(strings.NewReader(text))
	must(t, err)
	return v
}

func TestATamperedExportNamesItsFirstBadEntry(t *testing.T) {
	l, another := exportedLines(t), exportedLines(t)
	third := func(old, with string) []string {
		return []string{l[0], l[1], strings.Replace(l[2], old, with, 1), l[3], l[4]}
	}
	for name, c := range map[string]struct {
		lines []string
		says  string
	}{
		"edited":                {third(`"admin"`, `"other"`), "was changed"},
		"a field added":         {third(`{`, `{"note":"x",`), "was changed"},
		"an empty field gone":   {third(`"operation":"",`, ``), "was changed"},
		"a field given twice":   {third(`{`, `{"actor":"other",`), "was changed"},
		"a field in upper case": {third(`"hash":`, `"HASH":`), "was changed"},
		"its hash gone":         {third(`,"hash":`, `,"was":`), "was changed"},
		"cut short":             {[]string{l[0], l[1], l[2][:40]}, "cannot be read"},
		"dropped":               {[]string{l[0], l[1], l[3], l[4]}, "is missing"},
		"reordered":             {[]string{l[0], l[1], l[3], l[2], l[4]}, "out of order"},
		"repeated":              {[]string{l[0], l[1], l[1], l[2]}, "out of order"},
		"from another log":      {[]string{l[0], l[1], another[2], l[3]}, "does not follow"},
	} {
		v := verify(t, strings.Join(c.lines, ""))
		if v.OK || v.BadSeq != 3 || v.Checked != 2 || !strings.HasPrefix(v.Problem, "line 3: entry 3 ") || !strings.Contains(v.Problem, c.says) {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestAnExportWithItsEndsCutOffSaysWhereItBeginsAndEnds(t *testing.T) {
	l := exportedLines(t)
	if v := verify(t, l[1]+l[2]+l[3]); !v.OK || v.FirstSeq != 2 || v.LastSeq != 4 || !strings.Contains(l[3], `"hash":"`+v.Head+`"`) {
		t.Fatalf("%+v", v)
	}
}

func TestAnExportVerifiesHoweverItWasSaved(t *testing.T) {
	lines := exportedLines(t)
	clean := strings.Join(lines, "")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	var sorted strings.Builder
	for _, line := range lines {
		canonical, err := jcs.Transform([]byte(line))
		must(t, err)
		fmt.Fprintf(&sorted, "%s\n", canonical)
	}
	want := verify(t, clean)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + clean,
		"UTF-16":           utf16,
		"empty lines":      "\n" + strings.ReplaceAll(clean, "\n", "\n \n"),
		"no final newline": strings.TrimSpace(clean),
		"keys sorted":      sorted.String(),
	} {
		if got := verify(t, text); got != want || !got.OK || got.Checked != 5 {
			t.Errorf("%s: %+v, want %+v", name, got, want)
		}
	}
}

func TestAFileThatIsNoExportDoesNotVerify(t *testing.T) {
	for _, text := range []string{"services:\n", "{}", "null", "[]", `{"seq":1}`, `{"items":[],"next":""}`, strings.Repeat("[", 100_000)} {
		if v := verify(t, text); v.OK || !strings.HasPrefix(v.Problem, "line 1: ") {
			t.Errorf("%.20q: %+v", text, v)
		}
	}
}

func TestAnEmptyExportDoesNotVerify(t *testing.T) {
	for _, text := range []string{"", "\ufeff\r\n\n"} {
		if v := verify(t, text); v.OK || !strings.Contains(v.Problem, "no entry") {
			t.Errorf("%q: %+v", text, v)
		}
	}
}

func TestTamperingInTheStoreShowsEvenAtTheEnds(t *testing.T) {
	const stored store.Bucket[api.Entry] = "audit.entries"
	for _, seq := range []uint64{3, 5, 7} { // the oldest that is kept, one between, and the newest
		for _, edit := range []bool{true, false} {
			db := storetest.Open(t)
			log := open(t, db, 5)
			appendAll(t, db, log, 7, restart)
			e, key := list(t, log, api.AuditQuery{After: seq - 1})[0], fmt.Sprintf("%016x", seq)
			must(t, db.Update(func(tx *store.Tx) error {
				if e.Actor = "other"; edit {
					return stored.Put(tx, key, e)
				}
				return stored.Delete(tx, key)
			}))
			if v, err := log.Verify(t.Context()); err != nil || v.OK || v.BadSeq != seq {
				t.Errorf("entry %d, edited %v: %+v, %v", seq, edit, v, err)
			}
		}
	}
}

// Whatever verifies with a real log's head must be entries of that log, and nothing else.
func FuzzVerifyExport(f *testing.F) {
	const first = `{"seq":1,"time":"2000-01-01T00:00:00Z","actor":"admin","action":"stop","agent":"a","operation":"",` +
		`"outcome":"stopped","details":{},"prev":"","hash":"d89e254e7be605afd61336260c8aed2cd3558217fb99362565da31e42194ae04"}`
	genuine, err := jcs.Transform([]byte(first))
	must(f, err)
	head := verify(f, first).Head
	if head == "" {
		f.Fatal("the seed does not verify")
	}
	for _, seed := range append(exportedLines(f), first, strings.Join(exportedLines(f), ""), "\xff\xfe{\x00", `{"seq":18446744073709551615}`) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		v, err := audit.VerifyExport(bytes.NewReader(text))
		if err != nil {
			return
		}
		if v.OK != (v.Problem == "") || v.Checked > 0 && v.Checked != v.LastSeq-v.FirstSeq+1 {
			t.Fatalf("the result contradicts itself: %+v", v)
		}
		if v.OK && v.Head == head && json.Valid(text) {
			if canonical, err := jcs.Transform(text); err != nil || !bytes.Equal(canonical, genuine) {
				t.Fatalf("%q passes for the genuine entry", text)
			}
		}
	})
}
