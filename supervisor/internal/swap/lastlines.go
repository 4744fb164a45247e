package swap

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// What is read of a failed container's output, and what is kept.
const (
	linesRead = 200
	linesKept = 10
	lineBytes = 400
	logBytes  = 64 << 10
)

var (
	terminalCodes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)?|[ -/]*[0-~])`)
	timeStamps    = regexp.MustCompile(`(\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d([.,]\d+)?`)
	alarms        = regexp.MustCompile(`(?i)\b(fatal|panic)\b|error\b|exception\b`)
)

// LastLines returns the lines of a container's output that best explain its failure.
func (s *Swapper) LastLines(container string, cause verdict.Verdict) string {
	var out lastOutput
	if err := s.Engine.Logs(context.Background(), container, api.LogQuery{Tail: linesRead}, &out); err != nil {
		s.Log.Warn().Err(err).Msg("the failed container's logs cannot be read")
	}
	telling := alarms
	if pattern, err := regexp.Compile(cause.Detail); cause.Kind == verdict.Printed && err == nil {
		telling = pattern
	}
	return chooseLines(string(out), telling)
}

// chooseLines keeps the last lines that hold words, as plain text and each once. If none of them is telling and an
// earlier one is, as above a stack trace, that one comes first.
func chooseLines(output string, telling *regexp.Regexp) string {
	var lines []string // last first
	seen := map[string]bool{}
	for _, line := range slices.Backward(strings.Split(terminalCodes.ReplaceAllString(output, ""), "\n")) {
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		line = line[strings.LastIndexByte(line, '\r')+1:] // a progress bar's last state
		if len(line) > lineBytes {
			line = strings.ToValidUTF8(line[:lineBytes], "") + "…"
		}
		same := timeStamps.ReplaceAllString(line, "")
		if !seen[same] && strings.ContainsFunc(same, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
			seen[same], lines = true, append(lines, strings.ToValidUTF8(line, "\uFFFD")+"\n")
		}
	}
	if i := slices.IndexFunc(lines, func(line string) bool { return telling.MatchString(strings.TrimSuffix(line, "\n")) }); i >= linesKept {
		lines = append(lines[:linesKept-2], "…\n", lines[i])
	}
	lines = lines[:min(len(lines), linesKept)]
	slices.Reverse(lines)
	return strings.Join(lines, "")
}

// lastOutput keeps the end of what is written to it.
type lastOutput []byte

func (l *lastOutput) Write(p []byte) (int, error) {
	*l = append(*l, p...)
	*l = (*l)[max(0, len(*l)-logBytes):]
	return len(p), nil
}
