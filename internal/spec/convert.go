package spec

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"github.com/drover/drover/internal/api"
)

var (
	restartPattern  = regexp.MustCompile(`^(|no|always|unless-stopped|on-failure(:\d{1,9})?)$`)
	platformPattern = regexp.MustCompile(`^([\w-]+/[\w-]+(/[\w.-]+)?|linux)?$`)
	signalPattern   = regexp.MustCompile(`(?i)^(|[1-9]\d?|(SIG)?(ABRT|ALRM|BUS|CH?LD|CONT|FPE|HUP|ILL|INT|IOT?|KILL|PIPE|POLL|PROF|PWR|QUIT|SEGV|STKFLT|STOP|SYS|TERM|TRAP|TSTP|TTIN|TTOU|URG|USR[12]|VTALRM|WINCH|XCPU|XFSZ|RTM(IN|AX)([+-]\d+)?))$`)
	ownLabelPattern = regexp.MustCompile(`^drover\.(instance|agent|spec|operation|replaces)$`)
)

// convert makes the spec that a service's replicas share.
func (p *parser) convert(c types.ServiceConfig) Spec {
	s := Spec{
		Project: p.project.Name, Service: p.service,
		Image: p.image(c), Platform: c.Platform, Restart: p.restart(c), PullPolicy: p.pullPolicy(c),
		Process: p.process(c), Resources: p.resources(c), Security: p.security(c),
		Settings: p.settings(Inherit(p.defaults, c.Extensions[SettingsKey])), Origin: p.origin,
	}
	if !platformPattern.MatchString(c.Platform) {
		p.refuse("platform", "%q is not a platform, such as linux/amd64", c.Platform)
	}
	s.Network, s.Definitions.Networks = p.network(c)
	s.Storage, s.Definitions.Volumes = p.storage(c)
	s.DependsOn, s.Origin.DependsOn = p.dependencies(c, s.Shares())
	s.Origin.Hash = p.composeHash(c)
	p.useModels(&s, c.Extensions[SettingsKey])
	return s
}

// composeHash is the hash that the client had from Compose, unless Compose would label the container with
// another: it puts the IDs of shared containers into a service first, and it also compares mounted images.
func (p *parser) composeHash(c types.ServiceConfig) string {
	shares := slices.ContainsFunc([]string{c.NetworkMode, c.Ipc, c.Pid}, func(mode string) bool { return strings.HasPrefix(mode, types.ServicePrefix) })
	mountsImage := slices.ContainsFunc(c.Volumes, func(v types.ServiceVolumeConfig) bool { return v.Type == types.VolumeTypeImage })
	if shares || mountsImage || len(c.VolumesFrom) > 0 {
		return ""
	}
	return p.hashes[p.service]
}

func (p *parser) image(c types.ServiceConfig) string {
	image := c.Image
	if image == "" && (c.Build == nil || p.singleAgent != "") {
		p.refuse("image", "missing: a service needs an image, or a `build` that `drover apply` can run")
	} else if image == "" {
		image = p.project.Name + "-" + p.service
	}
	if _, err := reference.ParseAnyReference(image); err != nil {
		p.refuse("image", "%q is not an image's name: %v", image, err)
	}
	return image
}

func (p *parser) pullPolicy(c types.ServiceConfig) string {
	policy, _, err := c.GetPullPolicy()
	switch {
	case err != nil:
		p.refuse("pull_policy", "%q is not always, never, missing, build, daily, weekly or every_<duration>", c.PullPolicy)
	case c.Image == "" && !slices.Contains([]string{"", types.PullPolicyBuild, types.PullPolicyNever}, c.PullPolicy):
		p.warn("pull_policy", "ignored: the service names no `image` to pull")
		return types.PullPolicyNever
	case c.Image == "", c.Build != nil && c.PullPolicy == types.PullPolicyBuild, policy == types.PullPolicyNever:
		return types.PullPolicyNever
	case policy == types.PullPolicyRefresh:
		p.warn("pull_policy", "drover keeps no pull times, so it pulls at every apply; for a schedule use x-drover.auto_upgrade")
		return types.PullPolicyAlways
	case policy == types.PullPolicyAlways:
		return policy
	}
	return ""
}

