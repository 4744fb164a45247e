package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func words[T ~string](code T) string { return strings.ReplaceAll(string(code), "_", " ") }

// opening is the first sentence of a message, which tells the state and its cause.
func opening(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return strings.TrimSuffix(cmp.Or(api.Sentences(line)...), ".")
}

func age(d time.Duration) string {
	switch {
	case d < time.Minute:
		return "less than a minute"
	case d < 2*time.Hour:
		return count(int(d/time.Minute), "minute", "minutes")
	case d < 48*time.Hour:
		return count(int(d/time.Hour), "hour", "hours")
	}
	return count(int(d/(24*time.Hour)), "day", "days")
}

// some lists the first few names.
func some(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
