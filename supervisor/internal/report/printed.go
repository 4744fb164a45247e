package report

import (
	"bufio"
	"context"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/verdict"
)

const (
	lastLines   = 50  // of a container's output, among which one is chosen
	longestLine = 300 // in characters

	// A crash's entry may be written this long after it, when it was folded with others.
	entryLag = 90 * time.Second
	// The engine may stamp a line just after the exit. It restarts nothing sooner than this.
	stampLag = 80 * time.Millisecond
)

var (
	escapes = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)?`)
	// The signs of a line that gives a cause, the surest first.
	causes = []*regexp.Regexp{
		regexp.MustCompile(`(?i)\b(panic|fatal)\b|^[\w.]*(error|exception)\b`),
		regexp.MustCompile(`(?i)error\b|exception\b|\b(fail(ed|ure)?|cannot|can't|could not|unable|denied|refused|invalid|not found|no such)\b`),
	}
)

// Printed returns the line of output that best explains the failure which an audit entry tells of, and whose it is.
// It is for operators only.
func (r *Reporter) Printed(ctx context.Context, e api.Entry) (agent, line string) {
	d := r.newDraft(api.Caller{Role: api.Operator})
	if e.Agent != "" {
		return e.Agent, d.printed(ctx, e)
	}
	for _, row := range rowsOf(d.operation(e.Operation)) {
		if line := telling(row.Logs); line != "" && row.Outcome != api.RolledBack { // that has had its own notice
			return row.Agent, line
		}
	}
	return "", ""
}

func (d *draft) printed(ctx context.Context, e api.Entry) string {
	if !d.caller.Role.Includes(api.Operator) {
		return ""
	}
	row := d.row(e)
	// An attention is raised before its operation has a result.
	if agent, known := d.Roster.Get(e.Agent); known && row.Logs == "" && agent.Failure != nil && agent.Failure.Operation == e.Operation {
		row.Logs = agent.Failure.Logs
		if agent.Failure.Cause.Kind == verdict.WithGroup {
			return ""
		}
	}
	switch {
	case e.Action == api.ActionCrash, e.Action == api.ActionProbation, e.Details.Code == api.AttentionCrashLoop:
		return telling(d.outputBefore(ctx, e.Agent, e.Time))
	case row.Culprit != "":
		return ""
	case row.Logs == "" && e.Action == api.ActionAttention && d.operation(e.Operation).Kind == api.KindProbation:
		return telling(d.outputBefore(ctx, e.Agent, d.operation(e.Operation).CreatedAt))
	}
	return telling(row.Logs)
}

// outputBefore returns the last lines that an agent printed before it failed at about that time, if those can still be had.
func (d *draft) outputBefore(ctx context.Context, agent string, at time.Time) string {
	kept, _ := d.Outputs.List(agent) // a report does without the line
	for _, k := range slices.Backward(kept) {
		if k.ReplacedAt.Before(at) {
			continue
		}
		var out strings.Builder
		// Its lines have no times, so they explain only a failure that it was replaced for.
		if k.ReplacedAt.Sub(at) < 5*time.Minute && d.Outputs.Copy(agent, api.LogQuery{Previous: k.Previous, Tail: lastLines}, &out) == nil {
			return out.String()
		}
		return ""
	}
	e, known := d.Roster.Get(agent)
	if !known || e.Named == nil || !d.Roster.Status().OK || e.Named.FinishedAt.Sub(at).Abs() > entryLag {
		return ""
	}
	return d.outputAtExit(ctx, e.Named)
}

// outputAtExit returns the lines before a container's last exit, though it may have run for hours since.
func (d *draft) outputAtExit(ctx context.Context, c *engine.Container) string {
	ctx, cancel := context.WithCancel(ctx)
	output, input := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = input.CloseWithError(d.Outputs.Engine.Logs(ctx, c.ID, api.LogQuery{Tail: -1, Since: c.FinishedAt.Add(-time.Minute), Timestamps: true}, input))
	}()
	defer func() {
		cancel()
		_ = output.Close() // it never fails
		<-done
	}()
	var lines []string
	for scanner := bufio.NewScanner(output); scanner.Scan(); {
		stamp, line, _ := strings.Cut(scanner.Text(), " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil && at.After(c.FinishedAt.Add(stampLag)) {
			break
		}
		lines = append(lines[max(0, len(lines)-lastLines):], line)
	}
	return strings.Join(lines, "\n")
}

// telling returns the last line that names a cause or, if none does, the last that says anything.
func telling(output string) string {
	var lines []string
	for line := range strings.Lines(escapes.ReplaceAllString(strings.ToValidUTF8(output, "\uFFFD"), "")) {
		if strings.ContainsFunc(line, unicode.IsLetter) {
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
	}
	if lines == nil {
		return ""
	}
	slices.Reverse(lines)
	best := 0
	for _, cause := range causes {
		if i := slices.IndexFunc(lines, cause.MatchString); i >= 0 {
			best = i
			break
		}
	}
	if line := []rune(lines[best]); len(line) > longestLine {
		return string(line[:longestLine]) + "…"
	}
	return lines[best]
}
