package engine

import (
	"os"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/drover/drover/internal/spec"
)

// hostMounts is the spec's volumes, and those of its secrets and configs that are files on the host.
func hostMounts(s spec.Spec) []spec.Mount {
	mounts := slices.Clone(s.Volumes)
	for _, f := range slices.Concat(s.Secrets, s.Configs) {
		if f.Source != "" && !slices.ContainsFunc(mounts, func(m spec.Mount) bool { return m.Target == f.Target }) {
			mounts = append(mounts, spec.Mount{Type: "bind", Source: f.Source, Target: f.Target, ReadOnly: true})
		}
	}
	return mounts
}

// engineMounts sorts mounts into the engine's two forms.
func engineMounts(all []spec.Mount) (binds []string, mounts []mount.Mount) {
	for _, m := range all {
		if asBind(m) {
			binds = append(binds, bindOf(m))
		} else {
			mounts = append(mounts, mountOf(m))
		}
	}
	return binds, mounts
}

// asBind chooses the older form where it can say everything. Only that form relabels for SELinux, and on
// every engine it makes a missing folder, as Compose's short syntax expects.
func asBind(m spec.Mount) bool {
	if m.Source == "" || strings.Contains(m.Source+m.Target, ":") {
		return false
	}
	switch m.Type {
	case "bind":
		return m.Recursive == "" && (m.CreatePath || m.SELinux != "")
	case "volume":
		return m.Subpath == "" && len(m.Labels) == 0 && (!m.NoCopy || m.SELinux != "")
	}
	return false
}

func bindOf(m spec.Mount) string {
	options := []string{"rw", m.SELinux, m.Propagation}
	if m.ReadOnly {
		options[0] = "ro"
	}
	if m.NoCopy {
		options = append(options, "nocopy")
	}
	return m.Source + ":" + m.Target + ":" + strings.Join(slices.DeleteFunc(options, func(o string) bool { return o == "" }), ",")
}

func mountOf(m spec.Mount) mount.Mount {
	out := mount.Mount{Type: mount.Type(m.Type), Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly, Consistency: mount.Consistency(m.Consistency)}
	switch {
	case m.Type == "bind" && (m.CreatePath || m.Propagation != "" || m.Recursive != ""):
		out.BindOptions = &mount.BindOptions{
			Propagation: mount.Propagation(m.Propagation), CreateMountpoint: m.CreatePath, NonRecursive: m.Recursive == "disabled",
			ReadOnlyNonRecursive: m.Recursive == "writable", ReadOnlyForceRecursive: m.Recursive == "readonly",
		}
	case m.Type == "volume" && (m.NoCopy || m.Subpath != "" || len(m.Labels) > 0):
		out.VolumeOptions = &mount.VolumeOptions{NoCopy: m.NoCopy, Subpath: m.Subpath, Labels: m.Labels}
	case m.Type == "tmpfs":
		out.TmpfsOptions = &mount.TmpfsOptions{SizeBytes: m.Size, Mode: os.FileMode(m.Mode)}
	case m.Type == "image":
		out.ImageOptions = &mount.ImageOptions{Subpath: m.Subpath}
	}
	return out
}

func tmpfsOf(s spec.Spec) map[string]string {
	tmpfs := map[string]string{}
	for _, entry := range s.Tmpfs {
		target, options, _ := strings.Cut(entry, ":")
		tmpfs[target] = options
	}
	return tmpfs
}
