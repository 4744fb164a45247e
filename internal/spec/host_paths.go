package spec

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// IsSystemPath reports whether a clean path is one of the host's own folders, or lies in one that holds no user's data.
func IsSystemPath(name string) bool {
	return slices.Contains(systemFolders, name) || slices.ContainsFunc(systemTrees, func(tree string) bool { return within(name, tree) })
}

// Place returns what holds the mount's data: a path of the host as it was written, or else a whole volume's name. It is
// empty for a mount that has no data. options are the engine's for a volume of that name.
func (m Mounted) Place(options map[string]string) string {
	if m.Kind == KindVolume {
		m.heed(options)
	}
	m.VolumeSubpath = ""
	if m.Kind != KindVolume && m.Kind != KindBind || m.Kind == KindBind && path.Ext(m.Source) == ".sock" {
		return ""
	}
	return cmp.Or(m.boundPath(""), m.Source)
}

// WithHostPaths returns the spec with each path of the host that it mounts, or came from, replaced by what move returns.
func (s Spec) WithHostPaths(move func(string) string) Spec {
	s.Volumes, s.Configs, s.Secrets = slices.Clone(s.Volumes), slices.Clone(s.Configs), slices.Clone(s.Secrets)
	for i, m := range s.Volumes {
		if m.Type == KindBind {
			s.Volumes[i].Source = move(m.Source)
		}
	}
	for _, files := range [][]File{s.Configs, s.Secrets} {
		for i := range files {
			files[i].Source = move(files[i].Source)
		}
	}
	s.Definitions.Volumes = maps.Clone(s.Definitions.Volumes)
	for key, volume := range s.Definitions.Volumes {
		var m Mounted
		if m.heed(volume.DriverOpts); m.device != "" {
			volume.DriverOpts = maps.Clone(volume.DriverOpts)
			volume.DriverOpts["device"] = move(m.device)
			s.Definitions.Volumes[key] = volume
		}
	}
	for _, list := range []*string{&s.Origin.WorkingDir, &s.Origin.ConfigFiles, &s.Origin.EnvFiles} {
		paths := strings.Split(*list, ",")
		for i := range paths {
			paths[i] = move(paths[i])
		}
		*list = strings.Join(paths, ",")
	}
	return s
}
