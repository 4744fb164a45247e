package compose

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// maxDocuments is how many YAML documents a project may load. One that is included twice counts twice.
const maxDocuments = 1000

// reader follows a project's includes and extends as the library will, before the library does, and checks their
// total against the limits. It skips what is missing or circular, because the library reports that well.
type reader struct {
	sources   sources
	included  []group // each before those that include it
	disk      disk
	tally     spec.Tally
	baseTally spec.Tally        // of the files that services extend, of which they take only a part
	bases     map[string]source // those files, by path
	documents int
	size      int // of all the files
}

// group is the files that override each other to make a project: those of the command line, or of one include.
type group struct {
	files    sources
	services map[string]bool // with those that it includes
}

// scope is what the files of a group are read with.
type scope struct {
	dir   string // where relative paths start
	env   template.Mapping
	chain []string // the files that led here
}

// readGroup adds files to the sources, each after those that it includes or extends.
func (r *reader) readGroup(files sources) (group, error) {
	g := group{files: files, services: map[string]bool{}}
	for _, file := range files {
		if err := file.count(&r.tally); err != nil {
			return g, err
		}
		for _, document := range file.documents {
			if r.documents++; r.documents > maxDocuments {
				return g, file.pastLimit(document, "the project is over the limit of %d files and documents, with each counted as often as it is included", maxDocuments)
			}
			for _, include := range entries(child(document, "include")) {
				inner, err := r.readInclude(file, include.value)
				if err != nil {
					return g, err
				}
				maps.Copy(g.services, inner.services)
			}
			for _, service := range entries(child(document, "services")) {
				g.services[service.key] = true
				if err := r.readBases(file, service); err != nil {
					return g, err
				}
			}
		}
		r.add(file)
	}
	return g, nil
}

func (r *reader) add(file source) {
	if !slices.ContainsFunc(r.sources, func(s source) bool { return s.path == file.path }) {
		r.sources = append(r.sources, file)
	}
}

// readInclude reads one entry of a file's `include`.
func (r *reader) readInclude(from source, include *yaml.Node) (group, error) {
	paths := from.paths(cmp.Or(child(include, "path"), include))
	if len(paths) == 0 {
		return group{}, nil
	}
	inner := scope{dir: filepath.Dir(paths[0]), chain: append(slices.Clone(from.chain), from.path)}
	if len(inner.chain) > spec.MaxDepth {
		return group{}, from.pastLimit(include, "includes are nested past the limit of %d levels", spec.MaxDepth)
	}
	if dirs := from.paths(child(include, "project_directory")); len(dirs) > 0 {
		inner.dir = dirs[0]
	}
	envFiles, vars := from.paths(child(include, "env_file")), types.Mapping{}
	if len(envFiles) == 0 {
		envFiles = []string{filepath.Join(inner.dir, ".env")}
	}
	for _, path := range slices.DeleteFunc(envFiles, isNoFile) {
		if err := r.disk.readVariables(path, "", vars, from.env); err != nil {
			return group{}, err
		}
	}
	inner.env = func(name string) (string, bool) {
		if value, set := from.env(name); set {
			return value, true
		}
		return vars.Resolve(name)
	}
	var files sources
	for _, path := range paths {
		if isNoFile(path) || slices.Contains(inner.chain, path) {
			continue
		}
		file, err := r.open(path, inner)
		if err != nil {
			return group{}, err
		}
		files = append(files, file)
	}
	g, err := r.readGroup(files)
	r.included = append(r.included, g)
	return g, err
}

// readBases counts what a service takes from the one that it extends, and from those that that one extends.
func (r *reader) readBases(file source, service entry) error {
	first := file
	for chain := []*yaml.Node{service.value}; ; {
		extends := child(chain[len(chain)-1], "extends")
		if extends == nil {
			return nil
		}
		if len(chain) > spec.MaxDepth {
			return first.pastLimit(service.value, "services.%s.extends: the chain is over the limit of %d services", service.key, spec.MaxDepth)
		}
		name := file.expand(cmp.Or(child(extends, "service"), extends).Value)
		if paths := file.paths(child(extends, "file")); len(paths) > 0 {
			var err error
			if file, err = r.openBase(paths[0], file); err != nil {
				return err
			}
		} else if i := slices.IndexFunc(r.sources, func(s source) bool { return s.services[name] != nil }); file.services[name] == nil && i >= 0 {
			file = r.sources[i] // it was included
		}
		base := file.services[name]
		if base == nil || slices.Contains(chain, base) {
			return nil
		}
		if err := file.countValue(&r.tally, []string{"services", service.key}, 0, base); err != nil {
			return err
		}
		chain = append(chain, base)
	}
}

// openBase returns a file that is extended, or an empty one if it is missing.
func (r *reader) openBase(path string, from source) (source, error) {
	file, known := r.bases[path]
	if file.env = from.env; known || isNoFile(path) {
		return file, nil
	}
	file, err := r.open(path, scope{dir: filepath.Dir(path), env: from.env})
	if err != nil {
		return file, err
	}
	r.bases[path] = file
	r.add(file)
	return file, file.count(&r.baseTally)
}

// open reads and parses a Compose file. The path "-" is standard input.
func (r *reader) open(path string, in scope) (file source, err error) {
	if file = (source{path: path, scope: in}); path == "-" {
		file.text, err = decodeText("standard input", r.disk.stdin)
	} else if file.path, err = filepath.Abs(path); err == nil {
		file.text, err = r.disk.readText(file.path)
	}
	if err != nil {
		return file, err
	}
	if err := file.parse(); err != nil {
		return file, fmt.Errorf("%s: %w", file.name(), err)
	}
	if r.size += file.size; r.size > api.MaxApplyBody {
		return file, fmt.Errorf("%s: with the files before it, %w", file.name(), errTooLarge)
	}
	return file, nil
}

func isNoFile(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir()
}
