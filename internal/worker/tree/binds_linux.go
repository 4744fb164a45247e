package tree

import (
	"fmt"
	"os"
	"strings"
)

// binds remembers where on the host each of the worker's mounts was when the worker first used it. A mount follows its
// folder through a rename. So if a person moves the folder away and puts another in its place, the worker goes on seeing
// the old one, while the next container gets the new one.
type binds map[string]string

// check fails with ErrReplaced if one of the mounts has moved.
func (b *binds) check(mounts []Mount) error {
	if len(mounts) == 0 {
		return nil
	}
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return err
	}
	now := binds{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 4 {
			now[fields[4]] = fields[3]
		}
	}
	if *b == nil {
		*b = binds{}
	}
	for _, mount := range mounts {
		if first, seen := (*b)[mount.At]; seen && first != now[mount.At] {
			return fmt.Errorf("%s, mounted at %s: %w", mount.Name, mount.Target, ErrReplaced)
		}
		(*b)[mount.At] = now[mount.At]
	}
	return nil
}
