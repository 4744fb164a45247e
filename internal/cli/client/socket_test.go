package client

import (
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAnAgentThatMayNotUseItsSocketIsToldOfSELinux(t *testing.T) {
	denied := &url.Error{Err: &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.EACCES)}}
	for address, want := range map[string]bool{"unix:///run/drover/drover.sock": true, "unix:///var/lib/drover/agent/drover.sock": false} {
		err := (&Client{address: address}).lost(t.Context(), denied)
		if told := strings.Contains(err.Error(), "SELinux") && strings.Contains(err.Error(), "--agent-url"); told != want || !Temporary(err) {
			t.Errorf("at %s: %v", address, err)
		}
	}
}
