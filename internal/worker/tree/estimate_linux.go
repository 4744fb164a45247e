package tree

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// estimate measures what a save would hold, from the metadata alone.
func estimate(meter *meter, dir string, req SaveRequest) (Estimate, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return Estimate{}, os.NewSyscallError("statfs", err)
	}
	e := Estimate{Free: int64(disk.Bavail) * int64(disk.Frsize), Disk: int64(disk.Blocks) * int64(disk.Frsize), Bytes: map[string]int64{}}
	for _, mount := range req.Mounts {
		covered, err := newScope(mount.Source, req.Exclude)
		if err != nil {
			return e, err
		}
		err = walkPath(meter, mount.At, func(names []string, found entry) error {
			if covered.reach(names, found.isFolder()) < above {
				return fs.SkipDir
			}
			if found.isFile() {
				e.Bytes[mount.Name] += min(found.size, found.allocated)
			}
			return nil
		})
		if err != nil {
			return e, err
		}
	}
	return e, nil
}
