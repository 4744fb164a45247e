package server

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unmapCode lets go of the pages of the program's code. A start and an apply touch nearly all of them, and a server at
// rest needs few. They stay in the page cache until the kernel wants the room, and are mapped again when they are used.
func unmapCode() {
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps() // without them, the pages only stay
	for _, m := range mappings {
		if m.Inode != 0 && m.Perms.Execute && !m.Perms.Write { // so it holds nothing but what its file does
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
