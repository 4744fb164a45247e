//go:build !linux

package child

// DieWithParent does nothing: only Linux can tie a process to its parent.
func (c *Command) DieWithParent() {}
