package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

func TestReplicasAndReferencesBecomeAgents(t *testing.T) {
	project := mustParse(t, `{"name": "lab", "services": {
		"app": {"image": "a", "network_mode": "container:vpn", "pid": "service:worker", "volumes_from": ["db:ro", "container:other"],
			"depends_on": {"db": {"condition": "service_healthy"}, "off": {"condition": "service_started", "required": false}}},
		"db": {"image": "d", "links": ["worker:w"]}, "none": {"image": "n", "scale": 0},
		"vpn": {"image": "v", "container_name": "vpn"}, "worker": {"build": ".", "deploy": {"replicas": 2}}}}`)
	var names []string
	for _, s := range project.Specs {
		names = append(names, fmt.Sprint(s.Name, "#", s.Number))
	}
	if want := []string{"lab-worker-1#1", "lab-worker-2#2", "lab-db-1#1", "vpn#1", "lab-app-1#1"}; !slices.Equal(names, want) {
		t.Fatalf("got %q, want %q", names, want)
	}
	worker, db, app := project.Specs[0], project.Specs[2], project.Specs[4]
	for _, c := range [][2]any{
		{project.Services, []string{"app", "db", "none", "vpn", "worker"}},
		{worker.Image + " " + worker.PullPolicy, "lab-worker never"},
		{db.Links, []string{"lab-worker-1:w", "lab-worker-2:w"}},
		{app.Shares(), []string{"vpn", "lab-worker-1"}},
		{app.VolumesFrom, []string{"lab-db-1:ro", "other"}},
		{app.DependsOn, []Dependency{
			{"lab-db-1", ServiceHealthy, true, false}, {"lab-worker-1", ServiceStarted, true, true},
			{"lab-worker-2", ServiceStarted, true, true}, {"vpn", ServiceStarted, true, true},
		}},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("got %v, want %v", c[0], c[1])
		}
	}
}

func TestASpecCarriesTheDefinitionsThatItUsesOutsideItsHash(t *testing.T) {
	const project = `{"name": "lab", "services": {"a": {"image": "a", "networks": ["back"], "volumes": ["data:/data"]}},
		"networks": {"back": {"ipam": {"config": [{"subnet": %q}]}}, "unused": {}}, "volumes": {"data": {"external": true, "name": "old"}, "unused": {}}}`
	s, other := mustParse(t, fmt.Sprintf(project, "10.1.0.0/24")).Specs[0], mustParse(t, fmt.Sprintf(project, "10.2.0.0/24")).Specs[0]
	want := `{"networks":{"back":{"name":"lab_back","ipam":{"config":[{"subnet":"10.1.0.0/24"}]}}},"volumes":{"data":{"name":"old","external":true}}}`
	if got := show(s.Definitions); got != want || s.Volumes[0].Source != "old" {
		t.Errorf("got %s and %+v", got, s.Volumes)
	}
	if s.Hash() != other.Hash() || s.Equal(other) {
		t.Error("a definition must count for Equal and not for Hash")
	}
}

func TestComposesHashIsKeptOnlyWhereComposeWouldUseIt(t *testing.T) {
	for keys, want := range map[string]string{
		``: "theirs", `, "links": ["db"]`: "theirs", `, "network_mode": "container:lab-db-1"`: "theirs",
		`, "network_mode": "service:db"`: "", `, "volumes_from": ["db"]`: "", `, "volumes": [{"type": "image", "source": "i", "target": "/i"}]`: "",
	} {
		project, err := ParseProject([]byte(projectWith(keys)), map[string]string{"scout": "theirs"})
		if err != nil || project.Specs[1].Origin.Hash != want || project.Specs[0].Origin.Hash != "" {
			t.Errorf("%s: got %v, %+v", keys, err, project.Specs)
		}
	}
}

