package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
)

// Surroundings is what else on the host decides whether a mount can be safely restored. Paths are compared as they are
// written, so the caller resolves the symbolic links that it can.
type Surroundings struct {
	Others    map[string][]Mounted // by agent or container. Read-only mounts and the agent's own entry are passed over
	Protected []string             // on the host: drover's data folder and the checkpoint folder
}

// Coverage is what an agent's checkpoints hold and what they leave out, each in the order of their targets.
type Coverage struct {
	Covered []Covered
	Skipped []Skipped
}

// Covered is a mount, or one part of it, that checkpoints hold.
type Covered struct {
	Mounted
	Subpath     string   // the part that `paths` names, relative to Target; empty for all of it
	MountPoints []string // where other mounts lie on top of that part, relative to Target
}

// Path is where the covered data is in the container.
func (c Covered) Path() string { return path.Join(c.Target, c.Subpath) }

// Skipped is a mount, or one part of it, that checkpoints leave out.
type Skipped struct {
	Path        string // in the container
	Source      string
	Reason      string // such as "it is read-only"
	HoldsNoData bool   // nothing that the agent writes there outlasts it
}

// The host's own folders, which are never covered. Nothing inside systemTrees is covered either, but a folder inside systemFolders may be.
var (
	systemTrees   = strings.Fields("/bin /boot /dev /etc /lib /lib32 /lib64 /proc /run /sbin /sys /usr /var/run /var/lib/docker /var/lib/containerd")
	systemFolders = strings.Fields("/ /home /media /mnt /opt /srv /tmp /var /var/cache /var/lib /var/log /var/spool /var/tmp /Users")
)

// Coverage decides what checkpoints hold of the mounts that the agent's container has. A spec without `checkpoint`
// is read as `checkpoint: true`. The error is for the first of `paths` that cannot be covered; the coverage then
// still holds for the rest, and lists that path as skipped.
func (s Spec) Coverage(mounts []Mounted, around Surroundings) (Coverage, error) {
	mounts = s.CompleteMounts(mounts)
	for _, tmpfs := range s.tmpfsMounts() { // the engine lists these apart from its mounts
		if !slices.ContainsFunc(mounts, func(m Mounted) bool { return m.Target == tmpfs.Target }) {
			mounts = append(mounts, tmpfs)
		}
	}
	sortedBy(mounts, func(m Mounted) string { return m.Target })
	paths := cmp.Or(s.Settings.Checkpoint, &Checkpoint{}).Paths
	var coverage Coverage
	var err error
	skip := func(name, source, reason string) {
		coverage.Skipped = append(coverage.Skipped, Skipped{Path: name, Source: source, Reason: reason})
		if err == nil && slices.Contains(paths, name) {
			err = api.Invalidf("services."+s.Service+".x-drover.checkpoint.paths", "%q cannot be covered: %s", name, reason)
		}
	}
	for _, name := range paths {
		if mountOf(name, mounts) == "" {
			skip(name, "", "it is not at or under a volume or a bind; mount one there")
		}
	}
	for _, m := range mounts {
		parts := namedParts(m, paths, mounts)
		named := len(parts) > 0
		if !named { // a mount that lies under a named path is covered as `true` would cover it
			if len(paths) > 0 && !slices.ContainsFunc(paths, func(name string) bool { return within(m.Target, name) }) {
				skip(m.Target, m.Source, "it is not in `paths`")
				continue
			}
			parts = []string{""}
		}
		for _, part := range parts {
			c := Covered{Mounted: m, Subpath: part}
			reason := cmp.Or(s.whyNoData(m), whyProtected(c, around), s.whyShared(c, around))
			if reason == "" && !named {
				reason = cmp.Or(s.whyOnlyIfNamed(m.boundPath("")), s.whyOnlyIfNamed(m.written))
			}
			if reason != "" {
				skip(c.Path(), m.Source, reason)
				coverage.Skipped[len(coverage.Skipped)-1].HoldsNoData = s.whyNoData(m) != ""
				continue
			}
			for _, other := range mounts {
				if other.Target != m.Target && within(other.Target, c.Path()) {
					c.MountPoints = append(c.MountPoints, relative(other.Target, m.Target))
				}
			}
			coverage.Covered = append(coverage.Covered, c)
		}
	}
	sortedBy(coverage.Skipped, func(s Skipped) string { return s.Path })
	return coverage, err
}

