package cli

import "syscall"

// dieWithParent keeps the command from outliving a drover that was killed, and with it the lease.
func (c *child) dieWithParent() { c.cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL }
