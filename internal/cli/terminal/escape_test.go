package terminal

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEscapingDoesNotDependOnWhereAStreamIsCut(f *testing.F) {
	const hostile = "<b>é</b>\x1b]0;owned\a\u009b2J\rfine\u202e"
	for cut := range len(hostile) + 8 {
		f.Add(hostile+"\r\n🐑\xe2\x80", uint(cut))
	}
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		var out strings.Builder
		w := &Writer{Raw: &out}
		cut %= uint(len(text) + 1)
		for _, part := range []string{text[:cut], text[cut:]} {
			if _, err := w.Write([]byte(part)); err != nil {
				t.Fatal(err)
			}
		}
		w.Flush()
		if got := out.String(); got != Escape(text) || !utf8.ValidString(got) || strings.ContainsFunc(got, isControl) {
			t.Errorf("cut at %d, %q became %q; whole, %q", cut, text, got, Escape(text))
		}
	})
}
