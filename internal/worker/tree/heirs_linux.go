package tree

import (
	"path/filepath"
	"slices"
)

// heirsOf returns the manifests that change if a checkpoint goes. Each file that it has added then counts for the next
// checkpoint that links to it, so that the added bytes of all still sum to their size on the disk.
func heirsOf(meter *meter, dir, id string) (heirs []Manifest) {
	eachLinked := func(id string, visit func(entry)) {
		// A damaged checkpoint must not keep any from being removed, so what cannot be read is not counted.
		_ = walkPath(meter, filepath.Join(dir, id, dataName), func(_ []string, e entry) error {
			if e.isFile() && e.links > 1 {
				visit(e)
			}
			return nil
		})
	}
	list, _ := List(dir) // as above
	slices.Reverse(list)
	at, added := slices.IndexFunc(list, func(m Manifest) bool { return m.ID == id }), map[inode]bool{}
	if at == len(list)-1 {
		return nil
	}
	eachLinked(id, func(e entry) { added[e.inode] = true })
	for i := 0; at >= 0 && i < len(list) && len(added) > 0; i++ {
		if i == at {
			continue
		}
		m := list[i]
		eachLinked(m.ID, func(e entry) {
			if added[e.inode] && i > at {
				m.AddedBytes += e.size
			}
			delete(added, e.inode)
		})
		if m.AddedBytes != list[i].AddedBytes {
			heirs = append(heirs, m)
		}
	}
	return heirs
}
