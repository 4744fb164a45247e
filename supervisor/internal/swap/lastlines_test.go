package swap

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheLastLinesAreChosenForTheirUse(t *testing.T) {
	numbered := func(from, to int) (text string) {
		for i := from; i <= to; i++ {
			text += fmt.Sprintf("  at frame %d\n", i)
		}
		return text
	}
	for name, c := range map[string]struct{ output, want string }{
		"colours and titles":      {"\x1b]0;title\a\x1b[1;31mno key\x1b[0m\x1b(B\r\n", "no key\n"},
		"a banner":                {"\x1b[36m╔═══╗\n| |_| |\n\n=====\nno key", "no key\n"},
		"a progress bar":          {"10%\r50%\r100%\nno key\n", "100%\nno key\n"},
		"repeats":                 {"2026-01-02T10:00:01.5Z up\n10:00:01 no key\n2026-01-02T10:00:02.7Z up\n10:00:02 no key\n", "2026-01-02T10:00:02.7Z up\n10:00:02 no key\n"},
		"many lines":              {numbered(1, 30), numbered(21, 30)},
		"a stack trace":           {"up\nTypeError: no key\n" + numbered(1, 30), "TypeError: no key\n…\n" + numbered(23, 30)},
		"a long line":             {"a" + strings.Repeat("é", 500), "a" + strings.Repeat("é", 199) + "…\n"},
		"bytes that are not text": {"a\xffb", "a\uFFFDb\n"},
	} {
		if got := chooseLines(c.output, alarms); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
