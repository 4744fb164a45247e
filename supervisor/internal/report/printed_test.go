package report

import (
	"strings"
	"testing"
)

func TestTheLineThatExplainsAFailureIsChosen(t *testing.T) {
	for output, want := range map[string]string{
		"\x1b[1;31m╔══╗\x1b[0m\n\x1b[31mconfig error:\tno model\x1b[0m\nbye\n╚══╝\n": "config error: no model",
		"error: a first try\npanic: nil map\n\ngoroutine 1:\nmain.failed()\n":        "panic: nil map",
		"Traceback:\n  raise error\nKeyError: 'model'\n":                             "KeyError: 'model'",
		"starting\nlistening on :80\n---\n":                                          "listening on :80",
		strings.Repeat("é", 400):                                                     strings.Repeat("é", 300) + "…",
		"\n\n":                                                                       "",
	} {
		if got := telling(output); got != want {
			t.Errorf("of %q: got %q, want %q", output, got, want)
		}
	}
}
