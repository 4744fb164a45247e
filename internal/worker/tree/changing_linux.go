package tree

import (
	"errors"
	"io/fs"
	"time"
)

// changeSince returns the time of the first such change that it finds, or zero. It goes by the time of the change, which
// a copy that keeps the modification time cannot hide.
func changeSince(meter *meter, mounts []Mount, since time.Time) (at time.Time, err error) {
	for _, mount := range mounts {
		err = errors.Join(err, walkPath(meter, mount.At, func(e entry) error {
			switch changed := timeOf(e.ctime); {
			case IsLog(e.name):
				return fs.SkipDir
			case e.isFolder() || !changed.After(since):
				return nil
			default:
				at = changed
				return fs.SkipAll
			}
		}))
		if !at.IsZero() {
			return at, nil
		}
	}
	return at, err
}
