package e2e

import (
	"log"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Chromium drops every request in flight when the host's addresses change, which they do whenever any container
// joins a network, and no flag turns that off. So the test binary launches it without the netlink socket
// through which it would hear of them. This is init because that runs on one thread, which the filter is for.
func init() {
	chromium := os.Getenv(launchVariable)
	if chromium == "" {
		return
	}
	const (
		load, equals, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		call, firstArgument  = 0, 16 // offsets in struct seccomp_data
	)
	filter := []unix.SockFilter{
		{Code: load, K: call},
		{Code: equals, K: unix.SYS_SOCKET, Jf: 3},
		{Code: load, K: firstArgument},
		{Code: equals, K: unix.AF_NETLINK, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		log.Fatal(err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
		log.Fatal(errno)
	}
	log.Fatal(unix.Exec(chromium, append([]string{chromium}, os.Args[1:]...), os.Environ()))
}
