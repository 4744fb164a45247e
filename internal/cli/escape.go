package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// steers reports whether a terminal would act on r rather than show it.
func steers(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

// escape spells out what would steer a terminal, and bytes that are not UTF-8, as Go would: \x1b.
func escape(text string) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if steers(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

var lineBreaks = strings.NewReplacer("\n", `\n`, "\t", `\t`)

// oneLine also keeps text from forging a row or a column.
func oneLine(text string) string { return lineBreaks.Replace(escape(text)) }

// escapeJSON does for JSON what escape does for text, and leaves its meaning as it was.
func escapeJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if steers(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// textWriter escapes all that is written to it, so that no command can forget to.
type textWriter struct {
	raw  io.Writer
	tail []byte // the start of a character or of a CRLF, which the next write may finish
	err  error  // the first failure
}

func (w *textWriter) Write(p []byte) (int, error) {
	text := append(w.tail, p...)
	whole := len(text)
	for i := max(0, whole-utf8.UTFMax+1); i < len(text); i++ {
		if !utf8.FullRune(text[i:]) || string(text[i:]) == "\r" {
			whole = i
			break
		}
	}
	w.emit(text[:whole])
	w.tail = append(text[:0], text[whole:]...)
	return len(p), w.err
}

func (w *textWriter) flush() {
	w.emit(w.tail)
	w.tail = nil
}

func (w *textWriter) emit(text []byte) {
	if w.err == nil && len(text) > 0 {
		_, w.err = io.WriteString(w.raw, escape(string(text)))
	}
}
