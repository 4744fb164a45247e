// Package spec is an agent's spec: its validation, its defaults and its hash.
//
// A Spec is stored and hashed for ever, so it is drover's own type and shares nothing with the library
// that parses Compose files. Its JSON keys are Compose's. A new field must be left out of the JSON while
// it is unset, or every container would drift when drover is upgraded.
package spec

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
)

// Spec is one container of a Compose service, with all that is needed to make it.
// Lists whose order means nothing are sorted, and other services are named by their agents' names.
type Spec struct {
	Name    string `json:"name"`
	Project string `json:"project"`
	Service string `json:"service"`
	Number  int    `json:"number,omitempty"` // among the service's replicas, from 1

	Image    string `json:"image"`
	Platform string `json:"platform,omitempty"`
	Restart  string `json:"restart,omitempty"` // "", "no", "always", "unless-stopped" or "on-failure[:N]"

	Process
	Network
	Storage
	Resources
	Security

	// The rest needs no new container, so Hash leaves it out.
	FileImage   string       `json:"file_image,omitempty"`  // what the file says, where Image is a release that was followed from it
	PullPolicy  string       `json:"pull_policy,omitempty"` // "" (if it is missing), "always" or "never"
	DependsOn   []Dependency `json:"depends_on,omitempty"`
	Settings    Settings     `json:"x-drover,omitzero"`
	Definitions Definitions  `json:"definitions,omitzero"`
	Origin      Origin       `json:"origin,omitzero"`
	// SafeDefaults is set in a spec that tells an unset key from one that is turned off. Format 2 did not, so a project
	// gets the defaults of safeKeys with its next apply.
	SafeDefaults bool `json:"safe_defaults,omitempty"`
}

// Dependency is an agent that must be ready first.
type Dependency struct {
	Agent     string `json:"agent"`
	Condition string `json:"condition"`
	Required  bool   `json:"required,omitempty"`
	Restart   bool   `json:"restart,omitempty"`
}

// The conditions of a Dependency.
const (
	ServiceStarted   = "service_started"
	ServiceHealthy   = "service_healthy"
	ServiceCompleted = "service_completed_successfully"
)

// Origin is what Compose would record in a container's labels about the project that it came from.
type Origin struct {
	Hash        string `json:"hash,omitempty"` // as the user's own Compose gave it; never made up
	WorkingDir  string `json:"working_dir,omitempty"`
	ConfigFiles string `json:"config_files,omitempty"`
	EnvFiles    string `json:"env_files,omitempty"`
	DependsOn   string `json:"depends_on,omitempty"`
	// ServiceEnvFiles, which no label has, is the files that the services name as env_file.
	ServiceEnvFiles string `json:"service_env_files,omitempty"`
}

// Files returns the paths of the files that Compose itself reads.
func (o Origin) Files() []string {
	all := strings.Join([]string{o.ConfigFiles, o.EnvFiles, o.ServiceEnvFiles, path.Join(o.WorkingDir, ".env")}, ",")
	return slices.DeleteFunc(strings.Split(all, ","), func(file string) bool { return !path.IsAbs(file) })
}

// Following returns the spec with a release in place of its image.
func (s Spec) Following(release string) Spec {
	s.Image, s.FileImage = release, cmp.Or(s.FileImage, s.Image)
	if s.FileImage == release {
		s.FileImage = ""
	}
	return s
}

// RestartPolicy is the one that its container gets. Under "always", the engine would start a parked container again
// after a reboot.
func (s Spec) RestartPolicy() string {
	return cmp.Or(strings.Replace(s.Restart, "always", "unless-stopped", 1), "no")
}

// AgentPrefix begins a NetworkMode, IPC or PID that joins the namespace of the agent named after it.
const AgentPrefix = "service:"

// Shares returns the agents whose network, IPC or PID namespace the container joins.
func (s Spec) Shares() []string {
	var agents []string
	for _, mode := range []string{s.NetworkMode, s.IPC, s.PID} {
		if agent, ok := strings.CutPrefix(mode, AgentPrefix); ok && !slices.Contains(agents, agent) {
			agents = append(agents, agent)
		}
	}
	return agents
}

// The engine's rule for names, with a length that leaves room in a lease's key.
var namePattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{1,127}$`)

// checkName says whether an agent can have this name.
func checkName(name string) error {
	if problem := nameProblem(name); problem != "" {
		return api.Invalidf("name", "%q %s", name, problem)
	}
	return nil
}

func nameProblem(name string) string {
	switch {
	case !namePattern.MatchString(name):
		return "is not a container's name: use 2 to 128 letters, digits, '_', '.' or '-', beginning with a letter or digit"
	case strings.HasSuffix(name, ".drover-new"), strings.HasSuffix(name, ".drover-parked"):
		return "ends in .drover-new or .drover-parked, which drover uses while it replaces a container; choose another"
	}
	return ""
}
