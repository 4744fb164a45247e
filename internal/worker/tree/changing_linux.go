package tree

import (
	"errors"
	"io/fs"
	"time"
)

// changeSince returns the time of the first such change that it finds, or zero. A copy may keep its modification time,
// so the time of its inode counts too. A time that lies ahead says nothing.
func changeSince(meter *meter, mounts []Mount, since time.Time) (at time.Time, err error) {
	for _, mount := range mounts {
		err = errors.Join(err, walkPath(meter, mount.At, func(_ []string, e entry) error {
			if IsLog(e.name) {
				return fs.SkipDir
			}
			for _, changed := range []time.Time{timeOf(e.mtime), timeOf(e.ctime)} {
				if !e.isFolder() && changed.After(since) && time.Until(changed) < time.Minute {
					at = changed
					return fs.SkipAll
				}
			}
			return nil
		}))
		if !at.IsZero() {
			return at, nil
		}
	}
	return at, err
}
