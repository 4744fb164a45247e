package checkpoint

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

// reach is how a path relates to what a call covers.
type reach int

const (
	outside reach = iota
	above         // a folder on the way to something covered
	inside
)

// scope is the part of one source that a call covers. Its paths are lists of names, from the source's top.
type scope struct {
	target      string
	limits      [][][]string // a path must be under one path of each limit
	mountPoints [][]string
	excludes    []gitignore.Matcher // separate, so that one list's "!" cannot undo another's pattern
}

// newScope covers what source does, less what any of the lists of patterns matches.
func newScope(source Source, excludes ...[]string) (*scope, error) {
	s := &scope{target: source.Target}
	anchors := [][]string{nil}
	for _, p := range source.Paths {
		names, ok := namesUnder(source.Target, p)
		if !ok {
			return nil, fmt.Errorf("the path %s is not under the mount %s", p, source.Target)
		}
		anchors = append(anchors, names)
	}
	if len(source.Paths) > 0 {
		s.limits = append(s.limits, anchors[1:])
	}
	s.leaveMountPoints(source)
	for _, list := range excludes {
		var patterns []gitignore.Pattern
		for _, text := range list {
			if err := CheckPattern(text); err != nil {
				return nil, err
			}
			patterns = append(patterns, parsePattern(text, source.Target, anchors)...)
		}
		s.excludes = append(s.excludes, gitignore.NewMatcher(patterns))
	}
	return s, nil
}

// CheckPattern says why an exclude pattern could never match.
func CheckPattern(text string) error {
	for part := range strings.SplitSeq(strings.TrimPrefix(cleanPattern(text), "!"), "/") {
		if _, err := path.Match(part, ""); err != nil {
			return fmt.Errorf("exclude %q: %w", text, err)
		}
	}
	return nil
}

// cleanPattern rewrites the spellings that the matcher would silently never match.
func cleanPattern(text string) string {
	text = strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "[!", "[^")
	if strings.HasPrefix(text, "./") || strings.HasPrefix(text, "!./") {
		return strings.Replace(text, "./", "/", 1)
	}
	return text
}

func parsePattern(text, target string, anchors [][]string) []gitignore.Pattern {
	text = cleanPattern(text)
	if strings.TrimSpace(text) == "" || strings.HasPrefix(text, "#") {
		return nil
	}
	var patterns []gitignore.Pattern
	for _, anchor := range anchors {
		patterns = append(patterns, gitignore.ParsePattern(text, anchor))
	}
	if prefix := path.Clean(target); strings.HasPrefix(strings.TrimPrefix(text, "!"), prefix+"/") {
		patterns = append(patterns, gitignore.ParsePattern(strings.Replace(text, prefix, "", 1), nil))
	}
	return patterns
}

func (s *scope) leaveMountPoints(source Source) {
	for _, p := range source.MountPoints {
		if names, ok := namesUnder(source.Target, p); ok && len(names) > 0 {
			s.mountPoints = append(s.mountPoints, names)
		}
	}
}

// reach relies on the walk to have stopped at any folder that is outside.
func (s *scope) reach(names []string, isFolder bool) reach {
	if slices.ContainsFunc(s.mountPoints, func(p []string) bool { return slices.Equal(p, names) }) {
		return outside
	}
	matched := names
	if len(names) == 0 && !isFolder { // a single-file bind goes by its name in the container
		matched = []string{path.Base(s.target)}
	}
	if slices.ContainsFunc(s.excludes, func(m gitignore.Matcher) bool { return m.Match(matched, isFolder) }) {
		return outside
	}
	result := inside
	for _, limit := range s.limits {
		best := outside
		for _, p := range limit {
			if hasPrefix(names, p) {
				best = inside
			} else if hasPrefix(p, names) {
				best = max(best, above)
			}
		}
		result = min(result, best)
	}
	return result
}

// containerPath is where the agent sees names.
func (s *scope) containerPath(names []string) string {
	return path.Join(s.target, strings.Join(names, "/"))
}

func hasPrefix(names, prefix []string) bool {
	return len(names) >= len(prefix) && slices.Equal(names[:len(prefix)], prefix)
}

// namesUnder returns the names that lead from the folder top to p, if p is at or under it.
func namesUnder(top, p string) ([]string, bool) {
	split := func(p string) []string {
		return strings.FieldsFunc(path.Clean("/"+p), func(r rune) bool { return r == '/' })
	}
	names, prefix := split(p), split(top)
	if !hasPrefix(names, prefix) {
		return nil, false
	}
	return names[len(prefix):], true
}
