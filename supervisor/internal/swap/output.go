package swap

import (
	"bytes"
	"context"
	"errors"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// longestLine is where a line of output is cut in two.
const longestLine = 64 << 10

var errEnough = errors.New("enough has been read")

func literal(line string) *regexp.Regexp { return regexp.MustCompile(regexp.QuoteMeta(line)) }

// search reports which patterns match a line among the first bytes that a container has printed in its present life.
func (s *Swapper) search(ctx context.Context, c *engine.Container, patterns []*regexp.Regexp, limit int) ([]bool, error) {
	m := &matcher{patterns: patterns, found: make([]bool, len(patterns)), left: limit}
	err := s.Engine.Logs(ctx, c.ID, api.LogQuery{Tail: -1, Since: lifeBegan(c)}, m)
	if m.match(m.line); m.left < 0 {
		err = nil
	}
	return m.found, err
}

// lifeBegan is a time before the first line of a container's present life, and after those of its last one. The engine
// may stamp the start after that line.
func lifeBegan(c *engine.Container) time.Time {
	if c.FinishedAt.Before(c.StartedAt) {
		return c.FinishedAt
	}
	return c.StartedAt
}

type matcher struct {
	patterns []*regexp.Regexp
	found    []bool
	line     []byte // its end has yet to come
	left     int
}

func (m *matcher) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if m.line = append(m.line, part...); part[len(part)-1] == '\n' || len(m.line) > longestLine {
			m.match(m.line)
			m.line = m.line[:0]
		}
	}
	if m.left -= len(p); m.left < 0 {
		return 0, errEnough
	}
	return len(p), nil
}

func (m *matcher) match(line []byte) {
	for i, pattern := range m.patterns {
		m.found[i] = m.found[i] || len(line) > 0 && pattern.Match(bytes.TrimRight(line, "\r\n"))
	}
}

// checkOutput fails if the container has printed one of its fail_on patterns, or a failure line that the old one did not.
func (t *trial) checkOutput(ctx context.Context) error {
	lines := slices.Concat(t.spec.Settings.FailOn, t.note.Quiet)
	if len(lines) == 0 {
		return nil
	}
	var patterns []*regexp.Regexp
	for _, pattern := range t.spec.Settings.FailOn {
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return err
		}
		patterns = append(patterns, compiled)
	}
	for _, line := range t.note.Quiet {
		patterns = append(patterns, literal(line))
	}
	found, err := t.search(ctx, t.now, patterns, math.MaxInt)
	switch i := slices.Index(found, true); {
	case i >= 0:
		return &failure{Verdict: verdict.Verdict{Kind: verdict.Printed, Detail: lines[i]}}
	case err == nil, errors.Is(err, engine.ErrUnknown), errors.Is(err, engine.ErrNotFound):
		return err
	case len(t.spec.Settings.FailOn) > 0:
		return &failure{Verdict: verdict.Verdict{Kind: verdict.Untested, Detail: "fail_on"}, detail: err}
	}
	t.note.Quiet = nil // its log driver keeps nothing to read
	return nil
}
