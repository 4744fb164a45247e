package e2e

import "syscall"

// diesWithTest keeps a test that times out, and so cleans nothing up, from leaving a drover running.
func diesWithTest() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
