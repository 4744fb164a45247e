package spec

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/gateway"
)

const (
	providersKey = ProjectKey + ".models"
	modelsKey    = SettingsKey + ".models"
	urlPrefix    = "DROVER_MODEL_URL_"
	// A shorter key, such as "ollama", is a word that other values may hold by chance.
	minDistinctKey = 16
	maxHostName    = 63
)

// sdkVariables are where each API's official SDK looks for its base URL and its key.
var sdkVariables = map[gateway.API]struct{ url, key string }{
	gateway.Anthropic: {"ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"},
	gateway.OpenAI:    {"OPENAI_BASE_URL", "OPENAI_API_KEY"},
	gateway.Gemini:    {"GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"},
}

// provider is an entry of x-drover-project.models.
type provider struct {
	gateway.Provider
	emptyKey, emptyURL bool // it is written, but empty
	hasURL             bool
}

// decodeProviders quotes no value in a refusal, since any of them may be a key in the wrong place.
func (p *parser) decodeProviders(value any) {
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		p.refuse(providersKey, `must be a mapping of providers by name, such as anthropic: {key: "${ANTHROPIC_API_KEY}"}`)
	}
	p.providers = map[string]provider{}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		key := providersKey + "." + name
		written, ok := entries[name].(map[string]any)
		for field := range maps.Values(written) {
			_, isText := scalar(field)
			ok = ok && (isText || field == nil)
		}
		if !ok && entries[name] != nil {
			p.refuse(key, "must be a mapping with text for any of api, url and key")
			continue
		}
		var s providerSettings
		p.fill(key, entries[name], s.fields())
		named := gateway.API(strings.ToLower(name))
		found := gateway.Provider{Name: name, API: cmp.Or(gateway.API(strings.ToLower(s.api)), named), Key: strings.TrimSpace(s.key)}
		found.URL = cmp.Or(strings.TrimSpace(s.url), gateway.DefaultURL(named))
		_, hasKey := written["key"]
		_, hasURL := written["url"]
		p.providers[name] = provider{Provider: found, emptyKey: hasKey && found.Key == "", hasURL: hasURL, emptyURL: hasURL && strings.TrimSpace(s.url) == ""}
	}
}

// useModels routes a service's model traffic through the gateway. own is its x-drover, without the defaults.
func (p *parser) useModels(s *Spec, own any) {
	if !s.UsesModels() {
		p.withoutModels(s, own)
		return
	}
	host := GatewayName(s.Project)
	switch {
	case p.singleAgent != "":
		p.refuse(modelsKey, "providers belong to a project, and this request is for one agent; apply a project instead")
	case len(host) > maxHostName:
		p.refuse(modelsKey, "the gateway's host name, %s, is over %d characters; give the project a shorter name", host, maxHostName)
	case p.services[host] != "" || p.agents[GatewayService] != nil:
		p.refuse(modelsKey, "the gateway needs the names %s and %s, and a service has one of them; rename that service", GatewayService, host)
	}
	original := s.Environment
	s.Environment = map[string]*string{}
	maps.Copy(s.Environment, original)
	p.hideKeys(s)
	p.setModelVariables(s)
	p.warnOfLoneKeys(s, original)
	for name, value := range original {
		if now := s.Environment[name]; value != nil && *now != *value {
			s.Origin.Hash = "" // otherwise Compose would recognise the container, and could later put the real value back
		}
	}
	s.DependsOn = append(s.DependsOn, Dependency{Agent: host, Condition: ServiceHealthy, Required: true})
	for _, name := range p.keysIn(s) {
		p.refuse(modelsKey, "the key of %s is also in this service outside `environment`, where drover cannot replace it; take it out there", name)
	}
}

// withoutModels refuses the service's own settings that would have no effect, and drops inherited ones.
func (p *parser) withoutModels(s *Spec, own any) {
	asked, _ := own.(map[string]any)
	rollover, _ := asked["rollover"].(map[string]any)
	const needs = "it has no effect without `models`, since drover sees only the calls that pass its gateway"
	switch {
	case isSet(asked["budget"]) && !isOff(asked["budget"]):
		p.refuse(SettingsKey+".budget", needs)
	case isSet(asked["activity"]) && !isOff(asked["activity"]):
		p.refuse(SettingsKey+".activity", needs)
	case isSet(rollover["at"]):
		p.refuse(SettingsKey+".rollover.at", needs)
	}
	s.Settings.Budget, s.Settings.Activity = Budget{}, Activity{}
	if s.Settings.Rollover != nil {
		s.Settings.Rollover.At = 0
	}
	for _, name := range p.keysIn(s) {
		p.warn(modelsKey, "it has none, so its container gets the real key of "+name)
	}
}

// keysIn returns the providers whose key is somewhere in a spec.
func (p *parser) keysIn(s *Spec) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(p.providers)) {
		if key := p.providers[name].Key; len(key) >= minDistinctKey && p.err == nil && bytes.Contains(s.encode(), []byte(key)) {
			names = append(names, name)
		}
	}
	return names
}

// hideKeys replaces the keys of all providers, also of those that the agent was not given.
func (p *parser) hideKeys(s *Spec) {
	for _, variable := range slices.Sorted(maps.Keys(s.Environment)) {
		for _, name := range slices.Concat(s.Settings.Models, slices.Sorted(maps.Keys(p.providers))) {
			key, value := p.providers[name].Key, s.Environment[variable]
			if key == "" || value == nil || !strings.Contains(*value, key) || len(key) < minDistinctKey && strings.TrimSpace(*value) != key {
				continue
			}
			s.Environment[variable] = new(strings.ReplaceAll(*value, key, keyPlaceholder))
			if !slices.Contains(s.Settings.Models, name) {
				p.warn("environment."+variable, "it gets a placeholder for the key of "+name+", which is not among its `models`")
			}
		}
	}
}

func (p *parser) setModelVariables(s *Spec) {
	served, variables := map[gateway.API]bool{}, map[string]string{}
	for _, name := range s.Settings.Models {
		found := p.usedProvider(name)
		variable := urlPrefix + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
		if other, taken := variables[variable]; taken {
			p.refuse(modelsKey, "%s and %s would both set %s; list only one of them", other, name, variable)
		}
		variables[variable] = name
		url := gateway.BaseURL(GatewayName(s.Project), secretMark, name)
		s.Environment[variable] = &url
		sdk, known := sdkVariables[found.API]
		if !known || served[found.API] {
			continue
		}
		served[found.API] = true
		if own := s.Environment[sdk.url]; own != nil && *own != "" && *own != url {
			p.replacingURL(sdk.url, *own, name)
		}
		s.Environment[sdk.url] = &url
		if found.Key != "" {
			s.Environment[sdk.key] = new(keyPlaceholder)
		}
	}
}

// warnOfLoneKeys names the variables that now hold a placeholder, while no variable of a like name, as OPENAI_BASE_URL
// is for OPENAI_API_KEY, leads to the gateway. A program that reads one would send the placeholder to the provider itself.
func (p *parser) warnOfLoneKeys(s *Spec, original map[string]*string) {
	urls := s.ModelURLs(secretMark)
	for _, name := range s.Settings.Models {
		url := gateway.BaseURL(GatewayName(s.Project), secretMark, name)
		for _, variable := range slices.Sorted(maps.Keys(original)) {
			was, key := original[variable], p.providers[name].Key
			if was == nil || key == "" || !strings.Contains(*was, key) || !strings.Contains(*s.Environment[variable], keyPlaceholder) {
				continue
			}
			stem, _, _ := strings.Cut(variable, "_")
			beside := false
			for other := range urls {
				beside = beside || !strings.HasPrefix(other, urlPrefix) && slices.Contains(strings.Split(other, "_"), stem) && p.servesKey(urls[other], key)
			}
			if !beside {
				p.warn("environment."+variable, "it gets a placeholder for the key of "+name+", which works only at the gateway, "+
					"and no URL beside it leads there; set the variable for the program's base URL to "+url)
			}
		}
	}
}

// servesKey reports whether a URL of the gateway is that of a provider with that key.
func (p *parser) servesKey(url, key string) bool {
	_, path, _ := strings.Cut(url, secretMark+"/")
	name, _, _ := strings.Cut(path, "/")
	return p.providers[name].Key == key
}

// replacingURL refuses to send the calls that a service addressed to another server to the company instead.
func (p *parser) replacingURL(variable, own, name string) {
	belongs := "the provider's own belongs in " + providersKey + "." + name + ".url"
	if found := p.providers[name]; !found.hasURL && hostOf(own) != hostOf(found.URL) && !strings.HasSuffix(hostOf(own), GatewayService) {
		p.refuse("environment."+variable, "the gateway's address replaces it, and the calls would then go to %s; %s", hostOf(found.URL), belongs)
	}
	p.warn("environment."+variable, "replaced by the gateway's address; "+belongs)
}

func hostOf(url string) string {
	_, rest, _ := strings.Cut(url, "://")
	host, _, _ := strings.Cut(rest, "/")
	return host
}

// usedProvider checks a provider only once a service uses it, so that an unset key stops no other service.
func (p *parser) usedProvider(name string) gateway.Provider {
	found, defined := p.providers[name]
	if !defined {
		p.refuse(modelsKey, "%q is not defined; add it under %s", name, providersKey)
		return found.Provider
	}
	defer func(service string) { p.service = service }(p.service)
	p.service = ""
	key := providersKey + "." + name
	if found.emptyKey {
		p.refuse(key+".key", "it is empty; set its variable, or leave `key` out to pass the agent's own credential on")
	} else if found.emptyURL {
		p.refuse(key+".url", "it is empty; set its variable, or leave `url` out if the calls are meant for the company whose API it is")
	} else if found.URL == "" {
		p.refuse(key, "it needs an `api` (anthropic, openai or gemini) and a `url`; only providers with those names have defaults")
	} else if err := found.Validate(); err != nil {
		p.refuse(key, "%v", err)
	}
	return found.Provider
}

// usedProviders returns the providers that the specs name, and refuses a spec that could not reach the gateway.
func (p *parser) usedProviders(specs []Spec) (used []gateway.Provider) {
	networks := map[string][]string{} // by agent; a spec comes after the one whose network it shares
	var names []string
	for _, s := range specs {
		networks[s.Name] = s.NamedNetworks()
		if host, shares := strings.CutPrefix(s.NetworkMode, AgentPrefix); shares {
			networks[s.Name] = networks[host]
		}
		if p.service = s.Service; s.UsesModels() && len(networks[s.Name]) == 0 {
			p.refuse(modelsKey, "the agent could not reach the gateway by name, which takes a network of the project; "+
				"a `network_mode` of host, none, bridge or container: has none")
		}
		names = append(names, s.Settings.Models...)
	}
	for _, name := range sorted(names) {
		used = append(used, p.providers[name].Provider)
	}
	return used
}
