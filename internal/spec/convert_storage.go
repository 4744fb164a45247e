package spec

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/paths"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/drover/drover/internal/api"
)

func (p *parser) storage(c types.ServiceConfig) (Storage, map[string]VolumeDefinition) {
	s := Storage{Tmpfs: sorted(c.Tmpfs), ReadOnly: c.ReadOnly, StorageOpt: c.StorageOpt}
	definitions, targets := map[string]VolumeDefinition{}, map[string]bool{}
	claim := func(key, target string) {
		switch {
		case !path.IsAbs(target):
			p.refuse(key, "the target %q is not an absolute path (a volume's name needs two letters or more)", target)
		case targets[path.Clean(target)]:
			p.refuse(key, "%q is the target of two mounts", target)
		}
		targets[path.Clean(target)] = true
	}
	for _, entry := range s.Tmpfs {
		target, _, _ := strings.Cut(entry, ":")
		claim("tmpfs", target)
	}
	for _, volume := range c.Volumes {
		claim("volumes", volume.Target)
		mount := p.mount(volume)
		if mount.Type == types.VolumeTypeVolume && mount.Source != "" {
			definitions[volume.Source] = p.volumeDefinition(volume.Source)
			mount.Source = definitions[volume.Source].Name
			p.countCopy("volumes", len(mount.Source))
		}
		s.Volumes = append(s.Volumes, mount)
	}
	for _, from := range c.VolumesFrom { // their order decides who wins a target
		if container, ok := strings.CutPrefix(from, types.ContainerPrefix); ok {
			s.VolumesFrom = append(s.VolumesFrom, container)
			continue
		}
		service, _, _ := strings.Cut(from, ":")
		s.VolumesFrom = append(s.VolumesFrom, p.firstAgentOf("volumes_from", service)+strings.TrimPrefix(from, service))
	}
	for _, use := range c.Secrets {
		object, defined := p.project.Secrets[use.Source]
		s.Secrets = append(s.Secrets, p.file("secrets", "/run/secrets", types.FileReferenceConfig(use), types.FileObjectConfig(object), defined, c.ReadOnly))
	}
	for _, use := range c.Configs {
		object, defined := p.project.Configs[use.Source]
		s.Configs = append(s.Configs, p.file("configs", "/", types.FileReferenceConfig(use), types.FileObjectConfig(object), defined, c.ReadOnly))
	}
	sortedBy(s.Volumes, func(m Mount) string { return m.Target })
	sortedBy(s.Secrets, func(f File) string { return f.Target })
	sortedBy(s.Configs, func(f File) string { return f.Target })
	return s, orNil(definitions)
}

func (p *parser) mount(c types.ServiceVolumeConfig) Mount {
	m := Mount{Type: c.Type, Source: c.Source, Target: c.Target, ReadOnly: c.ReadOnly, Consistency: c.Consistency}
	if c.Bind != nil { // the short syntax puts a named volume's `z` here too
		m.SELinux = c.Bind.SELinux
	}
	switch c.Type {
	case types.VolumeTypeBind:
		p.hostPath("services."+p.service+".volumes", c.Source)
		if c.Bind != nil {
			m.CreatePath, m.Propagation, m.Recursive = bool(c.Bind.CreateHostPath), c.Bind.Propagation, c.Bind.Recursive
		}
	case types.VolumeTypeVolume:
		if c.Volume != nil {
			m.NoCopy, m.Subpath, m.Labels = c.Volume.NoCopy, c.Volume.Subpath, c.Volume.Labels
		}
	case types.VolumeTypeTmpfs:
		if c.Tmpfs != nil {
			m.Size, m.Mode = int64(c.Tmpfs.Size), c.Tmpfs.Mode
		}
	case types.VolumeTypeImage:
		if c.Image != nil {
			m.Subpath = c.Image.SubPath
		}
	default:
		p.refuse("volumes", "the type %q is not supported: it is for Swarm or for Windows containers", c.Type)
	}
	return m
}

func (p *parser) hostPath(field, source string) {
	if !path.IsAbs(source) && !paths.IsWindowsAbs(source) {
		p.fail(api.Invalidf(field, "%q is not an absolute path, and the server cannot know what it is relative to", source))
	}
}

func (p *parser) volumeDefinition(key string) VolumeDefinition {
	c, defined := p.project.Volumes[key]
	if !defined && p.singleAgent == "" {
		p.refuse("volumes", "%q is not defined; add it under the top-level `volumes`, or write ./%s for a folder", key, key)
	}
	return VolumeDefinition{
		Name: cmp.Or(c.Name, p.project.Name+"_"+key), External: bool(c.External), Driver: c.Driver, DriverOpts: c.DriverOpts, Labels: c.Labels,
	}
}

// file resolves a service's use of a config or a secret. A target that is not absolute is under dir.
func (p *parser) file(key, dir string, use types.FileReferenceConfig, object types.FileObjectConfig, defined, readOnly bool) File {
	file := File{Target: path.Clean(cmp.Or(use.Target, use.Source)), Source: object.File, Content: object.Content}
	if !path.IsAbs(file.Target) {
		file.Target = path.Join(dir, file.Target)
	}
	field := key + "." + use.Source
	value, given := object.Extensions[valueKey].(string)
	p.countCopy(key, len(object.File)+max(len(object.Content), len(value)))
	switch {
	case !defined:
		p.refuse(key, "%q is not defined; add it under the top-level `%s`", use.Source, key)
	case bool(object.External), object.Driver != "", object.TemplateDriver != "":
		p.fail(api.Invalidf(field, "not supported: `external` and drivers are for Swarm, and Compose refuses them too; use `file` or `environment`"))
	case object.File != "":
		p.hostPath(field+".file", object.File)
		if use.UID != "" || use.GID != "" || use.Mode != nil {
			p.warn(key, "uid, gid and mode are ignored for a mounted file, as they are by Compose")
		}
		return file
	case readOnly:
		p.refuse(key, "%q cannot be copied into a read_only container; define it with `file`", use.Source)
	case object.Environment != "":
		if file.Content = value; !given {
			p.fail(api.Invalidf(field+".environment", "the variable %s is not set; set it where you run `drover apply` (through the API, send its value as %s)", object.Environment, valueKey))
		}
	}
	file.UID, file.GID, file.Mode = p.id(key, use.UID), p.id(key, use.GID), (*int64)(use.Mode)
	return file
}

func (p *parser) id(key, text string) int {
	id, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 31)
	if err != nil {
		p.refuse(key, "%q is not a numeric uid or gid", text)
	}
	return int(id)
}
