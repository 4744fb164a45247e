//go:build !linux

package cli

// dieWithParent does nothing: only Linux can tie a process to its parent.
func (c *child) dieWithParent() {}
