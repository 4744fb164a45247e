// Package terminal makes untrusted text safe to show on a terminal.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Is reports whether stream is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// isControl reports whether a terminal would act on r rather than show it.
func isControl(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

// Escape spells out control characters, and bytes that are not UTF-8, as Go would: \x1b.
func Escape(text string) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if isControl(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

var lineBreaks = strings.NewReplacer("\n", `\n`, "\t", `\t`)

// OneLine also spells out line breaks and tabs, so that text cannot forge a row or a column.
func OneLine(text string) string { return lineBreaks.Replace(Escape(text)) }

// EscapeJSON does for JSON what Escape does for text, and leaves its meaning as it was.
func EscapeJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if isControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Writer escapes all that is written to it, so that no command can forget to.
type Writer struct {
	Raw     io.Writer
	Colours bool // let SGR sequences through

	coloured bool   // one is in force
	tail     []byte // the start of a character or of a CRLF, which the next write may finish
	err      error  // the first failed write
}

func (w *Writer) Write(p []byte) (int, error) {
	text := append(w.tail, p...)
	whole := len(text)
	for i := max(0, whole-utf8.UTFMax+1); i < len(text); i++ {
		if !utf8.FullRune(text[i:]) || string(text[i:]) == "\r" {
			whole = i
			break
		}
	}
	if w.Colours {
		if at := sgrBegun.FindIndex(text); at != nil {
			whole = at[0]
		}
	}
	w.emit(text[:whole])
	w.tail = append(text[:0], text[whole:]...)
	return len(p), w.err
}

// Err returns the error of the first write that failed.
func (w *Writer) Err() error { return w.err }

// WriteRaw writes text without escaping it. A failure is kept for Err.
func (w *Writer) WriteRaw(text string) {
	if w.err == nil {
		_, w.err = io.WriteString(w.Raw, text)
	}
}

// Flush writes what Write has held back.
func (w *Writer) Flush() {
	w.emit(w.tail)
	w.tail = nil
	if w.coloured {
		w.WriteRaw(w.endColour())
	}
}

func (w *Writer) emit(text []byte) {
	if len(text) > 0 && w.Colours {
		w.WriteRaw(w.colour(string(text)))
	} else if len(text) > 0 {
		w.WriteRaw(Escape(string(text)))
	}
}
