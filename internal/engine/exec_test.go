package engine

import (
	"errors"
	"testing"

	"github.com/docker/docker/api/types/container"
)

func TestACommandIsMissingOnlyIfTheRuntimeSaysThatOfTheCommand(t *testing.T) {
	for output, missing := range map[string]bool{
		`exec: "curl": executable file not found in $PATH`:          true,
		`exec: "/check": stat /check: no such file or directory`:    true,
		`lstat /proc/4711/ns/ipc: no such file or directory`:        false,
		`open /sys/fs/cgroup/pids/tasks: no such file or directory`: false,
	} {
		err := launchError(container.ExecInspect{ExitCode: 126}, "OCI runtime exec failed: "+output)
		if err == nil || errors.Is(err, ErrNoCommand) != missing {
			t.Errorf("%s: got %v; a missing command: %v", output, err, missing)
		}
	}
}
