package compose

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/compose-spec/compose-go/v2/utils"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// resolve puts into a service all that it takes from files and variables, which the server cannot read.
func (p *Project) resolve(s types.ServiceConfig) (types.ServiceConfig, error) {
	s.Platform = cmp.Or(s.Platform, p.model.Environment["DOCKER_DEFAULT_PLATFORM"])
	for _, step := range []struct {
		key string
		do  func(*types.ServiceConfig) error
	}{
		{"env_file", p.resolveEnvironment}, {"label_file", p.resolveLabels}, {"security_opt", p.resolveSeccomp}, {"scale", p.resolveOldNames},
	} {
		if err := step.do(&s); err != nil {
			return s, api.Invalidf("services."+s.Name+"."+step.key, "%v", err)
		}
	}
	return s, p.countResolved(s)
}

// countResolved counts what a service has taken from files and variables, before the next one takes it too.
func (p *Project) countResolved(s types.ServiceConfig) error {
	for _, part := range []struct {
		key    string
		values []string
	}{
		{"environment", s.Environment.ToMapping().Values()}, {"labels", types.Mapping(s.Labels).Values()}, {"security_opt", s.SecurityOpt},
	} {
		for i, value := range part.values {
			if refusal := p.resolved.Add([]string{"services", s.Name, part.key, ""}, i, value); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

func (p *Project) resolveEnvironment(s *types.ServiceConfig) error {
	own := s.Environment.Resolve(p.model.Environment.Resolve)
	known, vars := own.ToMapping(), types.Mapping{}
	lookup := func(name string) (string, bool) {
		if value, set := p.model.Environment[name]; set {
			return value, true
		}
		return known.Resolve(name)
	}
	for _, file := range s.EnvFiles {
		if err := p.disk.readVariables(file.Path, file.Format, vars, lookup); err != nil && (bool(file.Required) || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		p.withEnvFile, p.envFiles = append(p.withEnvFile, s.Name), append(p.envFiles, file.Path)
	}
	s.Environment, s.EnvFiles = vars.ToMappingWithEquals().OverrideBy(own), nil
	for name, value := range s.Environment {
		if value == nil {
			p.Warnings = append(p.Warnings, fmt.Sprintf("services.%s.environment: %s has no value and is not set here, so the container goes without it", s.Name, name))
		}
	}
	return nil
}

func (p *Project) resolveLabels(s *types.ServiceConfig) error {
	labels := types.Mapping{}
	for _, path := range s.LabelFiles {
		if err := p.disk.readVariables(path, "", labels, types.Mapping{}.Resolve); err != nil {
			return err
		}
	}
	maps.Copy(labels, s.Labels)
	s.Labels, s.LabelFiles = types.Labels(labels), nil
	return nil
}

func (p *Project) resolveSeccomp(s *types.ServiceConfig) error {
	s.SecurityOpt = slices.Clone(s.SecurityOpt)
	for i, option := range s.SecurityOpt {
		path, ok := spec.SeccompFile(option)
		if !ok {
			continue
		}
		if path == "" {
			return fmt.Errorf("%q names no profile", option)
		}
		text, err := p.disk.readText(p.model.RelativePath(path))
		if err != nil {
			return err
		}
		profile := bytes.NewBufferString("seccomp=")
		if err := json.Compact(profile, text); err != nil {
			return fmt.Errorf("%s is not JSON: %w", path, err)
		}
		s.SecurityOpt[i] = profile.String()
	}
	return nil
}

// resolveOldNames names containers and images as Compose 1 did, with underscores, if COMPOSE_COMPATIBILITY is set.
func (p *Project) resolveOldNames(s *types.ServiceConfig) error {
	if !utils.StringToBool(p.model.Environment["COMPOSE_COMPATIBILITY"]) {
		return nil
	}
	if s.GetScale() > 1 {
		return errors.New("replicas cannot have the names that COMPOSE_COMPATIBILITY asks for; unset it")
	}
	name := p.model.Name + "_" + s.Name
	s.ContainerName = cmp.Or(s.ContainerName, name+"_1")
	if s.Build != nil && s.Image == "" {
		s.Image = name
		if s.PullPolicy != types.PullPolicyBuild {
			s.PullPolicy = types.PullPolicyNever // no registry knows that name
		}
	}
	return nil
}
