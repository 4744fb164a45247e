package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
)

// honoured has a value for each key that reaches the container.
var honoured = map[string]string{
	"annotations": `{"a": "b"}`, "blkio_config": `{"weight": 300}`, "cap_add": `["NET_ADMIN"]`, "cap_drop": `["ALL"]`,
	"cgroup": `"host"`, "cgroup_parent": `"agents"`, "command": `"run fast"`, "configs": `["motd"]`, "container_name": `"scout"`,
	"cpu_count": `2`, "cpu_percent": `50`, "cpu_period": `50000`, "cpu_quota": `25000`, "cpu_rt_period": `1000`, "cpu_rt_runtime": `900`,
	"cpu_shares": `512`, "cpus": `0.5`, "cpuset": `"0"`, "deploy": `{"resources": {"limits": {"memory": "1g"}}}`,
	"device_cgroup_rules": `["c 1:3 mr"]`, "devices": `["/dev/fuse"]`, "dns": `"192.0.2.1"`, "dns_opt": `["ndots:1"]`,
	"dns_search": `"example.test"`, "domainname": `"example.test"`, "entrypoint": `[]`, "environment": `["A=b"]`, "expose": `[80]`,
	"external_links": `["other:db"]`, "extra_hosts": `["host=host-gateway"]`, "gpus": `"all"`, "group_add": `["audio"]`,
	"healthcheck": `{"test": "true"}`, "hostname": `"scout"`, "image": `"example/other"`, "init": `false`, "ipc": `"service:db"`,
	"isolation": `"default"`, "labels": `["a=b"]`, "links": `["db"]`, "logging": `{"driver": "none"}`, "mac_address": `"02:00:00:00:00:01"`,
	"mem_limit": `"1g"`, "mem_reservation": `"1g"`, "mem_swappiness": `10`, "memswap_limit": `-1`, "network_mode": `"host"`,
	"networks": `["back"]`, "oom_kill_disable": `true`, "oom_score_adj": `100`, "pid": `"host"`, "pids_limit": `64`,
	"platform": `"linux/arm64"`, "ports": `["80:80"]`, "privileged": `true`, "read_only": `true`, "restart": `"always"`,
	"runtime": `"runsc"`, "secrets": `["key"]`, "security_opt": `["no-new-privileges"]`, "shm_size": `"1g"`, "stdin_open": `true`,
	"stop_grace_period": `"1m"`, "stop_signal": `"SIGINT"`, "storage_opt": `{"size": "1G"}`, "sysctls": `["net.core.somaxconn=64"]`,
	"tmpfs": `"/tmp"`, "tty": `true`, "ulimits": `{"core": 0}`, "user": `"1000"`, "userns_mode": `"host"`, "uts": `"host"`,
	"volumes": `["data:/data"]`, "volumes_from": `["db"]`, "working_dir": `"/work"`,
}

// steering has a value for each key that is honoured without changing the container.
var steering = map[string]string{
	"build": `".", "pull_policy": "build"`, "depends_on": `["db"]`, "pull_policy": `"always"`, "scale": `2`,
}

func projectWith(keys string) string {
	return `{"name": "lab", "networks": {"back": {}}, "volumes": {"data": {}},
		"configs": {"motd": {"content": "hello"}}, "secrets": {"key": {"file": "/etc/key"}},
		"services": {"db": {"image": "example/db"}, "scout": {"image": "example/scout"` + keys + `}}}`
}

func mustParse(t testing.TB, raw string) Project {
	t.Helper()
	project, err := ParseProject([]byte(raw), nil)
	if err != nil {
		t.Fatalf("%v\nin %s", err, raw)
	}
	return project
}

// scout parses a service with these keys besides its image.
func scout(t testing.TB, keys string) Spec {
	t.Helper()
	if keys != "" {
		keys = ", " + keys
	}
	specs := mustParse(t, projectWith(keys)).Specs
	return specs[slices.IndexFunc(specs, func(s Spec) bool { return s.Service == "scout" })]
}

func TestEveryServiceKeyIsHonouredRefusedOrWarnedOf(t *testing.T) {
	plain := mustParse(t, projectWith(""))
	for _, field := range reflect.VisibleFields(reflect.TypeFor[types.ServiceConfig]()) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || key == "-" {
			continue
		}
		t.Run(key, func(t *testing.T) {
			with := func(value string) string { return projectWith(fmt.Sprintf(", %q: %s", key, value)) }
			switch {
			case honoured[key] != "":
				got := mustParse(t, with(honoured[key]))
				if got.Specs[1].Hash() == plain.Specs[1].Hash() || got.Warnings != nil {
					t.Errorf("the hash is as without the key, or there are warnings: %q", got.Warnings)
				}
			case steering[key] != "":
				got := mustParse(t, with(steering[key]))
				if slices.EqualFunc(got.Specs, plain.Specs, Spec.Equal) || got.Specs[1].Hash() != plain.Specs[1].Hash() {
					t.Errorf("the key must change the project and not the container: %+v", got.Specs)
				}
			case refused[key] != "":
				if _, err := ParseProject([]byte(with(`"x"`)), nil); err == nil || err.Error() != "services.scout."+key+": not supported: "+refused[key] {
					t.Errorf("got %v", err)
				}
			case ignored[key] != "":
				if got := mustParse(t, with(`"x"`)).Warnings; len(got) != 1 || !strings.HasPrefix(got[0], "services.scout."+key+": ignored") {
					t.Errorf("got %q", got)
				}
			case key == "profiles": // the client has chosen among them
				if got := mustParse(t, with(`["debug"]`)); !slices.EqualFunc(got.Specs, plain.Specs, Spec.Equal) {
					t.Errorf("got %+v", got.Specs)
				}
			default:
				t.Error("nothing is decided about this key")
			}
		})
	}
}

func TestEveryDeployKeyIsHonouredOrWarnedOf(t *testing.T) {
	for field := range reflect.TypeFor[types.DeployConfig]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !slices.Contains([]string{"-", "replicas", "resources", "restart_policy"}, key) && ignored["deploy."+key] == "" {
			t.Errorf("nothing is decided about deploy.%s", key)
		}
	}
	got := mustParse(t, projectWith(`, "deploy": {"mode": "replicated", "placement": {}, "update_config": {"order": "start-first"},
		"resources": {"reservations": {"cpus": "1"}}}`)).Warnings
	if len(got) != 2 || !strings.Contains(got[0], "deploy.resources.reservations.cpus") || !strings.Contains(got[1], "deploy.update_config") {
		t.Errorf("got %q", got)
	}
}
