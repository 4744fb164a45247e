//go:build !linux

package child

import "syscall"

// Only Linux can tie a process to its parent.

func dieWithParent(*syscall.SysProcAttr) {}

func tieGroup(int) (untie func()) { return func() {} }
