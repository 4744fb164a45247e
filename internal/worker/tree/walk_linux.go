package tree

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// cursor looks up paths in a tree. It keeps the folders of the last one open, so paths in the order of a walk cost
// one system call each. An entry that it returns can be used until the next lookup.
type cursor struct {
	top     string   // a path of the worker's own
	folders []handle // the top, and then one for each of names
	names   []string
}

// lookUp follows no link. If something on the way is not a folder, the entry does not exist.
func (c *cursor) lookUp(names []string) (entry, error) {
	if len(names) == 0 {
		return lookUp(unix.AT_FDCWD, c.top)
	}
	parents, shared := names[:len(names)-1], 0
	for shared < min(len(parents), len(c.names)) && parents[shared] == c.names[shared] {
		shared++
	}
	c.keepOpen(shared + 1)
	for depth := len(c.folders); depth <= len(parents); depth++ {
		parent, name := unix.AT_FDCWD, c.top
		if depth > 0 {
			parent, name = int(c.folders[depth-1]), parents[depth-1]
		}
		e, err := lookUp(parent, name)
		if err != nil || !e.isFolder() {
			return entry{folder: noFolder}, err
		}
		folder, err := e.pin()
		if err != nil {
			return entry{folder: noFolder}, err
		}
		if c.folders = append(c.folders, folder); depth > 0 {
			c.names = append(c.names, name)
		}
	}
	return lookUp(int(c.folders[len(parents)]), names[len(parents)])
}

// keepOpen closes all but the first folders.
func (c *cursor) keepOpen(count int) {
	count = min(count, len(c.folders))
	for _, folder := range c.folders[count:] {
		folder.close()
	}
	c.folders, c.names = c.folders[:count], c.names[:max(count-1, 0)]
}

func (c *cursor) close() { c.keepOpen(0) }

// walk calls visit for an entry and for everything under it, but for other mounts and what goes away meanwhile. names
// lead to the entry. With fs.SkipDir, visit leaves out what is under it.
func walk(meter *meter, names []string, e entry, visit func([]string, entry) error) error {
	if !e.exists() || e.mountPoint && len(names) > 0 {
		return nil
	}
	switch err := cmp.Or(meter.add(1, 0), visit(names, e)); {
	case errors.Is(err, fs.SkipDir):
		return nil
	case err != nil || !e.isFolder() || len(names) > maxDepth:
		return err
	}
	folder, err := e.pin()
	if errors.Is(err, errChanged) {
		return nil
	}
	if err != nil {
		return err
	}
	defer folder.close()
	inside, err := folder.names()
	for i := 0; err == nil && i < len(inside); i++ {
		var child entry
		if child, err = lookUp(int(folder), inside[i]); err == nil {
			err = walk(meter, append(names, inside[i]), child, visit)
		}
	}
	return err
}

// walkPath is walk for a path of the worker's own.
func walkPath(meter *meter, path string, visit func([]string, entry) error) error {
	top, err := lookUp(unix.AT_FDCWD, filepath.Clean(path))
	if err != nil {
		return err
	}
	return walk(meter, nil, top, visit)
}

func lastWrite(meter *meter, mounts []Mount) (newest time.Time, err error) {
	for _, mount := range mounts {
		err = errors.Join(err, walkPath(meter, mount.At, func(_ []string, e entry) error {
			if t := timeOf(e.mtime); t.After(newest) {
				newest = t.UTC()
			}
			return nil
		}))
	}
	return newest, err
}

func syncMounts(mounts []Mount) error {
	for _, mount := range mounts {
		_, err := checkMount(mount)
		if err == nil {
			err = syncFileSystem(mount.At)
		}
		if err != nil && !errors.Is(err, errHoldsNoData) {
			return err
		}
	}
	return nil
}