func (p *parser) restart(c types.ServiceConfig) string {
	key, policy := "restart", c.Restart
	if c.Deploy != nil && c.Deploy.RestartPolicy != nil {
		deploy := c.Deploy.RestartPolicy
		if deploy.Condition != "" {
			key, policy = "deploy.restart_policy.condition", deploy.Condition
		}
		if deploy.MaxAttempts != nil && deploy.Condition == "on-failure" {
			policy = fmt.Sprint(policy, ":", *deploy.MaxAttempts)
		} else if deploy.MaxAttempts != nil {
			p.warn("deploy.restart_policy.max_attempts", "ignored: the engine counts attempts only with `condition: on-failure`")
		}
	}
	policy = cmp.Or(map[string]string{"none": "no", "any": "always"}[policy], policy)
	if !restartPattern.MatchString(policy) {
		p.refuse(key, `%q is not "no", always, unless-stopped or on-failure[:N]`, policy)
	}
	return policy
}

func (p *parser) process(c types.ServiceConfig) Process {
	process := Process{
		Command: c.Command, Entrypoint: c.Entrypoint, Environment: c.Environment, WorkingDir: c.WorkingDir,
		Init: c.Init, TTY: c.Tty, StdinOpen: c.StdinOpen, StopSignal: c.StopSignal,
		Healthcheck: p.healthcheck(c.HealthCheck), Labels: c.Labels, Annotations: c.Annotations,
	}
	if c.StopGracePeriod != nil {
		process.StopGracePeriod = new(p.duration("stop_grace_period", c.StopGracePeriod))
	}
	if c.Logging != nil {
		process.Logging = Logging{Driver: c.Logging.Driver, Options: orNil(c.Logging.Options)}
	}
	if !signalPattern.MatchString(c.StopSignal) {
		p.refuse("stop_signal", "%q is not a signal, such as SIGTERM", c.StopSignal)
	}
	if c.WorkingDir != "" && !strings.HasPrefix(c.WorkingDir, "/") {
		p.refuse("working_dir", "%q is not an absolute path", c.WorkingDir)
	}
	if _, ok := c.Environment[""]; ok {
		p.refuse("environment", "a variable has no name")
	}
	for label := range c.Labels {
		if ownLabelPattern.MatchString(label) {
			p.refuse("labels", "%q is a label that drover sets itself", label)
		}
	}
	return process
}

func (p *parser) healthcheck(c *types.HealthCheckConfig) Healthcheck {
	if c == nil {
		return Healthcheck{}
	}
	if c.Disable {
		return Healthcheck{Test: []string{"NONE"}}
	}
	check := Healthcheck{
		Interval:      p.duration("healthcheck.interval", c.Interval),
		Timeout:       p.duration("healthcheck.timeout", c.Timeout),
		StartPeriod:   p.duration("healthcheck.start_period", c.StartPeriod),
		StartInterval: p.duration("healthcheck.start_interval", c.StartInterval),
	}
	if c.Retries != nil {
		check.Retries = int(min(*c.Retries, 1<<31-1))
	}
	if len(c.Test) == 0 {
		return check
	}
	check.Test = c.Test
	if runs := c.Test[0] == "CMD" || c.Test[0] == "CMD-SHELL"; c.Test[0] != "NONE" && (!runs || len(c.Test) == 1) {
		p.refuse("healthcheck.test", "begins with %q: a list must be CMD or CMD-SHELL and then a command, or NONE", c.Test[0])
	}
	return check
}

func (p *parser) duration(key string, d *types.Duration) api.Duration {
	if d == nil {
		return 0
	}
	if *d < 0 {
		p.refuse(key, "%s is negative", d)
	}
	return api.Duration(*d)
}

