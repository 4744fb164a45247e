package engine

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/versions"

	"github.com/drover/drover/internal/spec"
)

const composePrefix = "com.docker.compose."

func containerConfig(b Blueprint, version string) *container.Config {
	s := b.Spec
	config := &container.Config{
		Image: b.Image, Cmd: s.Command, Entrypoint: s.Entrypoint, Env: environmentOf(b), WorkingDir: s.WorkingDir, User: s.User,
		Hostname: s.Hostname, Domainname: s.Domainname, ExposedPorts: exposedPorts(s), Labels: labelsOf(b),
		Tty: s.TTY, OpenStdin: s.StdinOpen, AttachStdout: true, AttachStderr: true,
		StopSignal: s.StopSignal, StopTimeout: new(int(math.Ceil(s.StopTimeout().Seconds()))),
	}
	check := s.Healthcheck
	if versions.LessThan(version, "1.44") {
		check.StartInterval = 0
		config.MacAddress = firstMAC(s) //nolint:staticcheck // An endpoint cannot have its own yet.
	}
	if check.Test != nil || check.Retries != 0 || max(check.Interval, check.Timeout, check.StartPeriod, check.StartInterval) != 0 {
		config.Healthcheck = &container.HealthConfig{
			Test: check.Test, Interval: time.Duration(check.Interval), Timeout: time.Duration(check.Timeout), Retries: check.Retries,
			StartPeriod: time.Duration(check.StartPeriod), StartInterval: time.Duration(check.StartInterval),
		}
	}
	return config
}

func environmentOf(b Blueprint) []string {
	var env []string
	for name, value := range b.Spec.Environment {
		if _, replaced := b.Env[name]; replaced {
			continue
		}
		if value != nil { // a bare name unsets the image's variable
			name += "=" + *value
		}
		env = append(env, name)
	}
	for name, value := range b.Env {
		env = append(env, name+"="+value)
	}
	slices.Sort(env)
	return env
}

// labelsOf adds the labels by which Compose recognises a container. If the config-hash differed from Compose's own,
// Compose would replace the container and leave its anonymous volumes behind. Without the hash it does not.
func labelsOf(b Blueprint) map[string]string {
	s, labels := b.Spec, map[string]string{}
	maps.Copy(labels, s.Labels)
	if s.FileImage != "" { // Compose would replace it with the file's older release
		s.Origin.Hash = ""
	}
	for name, value := range map[string]string{
		"project": s.Project, "service": s.Service, "container-number": strconv.Itoa(max(s.Number, 1)), "oneoff": "False",
		"image": b.ImageID, "config-hash": s.Origin.Hash, "depends_on": s.Origin.DependsOn,
		"project.working_dir": s.Origin.WorkingDir, "project.config_files": s.Origin.ConfigFiles, "project.environment_file": s.Origin.EnvFiles,
	} {
		if delete(labels, composePrefix+name); (value != "" || name == "depends_on") && !s.IsGateway() { // Compose would treat a labelled gateway as an orphan
			labels[composePrefix+name] = value
		}
	}
	maps.Copy(labels, b.Labels)
	return labels
}

// hostConfig leaves out the log and the mounts, because those may need a call to the engine.
func hostConfig(s spec.Spec) *container.HostConfig {
	host := &container.HostConfig{
		RestartPolicy: parsePolicy(s.RestartPolicy()),
		Init:          s.Init, Annotations: s.Annotations,

		NetworkMode: container.NetworkMode(networkMode(s)), PortBindings: portBindings(s), Links: linksOf(s),
		DNS: s.DNS, DNSSearch: s.DNSSearch, DNSOptions: s.DNSOptions, ExtraHosts: s.ExtraHosts,

		VolumesFrom: s.VolumesFrom, Tmpfs: tmpfsOf(s), ReadonlyRootfs: s.ReadOnly, StorageOpt: s.StorageOpt,

		Resources: resourcesOf(s.Resources), ShmSize: s.ShmSize, OomScoreAdj: int(s.OOMScoreAdj),

		GroupAdd: s.GroupAdd, Privileged: s.Privileged, CapAdd: s.CapAdd, CapDrop: s.CapDrop, Sysctls: s.Sysctls,
		IpcMode: container.IpcMode(joinMode(s.IPC)), PidMode: container.PidMode(joinMode(s.PID)), UTSMode: container.UTSMode(s.UTS),
		CgroupnsMode: container.CgroupnsMode(s.Cgroup), UsernsMode: container.UsernsMode(s.UsernsMode),
		Runtime: s.Runtime, Isolation: container.Isolation(s.Isolation),
	}
	for _, option := range s.SecurityOpt {
		if option == "systempaths=unconfined" { // a word of the docker command, which the engine does not know
			host.MaskedPaths, host.ReadonlyPaths = []string{}, []string{}
		} else {
			host.SecurityOpt = append(host.SecurityOpt, option)
		}
	}
	return host
}

// joinMode names an agent's container as the engine does. The engine turns the name into an ID at create.
func joinMode(mode string) string {
	if agent, ok := strings.CutPrefix(mode, spec.AgentPrefix); ok {
		return "container:" + agent
	}
	return mode
}
