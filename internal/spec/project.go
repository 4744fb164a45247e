package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
)

// Project is a Compose project as agents.
type Project struct {
	Name     string
	Specs    []Spec   // each after those that it depends on, otherwise by service and number
	Services []string // all of them, with those that have no replicas and so no spec
	Warnings []string // they name keys, never values
	// Providers are those that the specs use. They hold keys, and no spec does.
	Providers []gateway.Provider
}

// Keys that a client adds to what `docker compose config` would print, for what only it can know.
const (
	originKey = "x-drover-origin" // of the project: an Origin
	valueKey  = "x-drover-value"  // of a config or a secret: the value of its `environment` variable
)

// ParseProject reads the project in a request to apply: JSON as `docker compose config --format json` prints it.
// It reads no file and no environment. composeHashes are Compose's own, by service.
func ParseProject(raw []byte, composeHashes map[string]string) (Project, error) {
	var p parser
	model, err := p.decode("project", raw)
	if err != nil {
		return Project{}, err
	}
	p.hashes = composeHashes
	return p.parse(model)
}

// ParseService reads one Compose service as the agent of that name. The networks and volumes that it names are
// the project's, with default settings, and the services that it names are agents.
func ParseService(name, project, service string, raw []byte) (Spec, []string, error) {
	if err := checkName(name); err != nil {
		return Spec{}, nil, err
	}
	p := parser{singleAgent: name}
	var parsed Project
	body, err := p.decode("body", raw, "services", service)
	if err == nil {
		parsed, err = p.parse(map[string]any{"name": project, "services": map[string]any{service: body}})
	}
	prefix := "services." + service + "."
	if err != nil {
		refusal := *err.(*api.Error) // decode and parse fail with nothing else
		refusal.Field, refusal.Message = strings.TrimPrefix(refusal.Field, prefix), strings.TrimPrefix(refusal.Message, prefix)
		return Spec{}, nil, &refusal
	}
	for i, warning := range parsed.Warnings {
		parsed.Warnings[i] = strings.TrimPrefix(warning, prefix)
	}
	s := parsed.Specs[0]
	suffix, replica := strings.CutPrefix(name, project+"-"+service+"-")
	if number, err := strconv.Atoi(suffix); replica && err == nil && number > 0 {
		s.Number = number
	}
	return s, parsed.Warnings, nil
}

// parser turns a loaded project into specs. It records the first error and carries on, so that its
// converters need not return errors.
type parser struct {
	singleAgent string // the agent's name, when the project is a single service from ParseService
	hashes      map[string]string
	project     *types.Project
	origin      Origin
	defaults    map[string]any      // for each service's x-drover
	providers   map[string]provider // by name
	copies      Tally               // of what references bring into services
	exposed     int                 // ports, so far
	agents      map[string][]string // by service
	services    map[string]string   // by agent
	service     string              // the one being converted, if any
	warnings    []string
	err         *api.Error
}

// refuse records a fault in a key of the service being converted, or else of the project.
func (p *parser) refuse(key, format string, args ...any) {
	if p.service != "" {
		key = "services." + p.service + "." + key
	}
	p.fail(api.Invalidf(key, format, args...))
}

func (p *parser) fail(err *api.Error) { p.err = cmp.Or(p.err, err) }

func (p *parser) warn(key, text string) {
	p.warnings = append(p.warnings, "services."+p.service+"."+key+": "+text)
}

func (p *parser) parse(model map[string]any) (Project, error) {
	if p.load(model); p.err != nil {
		return Project{}, p.err
	}
	names := slices.Sorted(maps.Keys(p.project.Services))
	p.agents, p.services = map[string][]string{}, map[string]string{}
	for _, p.service = range names {
		p.nameAgents(p.project.Services[p.service])
	}
	templates, size := map[string]Spec{}, 0
	for _, p.service = range names {
		if p.err != nil {
			return Project{}, p.err
		}
		templates[p.service] = p.convert(p.project.Services[p.service])
		if p.err == nil {
			encoded := templates[p.service].encode()
			p.refuseNUL(encoded)
			size += len(encoded) * len(p.agents[p.service])
		}
		if size > api.MaxApplyBody {
			p.fail(api.Errorf(api.TooLarge, "the project is over the limit of %d MiB once it is expanded; split it", api.MaxApplyBody>>20))
		}
	}
	order := p.order(names, templates)
	if p.err != nil {
		return Project{}, p.err
	}
	p.warnOfLoneGroups(names, templates)
	project := Project{Name: p.project.Name, Services: names, Warnings: p.warnings}
	for _, service := range order {
		for i, name := range p.agents[service] {
			s := templates[service]
			s.Name, s.Number, s.SafeDefaults = name, i+1, true
			project.Specs = append(project.Specs, s)
		}
	}
	if project.Providers = p.usedProviders(project.Specs); p.err != nil {
		return Project{}, p.err
	}
	return project, nil
}

// nameAgents gives a service's containers the names that Compose would.
func (p *parser) nameAgents(c types.ServiceConfig) {
	scale, key := c.GetScale(), "deploy.replicas"
	if c.Scale != nil {
		key = "scale"
	}
	fixed := cmp.Or(p.singleAgent, c.ContainerName)
	switch {
	case c.Deploy != nil && c.Deploy.Replicas != nil && *c.Deploy.Replicas != scale:
		p.refuse(key, "%d differs from deploy.replicas; set only one of them", scale)
	case scale < 0:
		p.refuse(key, "%d is negative", scale)
	case scale > api.MaxAgents-len(p.services):
		p.fail(api.Errorf(api.TooMany, "services.%s: the project is over the limit of %d agents", p.service, api.MaxAgents))
	case p.singleAgent != "" && scale != 1:
		p.refuse(key, "is %d, but this request is for one agent; apply a project instead", scale)
	case c.ContainerName != "" && c.ContainerName != fixed:
		p.refuse("container_name", "%q differs from the agent's name, %q", c.ContainerName, fixed)
	case fixed != "" && scale > 1:
		p.refuse("container_name", "%q cannot name %d replicas; remove it or %s", fixed, scale, key)
	}
	for number := 1; number <= scale && p.err == nil; number++ {
		name := cmp.Or(fixed, fmt.Sprintf("%s-%s-%d", p.project.Name, p.service, number))
		if problem := nameProblem(name); problem != "" {
			p.refuse("container_name", "%q %s", name, problem)
		} else if other, taken := p.services[name]; taken {
			p.refuse("container_name", "%q is also the name of service %q's container", name, other)
		}
		p.services[name] = p.service
		p.agents[p.service] = append(p.agents[p.service], name)
	}
}

// order puts each service after those that it depends on, and refuses a cycle. It visits each edge once.
func (p *parser) order(names []string, templates map[string]Spec) []string {
	var order, path []string
	done := map[string]bool{} // false while the service is on the path
	var visit func(service string)
	visit = func(service string) {
		if finished, seen := done[service]; seen {
			if !finished {
				p.service = path[len(path)-1]
				p.refuse("depends_on", "dependency cycle: %s -> %s", strings.Join(path[slices.Index(path, service):], " -> "), service)
			}
			return
		}
		done[service], path = false, append(path, service)
		for _, dependency := range templates[service].DependsOn {
			if next, ok := p.services[dependency.Agent]; ok && p.err == nil {
				visit(next)
			}
		}
		done[service], path, order = true, path[:len(path)-1], append(order, service)
	}
	for _, name := range names {
		visit(name)
	}
	return order
}