func (p *parser) security(c types.ServiceConfig) Security {
	for _, option := range c.SecurityOpt {
		if path, ok := SeccompFile(option); ok {
			p.refuse("security_opt", "%q is a file, and the server reads no files; use `drover apply`, or send the profile's JSON in its place", path)
		}
	}
	for _, mode := range [][3]string{
		{"ipc", c.Ipc, "none private shareable host service: container:"}, {"pid", c.Pid, "host service: container:"}, {"uts", c.Uts, "host"},
	} {
		kind := strings.SplitAfter(mode[1], ":")[0]
		if kinds := strings.Fields(mode[2]); kind != "" && !slices.Contains(kinds, kind) {
			p.refuse(mode[0], "%q is not one of %s", mode[1], strings.Join(kinds, ", "))
		}
	}
	return Security{
		User: c.User, GroupAdd: sorted(c.GroupAdd), Privileged: c.Privileged,
		CapAdd: sorted(c.CapAdd), CapDrop: sorted(c.CapDrop), SecurityOpt: sorted(c.SecurityOpt), Sysctls: c.Sysctls,
		IPC: p.namespace("ipc", c.Ipc), PID: p.namespace("pid", c.Pid), UTS: c.Uts, Cgroup: c.Cgroup,
		UsernsMode: c.UserNSMode, Runtime: c.Runtime, Isolation: c.Isolation,
	}
}

// SeccompFile returns the file that an entry of security_opt names, if it names one.
func SeccompFile(option string) (path string, ok bool) {
	if path, ok = strings.CutPrefix(option, "seccomp="); !ok {
		path, ok = strings.CutPrefix(option, "seccomp:")
	}
	return path, ok && path != "unconfined" && path != "builtin" && !strings.HasPrefix(path, "{")
}

// dependencies returns the agents that the service waits for, and the same as Compose writes it in a label.
// The library has already added those that links, volumes_from and shared namespaces imply.
func (p *parser) dependencies(c types.ServiceConfig, shares []string) (agents []Dependency, label string) {
	var labels []string
	for _, service := range slices.Sorted(maps.Keys(c.DependsOn)) {
		d := c.DependsOn[service]
		if _, exists := p.project.Services[service]; !exists && !d.Required && p.singleAgent == "" {
			continue // its profile is off
		}
		labels = append(labels, fmt.Sprintf("%s:%s:%t", service, d.Condition, d.Restart))
		for _, agent := range p.agentsOf("depends_on", service) {
			agents = append(agents, Dependency{Agent: agent, Condition: d.Condition, Required: d.Required, Restart: d.Restart})
		}
	}
	for _, agent := range shares { // joined by its container's name
		if !slices.ContainsFunc(agents, func(d Dependency) bool { return d.Agent == agent }) {
			agents = append(agents, Dependency{Agent: agent, Condition: ServiceStarted, Required: true, Restart: true})
		}
	}
	return agents, strings.Join(labels, ",")
}

// referenceBytes is about what a reference to an agent takes, besides its name.
const referenceBytes = 16

// agentsOf returns the agents of the service that a key names.
func (p *parser) agentsOf(key, service string) []string {
	if _, exists := p.project.Services[service]; exists {
		if agents := p.agents[service]; len(agents) > 0 && p.countCopy(key, len(agents)*(len(agents[0])+referenceBytes)) {
			return agents
		}
		return nil
	}
	if p.singleAgent == "" {
		p.refuse(key, "there is no service %q; if it has a profile, turn that on with --profile", service)
	}
	return []string{service}
}

// firstAgentOf returns the agent whose namespace or volumes a key shares.
func (p *parser) firstAgentOf(key, service string) string {
	agents := p.agentsOf(key, service)
	if len(agents) == 0 {
		p.refuse(key, "service %q has no replicas to share with", service)
		return ""
	}
	return agents[0]
}

// namespace resolves a mode that joins another container of the project, by either of its names.
func (p *parser) namespace(key, mode string) string {
	if service, ok := strings.CutPrefix(mode, types.ServicePrefix); ok {
		return AgentPrefix + p.firstAgentOf(key, service)
	}
	if agent, ok := strings.CutPrefix(mode, types.ContainerPrefix); ok && p.services[agent] != "" {
		return AgentPrefix + agent
	}
	return mode
}

// orNil gives an empty map one form, so that the struct around it is left out of the JSON.
func orNil[M ~map[string]V, V any](m M) map[string]V {
	if len(m) == 0 {
		return nil
	}
	return m
}
