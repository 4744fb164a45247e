package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/drover/drover/internal/cli/terminal"
)

// Results go to standard output; progress, warnings and hints to standard error. The errors of
// writes are dropped here because the terminal.Writer keeps the first, and run reports it.

func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.stdout, format+"\n", args...) }

func (a *app) notef(format string, args ...any) { _, _ = fmt.Fprintf(a.stderr, format+"\n", args...) }

func (a *app) warn(text string) { a.notef("warning: %s", text) }

// print shows the API's reply: as it is with --json, else through inWords.
func (a *app) print(reply any, inWords func()) error {
	if !a.json {
		inWords()
		return nil
	}
	return a.printJSON(reply, "  ")
}

func (a *app) printJSON(reply any, indent string) error {
	a.replied = true
	return writeJSON(a.stdout, reply, indent)
}

func writeJSON(out io.Writer, reply any, indent string) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(reply); err != nil {
		return err
	}
	_, err := io.WriteString(out, terminal.EscapeJSON(text.String()))
	return err
}

// verbatim is standard output for data that a program may read: byte for byte, except to a terminal.
func (a *app) verbatim() io.Writer {
	if terminal.Is(a.stdout.Raw) {
		return a.stdout
	}
	return a.stdout.Raw
}

// words turns one of the API's codes into words.
func words[T ~string](code T) string { return strings.ReplaceAll(string(code), "_", " ") }

// span gives a duration in its two largest units at most: 45s, 12m, 3h5m, 2d4h.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0).Round(time.Second); {
	case d < time.Minute:
		return d.String()
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < day:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	}
}

// moment gives a time by the local clock and by its distance from now.
func moment(t time.Time) string {
	layout := time.TimeOnly
	if time.Since(t).Abs() > 12*time.Hour {
		layout = time.DateTime
	}
	if left := time.Until(t); left > 0 {
		return fmt.Sprintf("%s (in %s)", t.Local().Format(layout), span(left))
	}
	return fmt.Sprintf("%s (%s ago)", t.Local().Format(layout), span(time.Since(t)))
}

func momentIfAny(t *time.Time) string {
	if t == nil {
		return ""
	}
	return moment(*t)
}

func count[N int | uint64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// shortID shortens a container's or an image's ID as docker does.
func shortID(id string) string {
	id = strings.TrimPrefix(id, "sha256:")
	return id[:min(len(id), 12)]
}

// printVerbatim prints an agent's text byte for byte or, to a terminal, as whole lines of plain text.
func (a *app) printVerbatim(text string) {
	if !terminal.Is(a.stdout.Raw) {
		a.stdout.WriteRaw(text)
	} else if text != "" {
		a.printf("%s", strings.TrimSuffix(text, "\n"))
	}
}
