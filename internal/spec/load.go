package spec

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"

	"github.com/drover/drover/internal/api"
)

// The Compose library prints through logrus's global logger, which has no place in drover's own log.
func init() { logrus.SetOutput(io.Discard) }

var variable = regexp.MustCompile(`\$\{[a-zA-Z_]`)

// decode reads a JSON object in which `$` is written `$$`. A lone `$` stays as it is: the server has no
// variables to put in its place. The object will stand at path in the project.
func (p *parser) decode(field string, raw []byte, path ...string) (map[string]any, error) {
	malformed := api.Invalidf(field, "must be one JSON object, with Compose's keys")
	if err := tallyJSON(raw, path...); err != nil {
		refusal, _ := errors.AsType[*api.Error](err)
		return nil, cmp.Or(refusal, malformed)
	}
	if variable.Match(bytes.ReplaceAll(raw, []byte("$$"), []byte("_"))) {
		p.warnings = append(p.warnings, "a value holds ${…}, which the server leaves as it is; fill variables in first, and write $ as $$")
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(raw, []byte("$$"), []byte("$"))))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil || object == nil {
		return nil, malformed
	}
	return object, nil
}

// load removes the keys that drover does not support, and has the Compose library check and normalise the rest.
func (p *parser) load(model map[string]any) {
	name, _ := model["name"].(string)
	if name == "" || name != loader.NormalizeProjectName(name) {
		p.fail(api.Invalidf("name", "%q is not a project's name: use lower-case letters, digits, '-' and '_', beginning with a letter or digit", name))
	}
	p.fail(RefuseStraySettings(model))
	if model["include"] != nil {
		p.fail(api.Invalidf("include", readsNoFiles))
	}
	if isSet(model["jobs"]) {
		p.warnings = append(p.warnings, "jobs: ignored: drover runs services only")
	}
	if err := json.Unmarshal(must(json.Marshal(model[originKey])), &p.origin); err != nil {
		p.fail(api.Invalidf(originKey, "must be a mapping of strings"))
	}
	p.defaults = p.decodeProjectSettings(plain(model[ProjectKey]))
	for _, key := range []string{"version", "include", "jobs", "models"} {
		delete(model, key)
	}
	services, ok := model["services"].(map[string]any)
	if !ok {
		p.fail(api.Invalidf("services", "must be a mapping of services by name"))
	}
	for _, p.service = range slices.Sorted(maps.Keys(services)) {
		if service, ok := services[p.service].(map[string]any); ok {
			p.removeUnsupported(service)
			fixPrintedJSON(service)
		}
	}
	if p.err != nil {
		return
	}
	var err error
	if p.project, err = loadModel(name, model, noVariables); err != nil {
		p.fail(Explain(err, noVariables, model))
	}
}

func noVariables(text string, _ template.Mapping) (string, error) { return text, nil }

// loadModel touches no file and no environment, and leaves the model as it was. The library's own check of
// references is off: it names no keys, and its search for cycles takes exponential time.
func loadModel(name string, model map[string]any, substitute Substitute) (project *types.Project, err error) {
	defer RecoverLoader(&err)
	details := types.ConfigDetails{ConfigFiles: []types.ConfigFile{{Filename: "project", Config: plain(model).(map[string]any)}}}
	return loader.LoadWithContext(context.Background(), details, func(o *loader.Options) {
		o.SetProjectName(name, true)
		o.SkipInclude, o.SkipExtends, o.SkipResolveEnvironment, o.SkipResolveLabels = true, true, true, true
		o.SkipConsistencyCheck, o.ResolvePaths, o.Profiles = true, false, []string{"*"}
		o.Interpolate.Substitute = substitute
	})
}

// RecoverLoader, deferred, turns a panic of the Compose library into an error. The library asserts the types
// of values before it has checked them.
func RecoverLoader(err *error) {
	if recover() != nil {
		*err = errors.New("a value has the wrong type")
	}
}

// plain copies a JSON value, with numbers as the YAML parser would give them.
func plain(value any) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, item := range value {
			copied[key] = plain(item)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = plain(item)
		}
		return copied
	case json.Number:
		if whole, err := strconv.Atoi(value.String()); err == nil {
			return whole
		}
		number, err := value.Float64()
		if err != nil {
			return value.String()
		}
		if number == float64(int(number)) { // the library would read a size of 1e9 as none
			return int(number)
		}
		return number
	}
	return value
}

// fixPrintedJSON repairs the places where the JSON that Compose prints breaks Compose's own schema.
func fixPrintedJSON(service map[string]any) {
	if service["build"] != nil {
		service["build"] = "." // the client has built it; only the fact matters here
	}
	ulimits, _ := service["ulimits"].(map[string]any)
	for _, limit := range ulimits {
		if limit, ok := limit.(map[string]any); ok {
			for _, bound := range []string{"soft", "hard"} {
				if limit[bound] == nil { // a zero is left out
					limit[bound] = 0
				}
			}
		}
	}
	blkio, _ := service["blkio_config"].(map[string]any)
	for _, devices := range blkio {
		devices, _ := devices.([]any)
		for _, device := range devices {
			device, _ := device.(map[string]any)
			for key, value := range maps.Clone(device) { // its keys are capitalised
				delete(device, key)
				device[strings.ToLower(key)] = value
			}
		}
	}
}
