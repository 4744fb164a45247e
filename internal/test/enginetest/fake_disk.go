package enginetest

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

// OnDisk backs the volumes and binds of later containers with real folders under dir, such as t.TempDir().
// A bind's source inside the system's temporary folder is used as it is; any other stands for one under dir.
func (f *Fake) OnDisk(dir string) { f.locked(func() { f.disk = dir }) }

// Disk holds the real path of each of a container's mounts, by target. It is empty without OnDisk.
type Disk map[string]string

// Disk returns a container's.
func (f *Fake) Disk(container string) (disk Disk) {
	f.with(container, func(b *box) { disk = f.diskOf(b) })
	return disk
}

// Path returns where a path in the container really is, or nothing if it is on no mount.
func (d Disk) Path(path string) string {
	for _, target := range slices.Backward(slices.Sorted(maps.Keys(d))) {
		if strings.HasPrefix(path+"/", target+"/") {
			return filepath.Join(d[target], path[len(target):])
		}
	}
	return ""
}

// Read returns a file's text, or nothing if there is no such file.
func (d Disk) Read(path string) string {
	file, _ := readFromDisk(d.Path(path))
	return string(file.Data)
}

// Write writes a file, with the folders above it. It panics if the path is on no mount.
func (d Disk) Write(path, text string) {
	must(os.MkdirAll(filepath.Dir(d.Path(path)), 0o755))
	must(os.WriteFile(d.Path(path), []byte(text), 0o644))
}

func (f *Fake) diskOf(b *box) Disk {
	if f.disk == "" {
		return nil
	}
	disk := Disk{}
	for _, m := range b.Mounts {
		disk[m.Target] = filepath.Join(f.realPath(m.Source), m.Subpath)
	}
	return disk
}

// realPath is where a path on the fake's host is kept.
func (f *Fake) realPath(source string) string {
	if strings.HasPrefix(source, f.disk+"/") || strings.HasPrefix(source, filepath.Clean(os.TempDir())+"/") {
		return source
	}
	return filepath.Join(f.disk, source)
}

func volumePath(name string) string { return "/var/lib/docker/volumes/" + name + "/_data" }

// mountOf describes a mount that has a source, and makes its folder.
func (f *Fake) mountOf(m spec.Mount) engine.Mount {
	made := engine.Mount{Kind: m.Type, Source: m.Source, Subpath: m.Subpath, Target: m.Target, Writable: !m.ReadOnly}
	if m.Type == "volume" {
		made.Volume, made.Source = m.Source, volumePath(m.Source)
	}
	if f.disk != "" {
		path := filepath.Join(f.realPath(made.Source), m.Subpath)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			must(os.MkdirAll(path, 0o755))
		}
	}
	return made
}

// mountRest lists the mounts that the spec's volumes do not name: drover's own folder, and files of the host.
func (f *Fake) mountRest(b *box) {
	bind := func(source, target string) {
		if source != "" && b.mounts[target] == "" {
			b.Mounts = append(b.Mounts, engine.Mount{Kind: "bind", Source: source, Target: target})
		}
	}
	bind(b.blueprint.APIDir, engine.APIMount)
	for _, file := range slices.Concat(b.blueprint.Spec.Secrets, b.blueprint.Spec.Configs) {
		bind(file.Source, file.Target)
	}
	slices.SortFunc(b.Mounts, func(a, b engine.Mount) int { return cmp.Compare(a.Target, b.Target) })
}

func readFromDisk(path string) (engine.File, bool) {
	info, err := os.Stat(path)
	if err != nil {
		return engine.File{}, false
	}
	file := engine.File{Regular: info.Mode().IsRegular(), Size: info.Size(), ModTime: info.ModTime()}
	if file.Regular {
		file.Data, err = os.ReadFile(path)
	}
	return file, err == nil
}

func must(err error) {
	if err != nil {
		panic("enginetest: " + err.Error())
	}
}