// mountOf returns the target of the mount that holds a path in the container, or "".
func mountOf(name string, mounts []Mounted) (target string) {
	for _, m := range mounts {
		if within(name, m.Target) && len(m.Target) > len(target) {
			target = m.Target
		}
	}
	return target
}

// namedParts returns the parts of a mount that sorted paths name, less those that lie inside another.
func namedParts(m Mounted, paths []string, mounts []Mounted) (parts []string) {
	for _, name := range paths {
		inside := slices.ContainsFunc(parts, func(part string) bool { return within(name, path.Join(m.Target, part)) })
		if mountOf(name, mounts) == m.Target && !inside {
			parts = append(parts, relative(name, m.Target))
		}
	}
	return parts
}

func relative(name, dir string) string { return strings.TrimPrefix(strings.TrimPrefix(name, dir), "/") }

func (s Spec) whyNoData(m Mounted) string {
	switch {
	case slices.ContainsFunc(slices.Concat(s.Configs, s.Secrets), func(f File) bool { return f.Target == m.Target }):
		return "it is a config or a secret"
	case m.Kind == KindTmpfs:
		return "it is a tmpfs, which is empty at every start"
	case m.Kind == KindSpecial, m.Kind == KindBind && (path.Ext(m.Source) == ".sock" || within(path.Clean(m.Source), "/dev")):
		return "it is a socket or a device"
	case m.ReadOnly, m.Kind == "image":
		return "it is read-only"
	case m.Kind != KindBind && m.Kind != KindVolume:
		return "it is neither a volume nor a bind"
	}
	return ""
}

func whyProtected(c Covered, around Surroundings) string {
	bound := c.boundPath(c.Subpath)
	if IsSystemPath(bound) {
		return bound + " is part of the host's system"
	}
	for _, folder := range around.Protected {
		if folder != "" && overlap(c.onHost(c.Subpath), path.Clean(folder)) {
			return "it overlaps drover's own data, in " + folder
		}
	}
	return ""
}

func (s Spec) whyShared(c Covered, around Surroundings) string {
	var writers []string
	for _, name := range slices.Sorted(maps.Keys(around.Others)) {
		if name != s.Name && slices.ContainsFunc(around.Others[name], func(other Mounted) bool {
			sameVolume := c.Kind == KindVolume && other.Kind == KindVolume && c.Source == other.Source
			if c.Kind == KindVolume && other.Kind == KindVolume && (c.Source == "" || other.Source == "") {
				sameVolume = c.Target == other.Target && cmp.Or(c.owner, s.Name) == cmp.Or(other.owner, name)
			}
			inVolume := sameVolume && overlap(path.Join("/", c.VolumeSubpath, c.Subpath), path.Join("/", other.VolumeSubpath))
			return !other.ReadOnly && (inVolume || overlap(c.onHost(c.Subpath), other.onHost("")))
		}) {
			writers = append(writers, name)
		}
	}
	const shown = 3
	switch {
	case len(writers) == 0:
		return ""
	case len(writers) > shown:
		writers = append(writers[:shown], fmt.Sprintf("and %d more", len(writers)-shown))
	}
	return "it is shared with " + strings.Join(writers, ", ") + ", whose writes a restore would undo"
}

// whyOnlyIfNamed is for a bind that is likely to hold the user's own work beside the agent's.
func (s Spec) whyOnlyIfNamed(bound string) string {
	files := "," + s.Origin.ConfigFiles + "," // the paths may have commas of their own
	switch {
	case bound == "":
		return ""
	case strings.Contains(files, ","+bound+"/"), strings.Contains(files, ","+bound+","):
		return "it holds the Compose file; name the agent's data in `paths`"
	case bound == "/root", path.Dir(bound) == "/home", path.Dir(bound) == "/Users":
		return "it is a whole home folder; name the agent's data in `paths`"
	}
	return ""
}
