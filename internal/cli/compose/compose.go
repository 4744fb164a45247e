// Package compose does the part of an apply that needs the user's machine: it reads Compose files with
// their variables, builds images, and asks the user's own Compose for its hashes.
package compose

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/compose-spec/compose-go/v2/utils"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// Options are the flags that `docker compose` has too. Those that are not set default as they do in Compose.
type Options struct {
	Files    []string // "-" is Stdin
	EnvFiles []string
	Profiles []string
	Name     string
	Stdin    io.Reader
}

// Project is a Compose project that the server will accept.
type Project struct {
	Request  api.ApplyRequest // with the project, its inactive services and COMPOSE_REMOVE_ORPHANS
	Specs    []spec.Spec      // as the server will read them
	Warnings []string         // about files and variables; the server adds those about keys

	reader
	options     Options
	model       *types.Project
	resolved    spec.Tally // of what services take from files and variables
	envFiles    []string   // that the services name
	withEnvFile []string   // the services that had an env_file
}

// Load reads and checks a project. Every error is a mistake in the user's files, and names the file and the key or line.
func Load(ctx context.Context, opts Options) (*Project, error) {
	p := &Project{options: opts, reader: reader{disk: disk{stdin: opts.Stdin}, bases: map[string]source{}}}
	var err error
	logged := libraryWarnings(func(warnings *collector) { err = p.load(ctx, warnings) })
	if err != nil {
		return nil, p.sources.locate(err, logged...)
	}
	p.Warnings = slices.Concat(p.Warnings, logged, p.disk.warnings, p.sources.idleSettings(), p.sources.oddValues())
	p.Warnings = slices.Compact(slices.Sorted(slices.Values(p.Warnings)))
	return p, nil
}

// readFiles reads the files that the command line leads to, and all that they include or extend.
func (p *Project) readFiles(paths []string, in scope) (top sources, err error) {
	for _, path := range paths {
		file, err := p.open(path, in)
		if err != nil {
			return nil, err
		}
		top = append(top, file)
	}
	_, err = p.readGroup(top)
	return top, err
}

func (p *Project) load(ctx context.Context, warnings *collector) error {
	found, err := p.options.find(p.disk.withDotEnv)
	if err != nil {
		return err
	}
	dir, err := found.GetWorkingDir()
	if err != nil {
		return err
	}
	before := len(*warnings)
	top, err := p.readFiles(found.ConfigPaths, scope{dir: dir, env: found.Environment.Resolve})
	if err != nil {
		p.sources = nil // the error has its place already
		return err
	}
	if p.Warnings, err = p.sources.checkNumbers(); err != nil {
		return err
	}
	for _, model := range p.sources.models() {
		if refusal := spec.RefuseStraySettings(model); refusal != nil {
			return refusal
		}
	}
	*warnings = (*warnings)[:before] // the library sets COMPOSE_PROJECT_NAME, and then warns again of what is still unset
	details := types.ConfigDetails{WorkingDir: dir, Environment: found.Environment}
	for i, file := range top {
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: file.path, Content: file.renameProjectKey(i)})
	}
	if p.model, err = p.options.merge(ctx, details); err != nil {
		return spec.Explain(errors.New(renamedKey.ReplaceAllString(err.Error(), spec.ProjectKey)), func(text string, _ template.Mapping) (string, error) {
			return template.Substitute(text, found.Environment.Resolve)
		}, p.sources.models()...)
	}
	projectSettings, err := p.inheritDefaults(top)
	if err != nil {
		return err
	}
	p.Request.Inactive = slices.Sorted(maps.Keys(p.model.DisabledServices))
	p.Request.Prune = utils.StringToBool(found.Environment["COMPOSE_REMOVE_ORPHANS"])
	if len(p.model.Services) == 0 {
		return api.Invalidf("services", "there is none to run; if they all have profiles, choose one with --profile")
	}
	for _, name := range p.model.ServiceNames() {
		if p.model.Services[name], err = p.resolve(p.model.Services[name]); err != nil {
			return err
		}
	}
	origin := spec.Origin{WorkingDir: dir, ConfigFiles: absolute(found.ConfigPaths), EnvFiles: absolute(p.options.EnvFiles)}
	origin.ServiceEnvFiles = absolute(slices.Compact(slices.Sorted(slices.Values(p.envFiles))))
	if p.Request.Project, err = encode(p.model, origin, projectSettings); err != nil {
		return err
	}
	parsed, err := spec.ParseProject(p.Request.Project, nil)
	p.Specs = parsed.Specs
	return err
}

// find decides which files to read, and with which variables. It looks for .env twice: the one in the working
// directory may name the files, and those may have another beside them.
func (o Options) find(withDotEnv cli.ProjectOptionsFn) (*cli.ProjectOptions, error) {
	envFiles := o.EnvFiles
	if len(envFiles) == 0 {
		envFiles = strings.FieldsFunc(os.Getenv("COMPOSE_ENV_FILES"), func(r rune) bool { return r == ',' })
	}
	found, err := cli.NewProjectOptions(o.Files, cli.WithOsEnv,
		cli.WithEnvFiles(envFiles...), withDotEnv, cli.WithConfigFileEnv, cli.WithDefaultConfigPath,
		cli.WithEnvFiles(envFiles...), withDotEnv)
	if err == nil && len(found.ConfigPaths) == 0 {
		err = errors.New("there is no compose.yaml or docker-compose.yml in this folder or above it; name a file with -f")
	}
	return found, err
}

// merge has the library read the files as one project. The library ignores the encoding of env and label files, so
// resolve reads those. Its consistency check names no key, so the spec package does that check.
func (o Options) merge(ctx context.Context, details types.ConfigDetails) (model *types.Project, err error) {
	defer spec.RecoverLoader(&err)
	profiles := o.Profiles
	if len(profiles) == 0 {
		profiles = strings.FieldsFunc(details.Environment[consts.ComposeProfiles], func(r rune) bool { return r == ',' || r == ' ' })
	}
	name := cmp.Or(o.Name, details.Environment[consts.ComposeProjectName])
	return loader.LoadWithContext(ctx, details, func(l *loader.Options) {
		l.SetProjectName(cmp.Or(name, loader.NormalizeProjectName(filepath.Base(details.WorkingDir))), name != "")
		l.SkipResolveEnvironment, l.SkipResolveLabels, l.SkipConsistencyCheck = true, true, true
		l.ConvertWindowsPaths = utils.StringToBool(details.Environment["COMPOSE_CONVERT_WINDOWS_PATHS"])
		l.Profiles, l.MaxNodeVisits = profiles, api.MaxApplyBody // the reader has already checked the files' size
	})
}

// Images returns the images that the server may have to pull.
func (p *Project) Images() []string {
	var images []string
	for _, s := range p.Specs {
		if s.PullPolicy != types.PullPolicyNever {
			images = append(images, s.Image)
		}
	}
	return images
}

// absolute lists paths as Compose does in its labels.
func absolute(paths []string) string {
	paths = slices.Clone(paths)
	for i, path := range paths {
		if abs, err := filepath.Abs(path); err == nil && path != "-" {
			paths[i] = abs
		}
	}
	return strings.Join(paths, ",")
}
