package tree

// Excluder returns whether exclude patterns match a whole path in a container, or a folder on the way to it. If one of
// them could never match, none does.
func Excluder(patterns []string) func(path string) bool {
	s, err := newScope(Source{Target: "/"}, patterns)
	return func(path string) bool { return err == nil && !s.covers(namesOf(path), false) }
}

// IsID reports whether a name can be a checkpoint's.
func IsID(name string) bool { return idPattern.MatchString(name) }
