package child

import (
	"syscall"
)

// DieWithParent keeps the command from outliving a drover that was killed, and with it the lease.
func (c *Command) DieWithParent() { c.cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL }
