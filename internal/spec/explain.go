package spec

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"

	"github.com/drover/drover/internal/api"
)

// Substitute fills in the variables of one value.
type Substitute = func(string, template.Mapping) (string, error)

var (
	preamble = regexp.MustCompile(`(?s)^(validating .*?: |decoding failed due to the following error\(s\):\s*|error while interpolating )`)
	keyPath  = regexp.MustCompile(`(?s)^'?((?:services|networks|volumes|configs|secrets|include|x-drover-project)(?:[.\[][^\s']*?)?)'?:? (.*)`)
	unknown  = regexp.MustCompile(`^(?:([\w.-]+) false schema|([\w.-]*) ?additional properties '([^']*)'.* not allowed)`)
	outer    = regexp.MustCompile(`construct errors:\s+line \d+: (line)`) // the first line is the document's, not the fault's
	noNumber = regexp.MustCompile(`strconv\.\w+: parsing (".*"): invalid syntax`)
	plainer  = strings.NewReplacer("must be a array", "must be a list", "unexpected type map[string]interface {}", "must be text such as NAME=value, not a mapping")
	brackets = strings.NewReplacer(".[]", "", ".[", ".", "[", ".", "]", "")
)

// Explain rewords an error of the Compose library as a refusal that names the key. Where the library names
// none, each key of the models' services is loaded alone, to find the one that fails in the same way.
func Explain(err error, substitute Substitute, models ...map[string]any) *api.Error {
	refusal := reword(err)
	if refusal.Field != "" {
		return refusal
	}
	for _, model := range models {
		services, _ := model["services"].(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(services)) {
			fails := func(service any) bool {
				_, err := loadModel("probe", map[string]any{"services": map[string]any{name: service}}, substitute)
				return err != nil && reword(err).Message == refusal.Message
			}
			if !fails(services[name]) {
				continue
			}
			service, _ := services[name].(map[string]any)
			for _, key := range slices.Sorted(maps.Keys(service)) {
				if fails(map[string]any{key: service[key]}) {
					return api.Invalidf("services."+name+"."+key, "%s", refusal.Message)
				}
			}
			return api.Invalidf("services."+name, "%s", refusal.Message)
		}
	}
	return refusal
}

func reword(err error) *api.Error {
	text := strings.TrimSpace(preamble.ReplaceAllString(err.Error(), ""))
	text = plainer.Replace(outer.ReplaceAllString(text, "$1"))
	text = noNumber.ReplaceAllString(text, "$1 is not a number")
	if match := unknown.FindStringSubmatch(text); match != nil {
		field := strings.Trim(match[1]+match[2]+"."+match[3], ".")
		if parts := strings.Split(field, "."); len(parts) == 3 && parts[0] == "services" && refused[parts[2]] != "" {
			return api.Invalidf(field, "not supported: %s", refused[parts[2]])
		}
		return api.Invalidf(field, "unknown key; check its spelling and its indentation")
	}
	if field, ok := strings.CutPrefix(text, "cannot override "); ok {
		return api.Invalidf(field, "Compose cannot merge this with the list or mapping that it overrides; write !override before the value to replace that")
	}
	if match := keyPath.FindStringSubmatch(text); match != nil {
		return api.Invalidf(strings.TrimSuffix(brackets.Replace(match[1]), "."), "%s", match[2])
	}
	return api.Errorf(api.Invalid, "%s", text)
}
