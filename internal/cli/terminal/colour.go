package terminal

import (
	"regexp"
	"strings"
)

// An SGR sequence sets colours and styles, and can do nothing else.
var (
	sgr      = regexp.MustCompile(`\x1b\[[0-9;:]{0,64}m`)
	sgrBegun = regexp.MustCompile(`\x1b(\[[0-9;:]{0,64})?$`)
)

const resetColours = "\x1b[0m"

// colour escapes all but SGR sequences. A colour ends with its line, so that it cannot hide what follows.
func (w *Writer) colour(text string) string {
	var out strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(text, "\r\n", "\n")) {
		line, ended := strings.CutSuffix(line, "\n")
		done := 0
		for _, at := range sgr.FindAllStringIndex(line, -1) {
			out.WriteString(Escape(line[done:at[0]]) + line[at[0]:at[1]])
			done, w.coloured = at[1], true
		}
		out.WriteString(Escape(line[done:]))
		if ended {
			out.WriteString(w.endColour() + "\n")
		}
	}
	return out.String()
}

func (w *Writer) endColour() string {
	if !w.coloured {
		return ""
	}
	w.coloured = false
	return resetColours
}
