package tree

import (
	"errors"
	"slices"
)

func (m *mirror) reachOfSave(n node) (reach, error) {
	if !n.from.exists() || n.from.kind() == KindOther {
		return outside, nil
	}
	r := m.scope.reach(m.judgedAs(n.from), n.from.isFolder())
	switch {
	case r < above:
	case m.isMountPoint(n.from):
		m.save.mountPoints = append(m.save.mountPoints, m.scope.containerPath(m.names))
		return outside, nil
	case r == above && n.from.kind() == KindSymlink:
		return outside, errors.New("a path to save leads through this symbolic link; name the folder that it points to instead")
	case r == above && !n.from.isFolder():
		return outside, nil
	}
	return r, nil
}

func (m *mirror) reachOfRestore(n node) reach {
	r, names := inside, m.judgedAs(n.from, n.to)
	for _, e := range []entry{n.from, n.to} {
		if e.exists() {
			r = min(r, m.scope.reach(names, e.isFolder()))
		}
	}
	switch {
	case r < above:
	case m.isMountPoint(n.to), m.overlay && !n.from.exists() && n.from.folder != noFolder:
		return outside
	case n.to.kind() == KindOther && !n.from.exists() && n.from.folder != noFolder:
		return outside // no checkpoint could bring it back, so it goes only with its folder
	case r == above && n.to.exists() && !n.to.isFolder():
		if n.from.exists() {
			m.blocked++
		}
		return outside
	}
	return r
}

// judgedAs returns the path whose reach the entry at hand has: its database's, or else its own.
func (m *mirror) judgedAs(entries ...entry) []string {
	last := len(m.names) - 1
	if database := databaseOf(entries...); database != "" && last >= 0 && !slices.ContainsFunc(m.scope.mountPoints, func(p []string) bool { return slices.Equal(p, m.names) }) {
		return append(slices.Clone(m.names[:last]), database)
	}
	return m.names
}

// isMountPoint finds the mounts on the host under a bind, which the engine passes on.
func (m *mirror) isMountPoint(e entry) bool {
	if len(m.names) == 0 || !e.exists() {
		return false
	}
	if e.mountPointKnown || !e.isFolder() {
		return e.mountPoint
	}
	parent, err := statAt(e.folder, "")
	return err != nil || parent.inode.device != e.inode.device
}
