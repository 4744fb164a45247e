package backup

import (
	"path"
	"slices"

	"github.com/drover/drover/internal/archive"
)

// link marks each mount whose path leads into another through a symbolic link, so that the two still share their data
// after a restore. It returns the links that cannot come back. lacks is, by mount, the paths that its copy leaves out.
func link(mounts []archive.Mount, lacks map[string][]string, realPath func(string) string) (lost []archive.LeftOut) {
	for i := range mounts {
		m := &mounts[i]
		if !m.OnHost() || realPath(m.Name) == m.Name {
			continue
		}
		apart := ""
		for j, other := range mounts {
			if !other.OnHost() || other.LinkTo != "" {
				continue
			}
			rest, inside := below(realPath(other.Name), realPath(m.Name))
			to := path.Join(other.Name, rest)
			if !inside || to == m.Name {
				continue
			}
			if holdsAnother(*m, mounts) || slices.ContainsFunc(lacks[other.Name], func(gap string) bool { return isAtOrBelow(gap, to) }) {
				apart = other.Name
				continue
			}
			m.LinkTo, mounts[j].Agents, apart = to, union(other.Agents, m.Agents...), "" // they wait for its data
			break
		}
		if apart != "" {
			lost = append(lost, archive.LeftOut{Name: "the symbolic link from " + m.Name + " into " + apart, Reason: "the two come back as separate copies"})
		}
	}
	return lost
}

// holdsAnother reports whether m cannot be a link, since nothing is filled through one.
func holdsAnother(m archive.Mount, all []archive.Mount) bool {
	return slices.ContainsFunc(all, func(other archive.Mount) bool { return other.Name != m.Name && isAtOrBelow(m.Name, other.Name) })
}

func isAtOrBelow(folder, name string) bool {
	_, inside := below(folder, name)
	return inside
}
