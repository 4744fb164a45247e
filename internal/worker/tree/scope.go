package tree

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
	excluded
	above // a folder on the way to something covered
	inside
)

// restoringName is what a restore calls a file until it is whole. It is never saved.
const restoringName = ".drover-restoring"

// scope is the part of one source that a call covers. Its paths are lists of names, from the source's top.
type scope struct {
	target      string
	limits      [][][]string // a path must be under one path of each limit
	mountPoints [][]string
	excludes    []exclusion // separate, so that one list's "!" cannot undo another's pattern
}

// exclusion is a list of patterns. It matches whole paths in a container that has the source mounted at top.
type exclusion struct {
	top     []string
	matcher gitignore.Matcher
}

// newScope covers what source does, less what any of the lists of patterns matches.
func newScope(source Source, excludes ...[]string) (*scope, error) {
	s := &scope{target: source.Target}
	var limit [][]string
	for _, p := range source.Paths {
		names, ok := namesUnder(source.Target, p)
		if !ok {
			return nil, fmt.Errorf("the path %s is not under the mount %s", p, source.Target)
		}
		limit = append(limit, names)
	}
	if limit != nil {
		s.limits = append(s.limits, limit)
	}
	s.leaveMountPoints(source)
	for _, list := range append(slices.Clip(excludes), source.Exclude) {
		if err := s.exclude(list, source.anchors()); err != nil {
			return nil, err
		}
	}
	return s, s.exclude(source.Resolved, nil)
}

func (s *scope) exclude(list, anchors []string) error {
	var patterns []gitignore.Pattern
	for _, text := range list {
		if err := CheckPattern(text); err != nil {
			return err
		}
		patterns = append(patterns, parsePattern(text, anchors)...)
	}
	if patterns != nil {
		s.excludes = append(s.excludes, exclusion{namesOf(s.target), gitignore.NewMatcher(patterns)})
	}
	return nil
}

// narrow leaves what another scope of the same source covers too.
func (s *scope) narrow(other *scope) {
	s.limits = append(s.limits, other.limits...)
	s.mountPoints = append(s.mountPoints, other.mountPoints...)
	s.excludes = append(s.excludes, other.excludes...)
}

// ExcludesMount reports whether patterns name a whole mount: by its path, from a mount that it lies on top of, or by its
// last name. That last way counts only if there are other mounts, since it must otherwise mean something inside.
func ExcludesMount(patterns []string, source Source, hasOthers bool) bool {
	var parsed []gitignore.Pattern
	for _, text := range patterns {
		anchors := source.Within
		switch name := strings.Trim(strings.TrimSpace(cleanPattern(text)), "!/"); {
		case strings.HasSuffix(name, "**"): // it names only what is inside
			continue
		case hasOthers && name == path.Base(source.Target):
			anchors = append(slices.Clip(anchors), path.Dir(source.Target))
		}
		parsed = append(parsed, parsePattern(text, anchors)...)
	}
	return gitignore.NewMatcher(parsed).Match(namesOf(source.Target), true)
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

// parsePattern anchors a pattern at each of the anchors and, if it can be a whole path, at the container's root.
func parsePattern(text string, anchors []string) []gitignore.Pattern {
	text = cleanPattern(text)
	if strings.TrimSpace(text) == "" || strings.HasPrefix(text, "#") {
		return nil
	}
	var patterns []gitignore.Pattern
	for _, anchor := range anchors {
		patterns = append(patterns, gitignore.ParsePattern(text, namesOf(anchor)))
	}
	if rest, isWhole := strings.CutPrefix(strings.TrimPrefix(text, "!"), "/"); isWhole {
		if first, _, _ := strings.Cut(rest, "/"); !strings.ContainsAny(first, "*?[") {
			patterns = append(patterns, gitignore.ParsePattern(text, nil))
		}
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

// reach relies on the walk to have stopped at any folder that is not covered.
func (s *scope) reach(names []string, isFolder bool) reach {
	r := s.limit(names)
	if r == outside || len(names) == 0 && isFolder {
		return r
	}
	for _, x := range s.excludes {
		full := slices.Concat(x.top, names)
		// A single-file bind also goes by its name in the container.
		if x.matcher.Match(full, isFolder) || len(names) == 0 && x.matcher.Match(append(full, path.Base(s.target)), false) {
			return excluded
		}
	}
	return r
}

// covers is reach for a path that no walk has led to.
func (s *scope) covers(names []string, isFolder bool) bool {
	for depth := range names {
		if s.reach(names[:depth], true) < above {
			return false
		}
	}
	return s.reach(names, isFolder) >= above
}

// limit is reach without the patterns.
func (s *scope) limit(names []string) reach {
	if len(names) > 0 && names[len(names)-1] == restoringName || slices.ContainsFunc(s.mountPoints, func(p []string) bool { return slices.Equal(p, names) }) {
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
	names, prefix := namesOf(p), namesOf(top)
	if !hasPrefix(names, prefix) {
		return nil, false
	}
	return names[len(prefix):], true
}

func namesOf(p string) []string {
	return strings.FieldsFunc(path.Clean("/"+p), func(r rune) bool { return r == '/' })
}

// Literal returns the pattern that matches just that path.
func Literal(name string) string { return escapeWildcards.Replace(name) }

var escapeWildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, ` `, `\ `)
