// Package share decides how much of a bounded pool agents may take, so that one agent cannot crowd out
// another, and agents cannot crowd out people.
package share

// Allows reports whether an agent's request fits its share of a pool of that size. One agent gets at most
// half of the pool, and no agent gets any of its last tenth. used is what everyone would hold with the
// request granted, and own is that agent's part of it.
//
// It applies to agents' tokens only: do not ask it about a person's request, or drover's own.
func Allows(size, used, own int) bool {
	return own <= size/2 && size-used >= (size+9)/10
}
