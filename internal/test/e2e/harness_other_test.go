//go:build !linux

package e2e

import "syscall"

// diesWithTest can do nothing here: only Linux ties a process to its parent.
func diesWithTest() *syscall.SysProcAttr { return nil }
