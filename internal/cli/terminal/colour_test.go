package terminal

import (
	"strings"
	"testing"
)

func TestOnlyColoursPassHoweverTheTextIsSplit(t *testing.T) {
	const text, want = "\x1b[1;31mred\r\n\x1b[2J\x1b]0;x\a\x1b[8mé", "\x1b[1;31mred\x1b[0m\n" + `\x1b[2J\x1b]0;x\a` + "\x1b[8mé\x1b[0m"
	for cut := range len(text) {
		var out strings.Builder
		w := Writer{Raw: &out, Colours: true}
		for _, part := range []string{text[:cut], text[cut:]} {
			if _, err := w.Write([]byte(part)); err != nil {
				t.Fatal(err)
			}
		}
		if w.Flush(); out.String() != want {
			t.Errorf("cut at %d: %q", cut, out.String())
		}
	}
}
