package spec

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// The kinds of a Mounted that Coverage tells apart. Any other kind, such as "image", holds no data to save.
const (
	KindVolume  = "volume"
	KindBind    = "bind"
	KindTmpfs   = "tmpfs"
	KindSpecial = "special" // a bind that was seen to be a socket, a FIFO or a device
)

// Mounted is a mount that a container has, or will have.
type Mounted struct {
	Kind     string // as the engine names it
	Source   string // a volume's name, or a bind's path on the host; empty for an anonymous volume that is not made yet
	Target   string
	ReadOnly bool

	// Of a volume, where they are known:
	HostPath      string // where the engine keeps it
	VolumeSubpath string // the only part of it that is mounted
	device        string // the host's folder that it stands for, by its driver_opts
	written       string // the path of a bind or a device as the user wrote it, if links have been followed since
	remote        bool   // it is on a file server
	owner         string // the agent that an anonymous one will be made for
}

// Mounts returns what the agent's container will mount, as far as specs tell: the volumes that an image declares
// are missing. agents are those that volumes_from may name.
func (s Spec) Mounts(agents ...Spec) []Mounted {
	byTarget := map[string]Mounted{}
	s.collectMounts(byTarget, false, agents, map[string]bool{})
	var mounts []Mounted
	for _, m := range byTarget {
		mounts = append(mounts, m)
	}
	return sortedBy(mounts, func(m Mounted) string { return m.Target })
}

// collectMounts lets a later mount take an earlier one's target, as the engine does.
func (s Spec) collectMounts(byTarget map[string]Mounted, readOnly bool, agents []Spec, seen map[string]bool) {
	own := len(seen) == 0
	seen[s.Name] = true
	for _, from := range s.VolumesFrom {
		name, mode, _ := strings.Cut(from, ":")
		if i := slices.IndexFunc(agents, func(a Spec) bool { return a.Name == name }); i >= 0 && !seen[name] {
			agents[i].collectMounts(byTarget, readOnly || mode == "ro", agents, seen)
		}
	}
	var mounts []Mounted
	for _, m := range s.Volumes {
		mounts = append(mounts, Mounted{Kind: m.Type, Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly || readOnly, owner: s.Name})
	}
	for _, file := range slices.Concat(s.Configs, s.Secrets) {
		if file.Source != "" {
			mounts = append(mounts, Mounted{Kind: KindBind, Source: file.Source, Target: file.Target, ReadOnly: true})
		}
	}
	if own { // volumes_from does not pass these on
		mounts = append(mounts, s.tmpfsMounts()...)
	}
	for _, m := range s.CompleteMounts(mounts) {
		byTarget[m.Target] = m
	}
}

func (s Spec) tmpfsMounts() (mounts []Mounted) {
	for _, entry := range s.Tmpfs {
		target, _, _ := strings.Cut(entry, ":")
		mounts = append(mounts, Mounted{Kind: KindTmpfs, Target: path.Clean(target)})
	}
	return mounts
}

// CompleteMounts adds to the mounts of the agent's container what the engine does not list and the spec knows:
// the part of a volume that is mounted, and the host's folder behind a volume that is a bind.
func (s Spec) CompleteMounts(listed []Mounted) []Mounted {
	mounts := slices.Clone(listed)
	for i := range mounts {
		m := &mounts[i]
		if m.Target = path.Clean(m.Target); m.Kind != KindVolume {
			continue
		}
		for _, declared := range s.Volumes {
			if path.Clean(declared.Target) == m.Target && declared.Source == m.Source {
				m.VolumeSubpath = cmp.Or(m.VolumeSubpath, declared.Subpath)
			}
		}
		for _, volume := range s.Definitions.Volumes {
			if volume.Name == m.Source && m.written == "" {
				m.heed(volume.DriverOpts)
			}
		}
	}
	return mounts
}

// heed notes what a volume's driver options make of it.
func (m *Mounted) heed(options map[string]string) {
	flags := strings.Split(options["o"], ",")
	switch kind := options["type"]; {
	case slices.Contains(flags, "bind") || slices.Contains(flags, "rbind"):
		m.device = options["device"]
	case kind == "tmpfs" || kind == "ramfs":
		m.Kind = KindTmpfs
	case strings.HasPrefix(kind, "nfs") || kind == "cifs":
		m.remote = true
	}
}

// Resolved returns the mount as the host has it. options are the engine's for a volume of that name, and realPath
// follows the symbolic links in a path of the host.
func (m Mounted) Resolved(options map[string]string, realPath func(string) string) Mounted {
	if m.Kind == KindVolume {
		m.heed(options)
	}
	m.written = m.boundPath("")
	if m.Kind == KindBind {
		m.Source = realPath(m.Source)
	} else if m.device != "" {
		m.device = realPath(m.device)
	}
	return m
}

// IsHostFolder reports whether people and other programs may write to the mount, and not only this host's containers.
func (m Mounted) IsHostFolder() bool { return m.boundPath("") != "" || m.remote }

// boundPath returns the host's path that the user chose for a part of the mount, or "" if the engine chose it.
func (m Mounted) boundPath(part string) string {
	switch {
	case m.Kind == KindBind:
		return path.Join(m.Source, part)
	case m.device != "":
		return path.Join(m.device, m.VolumeSubpath, part)
	}
	return ""
}

// onHost returns where a part of the mount is on the host, or "" if that is not known.
func (m Mounted) onHost(part string) string {
	if bound := m.boundPath(part); bound != "" || m.HostPath == "" {
		return bound
	}
	return path.Join(m.HostPath, m.VolumeSubpath, part)
}

// within reports whether a clean path is dir, or lies inside it.
func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// overlap reports whether one of two clean paths is within the other. An unknown path overlaps nothing.
func overlap(a, b string) bool { return a != "" && b != "" && (within(a, b) || within(b, a)) }

// Location names where a mount's data is, as a path: the host's own for a folder, and one under "volume" for a volume.
// It is empty for an anonymous volume that is not made yet.
func (m Mounted) Location() string {
	if bound := m.boundPath(""); bound != "" || m.Source == "" {
		return bound
	}
	return path.Join("volume", m.Source, m.VolumeSubpath)
}
