package tree

import (
	"path"
	"slices"
	"strings"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// links finds what exclusions name through the symbolic links in the live data. It reads links, and follows none.
type links struct {
	mounts []Mount
	found  []string // patterns for Source.Resolved
}

// followPatterns finds what each pattern's leading names, up to its first wildcard, lead to.
func followPatterns(mounts []Mount, lists ...[]string) *links {
	l := &links{mounts: mounts}
	for _, mount := range mounts {
		for _, text := range slices.Concat(slices.Concat(lists...), mount.Exclude) {
			text, negated := strings.CutPrefix(strings.TrimRight(cleanPattern(text), " "), "!")
			literal, rest := strings.TrimSuffix(text, "/"), ""
			if i := strings.IndexAny(literal, `*?[\`); i >= 0 {
				literal = literal[:max(strings.LastIndex(literal[:i], "/"), 0)]
			}
			if rest = text[len(literal):]; strings.Trim(literal, "/") == "" || strings.HasPrefix(text, "#") {
				continue
			}
			anchors := mount.anchors()
			if path.IsAbs(text) {
				anchors = append(anchors, "/")
			}
			for _, anchor := range anchors {
				l.follow(path.Join(anchor, literal), rest, negated)
			}
		}
	}
	return l
}

// follow adds a pattern for where a path leads, followed by rest, if that is elsewhere. It reports whether that is new.
func (l *links) follow(from, rest string, negated bool) bool {
	to := l.resolve(from)
	if _, holdsLink := namesUnder(to, from); to == from || to == "/" || holdsLink && len(rest) <= 1 {
		return false
	}
	pattern := Literal(to) + rest
	if negated {
		pattern = "!" + pattern
	}
	if slices.Contains(l.found, pattern) {
		return false
	}
	l.found = append(l.found, pattern)
	return true
}

// resolve returns where a path in a container leads. It returns the path itself if its links never end.
func (l *links) resolve(from string) string {
	at, rest := "/", strings.Split(from, "/")
	for followed := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		target := l.readLink(next)
		if target == "" {
			at = next
			continue
		}
		if followed++; followed > maxLinks {
			return from
		}
		if rest = append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
			at = "/"
		}
	}
	return at
}

// readLink returns "" unless a path is a symbolic link in one of the container's mounts.
func (l *links) readLink(name string) string {
	var (
		in    cursor
		names []string
	)
	defer in.close()
	for _, mount := range l.mounts {
		if under, ok := namesUnder(mount.Target, name); ok && (in.top == "" || len(under) < len(names)) {
			in.top, names = mount.At, under
		}
	}
	if len(names) == 0 {
		return ""
	}
	e, err := in.lookUp(names)
	if err != nil || e.kind() != KindSymlink {
		return ""
	}
	h, err := e.pin()
	if err != nil {
		return ""
	}
	defer h.close()
	target, _ := h.readLink() // a link that cannot be read leads nowhere
	return target
}

// resolved returns a source that also excludes what has been found.
func (l *links) resolved(source Source) Source {
	for _, pattern := range l.found {
		if !slices.Contains(source.Resolved, pattern) {
			source.Resolved = append(slices.Clip(source.Resolved), pattern)
		}
	}
	return source
}
