package tree

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// mendExcluded looks at what was there, but excluded, when the checkpoint was taken. It gives back the owners that a
// release has changed, since the old release could not read its files otherwise, and reports what it cannot mend.
func (p *pair) mendExcluded(meter *meter, dryRun bool, result *RestoreResult) error {
	live := cursor{top: p.to}
	defer live.close()
	for _, r := range p.excluded {
		names := r.names()
		e, err := live.lookUp(names)
		if err != nil {
			return err
		}
		at := p.scope.containerPath(names)
		_, isCompanion := cutCompanion(path.Base(at))
		switch {
		case p.scope.limit(names) != inside, e.mountPoint && len(names) > 0:
			continue
		case !e.exists():
			if !isCompanion {
				result.ExcludedGone.add(at)
			}
			continue
		case e.kind() != KindSymlink && r.mode&0o444&^e.mode != 0:
			result.ExcludedClosed.add(at)
		}
		if e.uid == r.uid && e.gid == r.gid {
			continue
		}
		if result.ExcludedReowned.add(at); !dryRun {
			if err := giveBack(meter, e, r); err != nil {
				return &pathError{at, err}
			}
		}
	}
	return nil
}

// giveBack undoes a chown -R. It changes the top last, so that a repeated restore finishes the job.
func giveBack(meter *meter, top entry, to record) error {
	chown := func(e entry) error {
		h, err := e.pin()
		if errors.Is(err, errChanged) {
			return nil
		}
		if err != nil {
			return err
		}
		defer h.close()
		return os.NewSyscallError("chown", unix.Fchownat(int(h), "", int(to.uid), int(to.gid), unix.AT_EMPTY_PATH))
	}
	err := walk(meter, nil, top, func(_ []string, e entry) error {
		if e.inode == top.inode || e.uid != top.uid || e.gid != top.gid {
			return nil
		}
		return chown(e)
	})
	if err != nil {
		return err
	}
	return chown(top)
}
