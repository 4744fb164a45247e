package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// tieGroup has the kernel kill a process group if this process ends before it has called untie. The parent-death
// signal reaches only the command itself, but a pipe can signal a whole group when its other end closes. This process
// holds both ends, and whichever its exit closes first sets off the other.
func tieGroup(group int) (untie func()) {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return func() {} // the command runs already, and has the parent-death signal
	}
	set := func(what, value int) {
		for _, end := range ends {
			_, _ = unix.FcntlInt(uintptr(end), what, value) // fails only if the group has ended
		}
	}
	set(unix.F_SETOWN, -group)
	set(unix.F_SETSIG, int(unix.SIGKILL))
	set(unix.F_SETFL, unix.O_ASYNC)
	return func() {
		set(unix.F_SETFL, 0)
		_, _ = unix.Close(ends[0]), unix.Close(ends[1]) // nothing was written
	}
}