func TestAKeyThatOthersLeaveWithoutEffectIsWarnedOf(t *testing.T) {
	for keys, want := range map[string]string{
		`"build": ".", "image": "", "pull_policy": "always"`:                           "services.scout.pull_policy: ignored",
		`"build": ".", "pull_policy": "always"`:                                        "",
		`"shm_size": 2`:                                                                "shm_size: 2 bytes",
		`"build": ".", "pull_policy": "build"`:                                         "",
		`"deploy": {"restart_policy": {"max_attempts": 3}}`:                            "max_attempts: ignored",
		`"deploy": {"restart_policy": {"max_attempts": 3, "condition": "on-failure"}}`: "",
	} {
		got := strings.Join(mustParse(t, projectWith(", "+keys)).Warnings, "; ")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

// Compose prints nulls, empty mappings, capitalised keys, and limits of zero with no bounds.
func TestWhatComposePrintsIsAccepted(t *testing.T) {
	s := scout(t, `"command": null, "entrypoint": null, "networks": {"default": null}, "profiles": ["debug"], "mem_limit": "1073741824",
		"ulimits": {"core": {}}, "blkio_config": {"device_read_bps": [{"Path": "/dev/sda", "Rate": "1024"}]},
		"deploy": {"resources": {}, "placement": {}}, "build": {"context": "/src", "ssh": ["default"], "ulimits": {"core": {}}},
		"volumes": [{"type": "bind", "source": "/a", "target": "/a", "bind": {}}], "environment": {"PRICE$$": "$$5 $${HOME}"}`)
	if _, limited := s.Ulimits["core"]; !limited || s.Blkio.ReadBps["/dev/sda"] != 1024 || !s.Volumes[0].CreatePath || *s.Environment["PRICE$"] != "$5 ${HOME}" {
		t.Errorf("got %s", s.encode())
	}
}

func TestTheServerReadsNoFileAndNoVariable(t *testing.T) {
	t.Setenv("SECRET", "leaked")
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte("SECRET=leaked"), 0o600); err != nil {
		t.Fatal(err)
	}
	project := mustParse(t, projectWith(fmt.Sprintf(`, "environment": ["SECRET", "A=${SECRET}", "B=$SECRET"], "label_file": [%q]`, file)))
	if s := project.Specs[1]; strings.Contains(string(s.encode()), "leaked") || *s.Environment["A"] != "${SECRET}" || len(project.Warnings) != 2 {
		t.Errorf("got %s and %q", s.encode(), project.Warnings)
	}
	for field, raw := range map[string]string{
		"include":                     fmt.Sprintf(`{"name": "lab", "include": [%q], "services": {}}`, file),
		"services.scout.env_file":     projectWith(fmt.Sprintf(`, "env_file": %q`, file)),
		"services.scout.extends":      projectWith(fmt.Sprintf(`, "extends": {"file": %q, "service": "a"}`, file)),
		"services.scout.security_opt": projectWith(fmt.Sprintf(`, "security_opt": ["seccomp=%s"]`, file)),
		"services.scout.volumes":      projectWith(`, "volumes": ["~/.ssh:/keys"]`),
		"secrets.key.environment":     `{"name": "lab", "secrets": {"key": {"environment": "SECRET"}}, "services": {"a": {"image": "a", "secrets": ["key"]}}}`,
	} {
		expectRefusal(t, raw, field, "")
	}
}

func expectRefusal(t *testing.T, raw, field, text string) {
	t.Helper()
	_, err := ParseProject([]byte(raw), nil)
	if refusal, ok := err.(*api.Error); !ok || refusal.Code != api.Invalid || refusal.Field != field || !strings.Contains(refusal.Message, text) {
		t.Errorf("%s\ngot %#v, want a refusal of %s with %q", raw, err, field, text)
	}
}

func TestABadServiceIsRefusedNamingTheKey(t *testing.T) {
	for _, c := range [][3]string{
		{`"imagee": "a"`, "imagee", "unknown key"},
		{`"healthcheck": {"intervall": "1s"}`, "healthcheck.intervall", "unknown key"},
		{`"healthcheck": {"interval": "soon"}`, "healthcheck.interval", "soon"},
		{`"healthcheck": {"interval": "-1s"}`, "healthcheck.interval", "-1s"},
		{`"healthcheck": {"test": ["curl", "x"]}`, "healthcheck.test", "curl"},
		{`"image": "Not An Image"`, "image", "Not An Image"},
		{`"image": ""`, "image", "missing"},
		{`"restart": "bogus"`, "restart", "bogus"},
		{`"restart": "on-failure:many"`, "restart", "many"},
		{`"pull_policy": "sometimes"`, "pull_policy", "sometimes"},
		{`"mem_limit": "lots"`, "mem_limit", "lots"},
		{`"mem_limit": 512`, "mem_limit", "512 bytes"},
		{`"deploy": {"resources": {"limits": {"memory": "512"}}}`, "deploy.resources.limits.memory", "512 bytes"},
		{`"cpus": "-1"`, "cpus", "-1"},
		{`"cpus": "NaN"`, "cpus", "NaN"},
		{`"cpus": 1, "deploy": {"resources": {"limits": {"cpus": 2}}}`, "cpus", "differs"},
		{`"tty": "maybe"`, "tty", "maybe"},
		{`"ports": "80:80"`, "ports", "must be"},
		{`"ports": ["80:http"]`, "ports", "http"},
		{`"ports": [{"target": 70000}]`, "ports", "70000"},
		{`"expose": ["80/quic"]`, "expose", "quic"},
		{`"ipc": "shared"`, "ipc", "shareable"},
		{`"dns": ["resolver"]`, "dns", "resolver"},
		{`"stop_signal": "SIGPLEASE"`, "stop_signal", "SIGPLEASE"},
		{`"ulimits": {"files": 1}`, "ulimits.files", "files"},
		{`"command": "say 'oops"`, "command", ""},
		{`"volumes": ["v:/v"]`, "volumes", "two letters"},
		{`"volumes": ["undefined:/v"]`, "volumes", "undefined"},
		{`"volumes": ["a:b:c:d:e:f"]`, "volumes", ""},
		{`"volumes": ["/a:/tmp"], "tmpfs": "/tmp"`, "volumes", "two mounts"},
		{`"networks": ["undefined"]`, "networks", "undefined"},
		{`"networks": {"back": {"ipv4_address": "10.0.0"}}`, "networks.back.ipv4_address", "10.0.0"},
		{`"networks": ["back"], "network_mode": "host"`, "network_mode", "host"},
		{`"network_mode": "service:nobody"`, "network_mode", "nobody"},
		{`"depends_on": ["nobody"]`, "depends_on", "nobody"},
		{`"depends_on": ["scout"]`, "depends_on", "cycle: scout -> scout"},
		{`"secrets": ["undefined"]`, "secrets", "undefined"},
		{`"configs": ["motd"], "read_only": true`, "configs", "read_only"},
		{`"container_name": "x.drover-parked"`, "container_name", "replaces a container"},
		{`"container_name": "lab-db-1"`, "container_name", `"db"`},
		{`"container_name": "one", "scale": 2`, "container_name", "2 replicas"},
		{`"labels": {"drover.instance": "x"}`, "labels", "drover.instance"},
		{`"x-drover": true`, "x-drover", "mapping"},
		{`"x-drover": {"pined": true}`, "x-drover.pined", "pinned"},
		{`"x-drover": {"pinned": "perhaps"}`, "x-drover.pinned", "perhaps"},
		{`"x-drover": {"min_uptime": 5}`, "x-drover.min_uptime", "5 is not a duration"},
		{`"x-drover": {"drain_timeout": "-1s"}`, "x-drover.drain_timeout", "-1s"},
		{`"x-drover": {"ready_timeout": "0s"}`, "x-drover.ready_timeout", "no time"},
		{`"x-drover": {"busy": "test -e /busy"}`, "x-drover.busy", "list"},
		{`"x-drover": {"busy": [""]}`, "x-drover.busy", "the program to run, is empty"},
		{`"x-drover": {"rollover": {"handover": "/h", "reset": [" ", "now"]}}`, "x-drover.rollover.reset", "the program to run, is empty"},
		{`"x-drover": {"rollover": {}}`, "x-drover.rollover.handover", "absolute"},
		{`"x-drover": {"rollover": {"handover": "/h", "maxage": "1m"}}`, "x-drover.rollover.maxage", "max_age"},
	} {
		expectRefusal(t, projectWith(", "+c[0]), "services.scout."+c[1], c[2])
	}
}

func TestABadProjectIsRefusedNamingTheKey(t *testing.T) {
	for _, c := range [][3]string{
		{``, "project", "JSON"}, {`null`, "project", "JSON"}, {`{} {}`, "project", "JSON"},
		{`{"services": {}}`, "name", ""}, {`{"name": "My Lab", "services": {}}`, "name", "My Lab"},
		{`{"name": "lab"}`, "services", "mapping"},
		{`{"name": "lab", "services": {}, "volume": {}}`, "volume", "unknown key"},
		{`{"name": "lab", "services": {"a": 1}}`, "services.a", "mapping"},
		{`{"name": "lab", "services": {"a": {"image": "a", "secrets": ["s"]}}, "secrets": {"s": {"external": true}}}`, "secrets.s", "Swarm"},
		{`{"name": "lab", "services": {"a": {"image": "a", "links": ["b"]}, "b": {"image": "b", "depends_on": ["a"]}}}`, "services.b.depends_on", "a -> b -> a"},
	} {
		expectRefusal(t, c[0], c[1], c[2])
	}
}

func TestAProjectPastALimitIsRefusedBeforeItIsExpanded(t *testing.T) {
	for keys, want := range map[string]api.Code{
		`, "scale": 999`: "", `, "scale": 1000`: api.TooMany, `, "scale": 9000000000000`: api.TooMany,
		`, "scale": 999, "hostname": "` + strings.Repeat("x", 10<<10) + `"`: api.TooLarge,
	} {
		if _, err := ParseProject([]byte(projectWith(keys)), nil); api.CodeOf(err) != want {
			t.Errorf("%.40s: got %v, want %q", keys, err, want)
		}
	}
}

// layered has every service depend on the two before it, so the paths through it are beyond counting.
func layered(services int) string {
	var entries []string
	for i := range services {
		needs := []string{fmt.Sprint("s", i-1), fmt.Sprint("s", i-2)}[:min(i, 2)]
		entries = append(entries, fmt.Sprintf(`"s%d": {"image": "example/scout", "depends_on": %s, "environment": {"N": "%[1]d"}}`, i, show(needs)))
	}
	return `{"name": "lab", "services": {` + strings.Join(entries, ",") + `}}`
}

func TestManyPathsBetweenServicesAreNotWalkedOneByOne(t *testing.T) {
	if specs := mustParse(t, layered(100)).Specs; specs[99].Service != "s99" {
		t.Errorf("the last is %s", specs[99].Service)
	}
}

func TestSettingsHaveDefaultsAndTakeValuesFromVariables(t *testing.T) {
	describe := func(s Spec) string {
		return fmt.Sprint(s.StopTimeout(), s.MinUptime(false), s.MinUptime(true), s.ReadyTimeout(0), s.ReadyTimeout(time.Hour),
			s.DrainTimeout(), s.PromptTimeout(), s.Halts(), s.UsesAPI(), s.Settings.Busy)
	}
	if got, want := describe(scout(t, `"x-drover": null`)), "30s 5s 1s 2m0s 1h0m0s 10m0s 1h0m0s true false []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	set := scout(t, `"stop_grace_period": "0s", "x-drover": {"min_uptime": "0s", "ready_timeout": "9s", "drain_timeout": "8s",
		"prompt_timeout": "7s", "halt": "No", "busy": ["sleep", 1], "rollover": {"handover": "/h"}}`)
	if got, want := describe(set), "0s 0s 0s 9s 9s 8s 7s false true [sleep 1]"; got != want || set.Settings.Rollover.Age() != 15*time.Minute {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEverySettingCanBeSet(t *testing.T) {
	const all = `{"min_uptime":"1s","ready_timeout":"2s","drain_timeout":"3s","prompt_timeout":"4s","pinned":true,"job":true,"auto_upgrade":true,` +
		`"api":true,"halt":false,"busy":["b"],"prompt":["p"],"may_message":["m"],` +
		`"rollover":{"handover":"/h","max_age":"5s","approval":true,"request":"r","bootstrap":"b","prompt":["q"],"reset":["z"]}}`
	if got := show(scout(t, `"x-drover": `+all).Settings); got != all {
		t.Errorf("got %s", got)
	}
}

func TestALoneServiceIsTheAgentThatAProjectWouldMake(t *testing.T) {
	s, warnings, err := ParseService("lab-scout-1", "lab", "scout", []byte(`{"image": "example/scout", "volumes": ["data:/data"], "networks": ["back"], "attach": false}`))
	if want := scout(t, `"volumes": ["data:/data"], "networks": ["back"]`); err != nil || !s.Equal(want) {
		t.Errorf("%v; it differs in %q", err, Changed(s, want))
	}
	if len(warnings) != 1 || !strings.HasPrefix(warnings[0], "attach: ") {
		t.Errorf("got %q", warnings)
	}
	s, _, err = ParseService("lab-scout-2", "lab", "scout", []byte(`{"image": "a", "network_mode": "service:vpn"}`))
	if err != nil || s.Number != 2 || !slices.Equal(s.Shares(), []string{"vpn"}) {
		t.Errorf("got %v, %+v", err, s)
	}
	for body, field := range map[string]string{
		`[]`: "body", `{}`: "image", `{"build": "."}`: "image", `{"image": "a", "scale": 0}`: "scale", `{"image": "a", "restrat": "no"}`: "restrat",
		`{"image": "a", "container_name": "other"}`: "container_name", `{"image": "a", "depends_on": ["scout"]}`: "depends_on",
	} {
		if _, _, err := ParseService("scout", "default", "scout", []byte(body)); err == nil || err.(*api.Error).Field != field {
			t.Errorf("%s: got %v, want a refusal of %s", body, err, field)
		}
	}
}

func TestNamesAreThoseThatTheEngineAndASwapAllow(t *testing.T) {
	for name, valid := range map[string]bool{
		"db": true, "Lab_scout.1-a": true, "": false, "a": false, "-a": false, "a/b": false, "a:b": false, "ab\n": false,
		strings.Repeat("a", 129): false, "x.drover-new": false, "x.drover-parked": false,
	} {
		if err := checkName(name); (err == nil) != valid {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

// FuzzParseProject checks that whatever is accepted can be stored and read back, and that the rest is a refusal.
func FuzzParseProject(f *testing.F) {
	for key, value := range honoured {
		f.Add(key, value)
	}
	f.Add("x-drover", `{"busy": ["a"], "rollover": {"handover": "/h"}}`)
	f.Fuzz(func(t *testing.T, key, value string) {
		project, err := ParseProject([]byte(projectWith(fmt.Sprintf(", %q: %s", key, value))), nil)
		if api.CodeOf(err) == api.Internal {
			t.Fatalf("not a refusal: %v", err)
		}
		for _, s := range project.Specs {
			var stored Spec
			if err := json.Unmarshal(s.encode(), &stored); err != nil || !stored.Equal(s) || stored.Public().Hash != s.Hash() {
				t.Fatalf("%s does not survive the store: %v", s.encode(), err)
			}
		}
	})
}

func BenchmarkParseProject(b *testing.B) {
	for _, services := range []int{20, 200} {
		raw := layered(services)
		b.Run(fmt.Sprint(services), func(b *testing.B) {
			for b.Loop() {
				for _, s := range mustParse(b, raw).Specs {
					s.Hash()
				}
			}
		})
	}
}
