package compose

import (
	"bytes"
	"encoding/json"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// document is what `docker compose config --format json` prints, and what that leaves out.
type document struct {
	Name     string                `json:"name"`
	Services map[string]service    `json:"services"`
	Networks types.Networks        `json:"networks,omitempty"`
	Volumes  types.Volumes         `json:"volumes,omitempty"`
	Secrets  map[string]fileObject `json:"secrets,omitempty"`
	Configs  map[string]fileObject `json:"configs,omitempty"`
	Jobs     []string              `json:"jobs,omitempty"` // for the server to warn of
	Settings any                   `json:"x-drover-project,omitempty"`
	Origin   spec.Origin           `json:"x-drover-origin"`
}

type service struct {
	types.ServiceConfig
	Settings any `json:"x-drover,omitempty"`
}

type fileObject struct {
	types.FileObjectConfig
	Value *string `json:"x-drover-value,omitempty"`
}

// encode writes the project for the server. Build arguments and secrets that no running service uses stay here.
func encode(model *types.Project, origin spec.Origin, settings any) ([]byte, error) {
	doc := document{
		Name: model.Name, Networks: model.Networks, Volumes: model.Volumes, Origin: origin, Settings: settings,
		Services: map[string]service{}, Secrets: map[string]fileObject{}, Configs: map[string]fileObject{},
	}
	for name := range model.Jobs {
		doc.Jobs = append(doc.Jobs, name)
	}
	for name, s := range model.Services {
		if s.Build != nil {
			s.Build = &types.BuildConfig{Context: s.Build.Context}
		}
		doc.Services[name] = service{s, s.Extensions[spec.SettingsKey]}
		for _, use := range s.Secrets {
			if secret, ok := model.Secrets[use.Source]; ok {
				doc.Secrets[use.Source] = withValue(types.FileObjectConfig(secret), model.Environment)
			}
		}
		for _, use := range s.Configs {
			if config, ok := model.Configs[use.Source]; ok {
				doc.Configs[use.Source] = withValue(types.FileObjectConfig(config), model.Environment)
			}
		}
	}
	raw, err := json.Marshal(doc)
	if raw = bytes.ReplaceAll(raw, []byte("$"), []byte("$$")); len(raw) > api.MaxApplyBody {
		return nil, errTooLarge
	}
	return raw, err
}

func withValue(object types.FileObjectConfig, env types.Mapping) fileObject {
	out := fileObject{FileObjectConfig: object}
	if object.Environment == "" {
		return out
	}
	// The library has filled Content in, from the .env of whichever included file defined the object.
	if _, set := env[object.Environment]; set || object.Content != "" {
		out.Content, out.Value = "", &object.Content
	}
	return out
}
