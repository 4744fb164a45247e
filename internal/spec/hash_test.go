package spec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// If one of these changes, upgrading drover replaces every container. Mend the code, not the hash.
func TestHashesSurviveReleases(t *testing.T) {
	const canonical = `{"image":"example/scout","name":"lab-scout-1","networks":{"default":{"name":"lab_default"}},"number":1,"project":"lab","service":"scout"}`
	if got, want := scout(t, "").Hash(), fmt.Sprintf("%x", sha256.Sum256([]byte(canonical))); got != want {
		t.Errorf("a plain service: got %s, want %s", got, want)
	}
	var every []string
	for _, key := range slices.Sorted(maps.Keys(honoured)) {
		if key != "network_mode" && key != "read_only" { // they exclude `networks` and a config's `content`
			every = append(every, fmt.Sprintf("%q: %s", key, honoured[key]))
		}
	}
	for keys, want := range map[string]string{
		strings.Join(every, ", "): "06652b53f3b838c48fc87da0daacc6d563294d9ce9505adbafc633bdf08be9d7",
		`"network_mode": "service:db", "read_only": true, "x-drover": {"api": true}, "environment": {"TEXT": "<é> & $$5", "UNSET": null}`: "c142898f68efc04f3acf15ddbcc9e37ae3887469c654c83bff99643306c5b558",
		`"deploy": {"resources": {"limits": {"cpus": "0.1", "pids": 9}, "reservations": {"devices": [{"driver": "nvidia", "capabilities": ["gpu"]}]}}},
		 "healthcheck": {"test": ["CMD", "ok"], "interval": "90s", "timeout": "1s", "start_period": "1m", "start_interval": "2s", "retries": 5},
		 "networks": {"back": {"aliases": ["b"], "ipv4_address": "10.0.0.2", "priority": 1, "gw_priority": 2}},
		 "volumes": ["/src:/a:ro,z,rslave", "/anonymous", {"type": "tmpfs", "target": "/t", "tmpfs": {"size": "1m", "mode": 448}}]`: "9982a873ddadd36aa49fe0f988bb970592bc7382dd0b2d7a94100b2d9265753d",
	} {
		if got := scout(t, keys).Hash(); got != want {
			t.Errorf("got %s, want %s, for %s", got, want, keys)
		}
	}
}

func TestOtherWaysToSayTheSameGiveTheSameHash(t *testing.T) {
	for _, pair := range [][2]string{
		{`"environment": ["A=1", "B=two"]`, `"environment": {"B": "two", "A": 1}`},
		{`"command": "run --name 'a b'"`, `"command": ["run", "--name", "a b"]`},
		{`"ports": ["53:53/udp", 80]`, `"ports": [{"target": 80}, {"target": 53, "published": 53, "protocol": "udp", "mode": "host"}]`},
		{`"expose": [80, "53/udp"]`, `"expose": ["53/udp", "80/tcp"]`},
		{`"volumes": ["/b:/b/:ro", "data:/a"]`, `"volumes": [{"type": "volume", "source": "data", "target": "/a"}, {"type": "bind", "source": "/b", "target": "/b", "read_only": true}]`},
		{`"devices": ["/dev/fuse"]`, `"devices": [{"source": "/dev/fuse", "target": "/dev/fuse"}]`},
		{`"secrets": ["key"]`, `"secrets": [{"source": "key", "target": "key"}]`},
		{`"mem_limit": "1g", "stop_grace_period": "90s"`, `"mem_limit": 1073741824, "stop_grace_period": "1m30s"`},
		{`"mem_limit": 1e9, "shm_size": 1024.0`, `"mem_limit": 1000000000, "shm_size": "1k"`},
		{`"healthcheck": {"disable": true}`, `"healthcheck": {"test": ["NONE"]}`},
		{`"extra_hosts": ["a:10.0.0.1", "b=[::1]"]`, `"extra_hosts": {"b": "::1", "a": "10.0.0.1"}`},
		{`"ulimits": {"nofile": 64}`, `"ulimits": {"nofile": {"soft": 64, "hard": 64}}`},
		{`"restart": "on-failure:3"`, `"deploy": {"restart_policy": {"condition": "on-failure", "max_attempts": 3}}`},
		{`"x-drover": {"api": true}`, `"x-drover": {"rollover": {"handover": "/h"}}`},
		{``, `"networks": ["default"], "labels": {}, "ports": [], "logging": {"options": {}}, "healthcheck": {"test": []}, "deploy": {"resources": {"limits": {}}}, "blkio_config": {}, "tty": false`},
		{``, `"x-drover": {"pinned": true, "busy": ["true"], "halt": false}, "depends_on": ["db"], "pull_policy": "never", "x-note": 1`},
	} {
		if a, b := scout(t, pair[0]), scout(t, pair[1]); a.Hash() != b.Hash() {
			t.Errorf("%s\nand %s\ndiffer in %q", pair[0], pair[1], Changed(a, b))
		}
	}
}

func TestTheOrderOfWordsAndAnEmptyCommandAreInTheHash(t *testing.T) {
	for _, pair := range [][2]string{
		{`"command": ["a", "b"]`, `"command": ["b", "a"]`},
		{`"dns": ["10.0.0.1", "10.0.0.2"]`, `"dns": ["10.0.0.2", "10.0.0.1"]`},
		{`"entrypoint": null`, `"entrypoint": []`},
		{`"environment": {"A": null}`, `"environment": {"A": ""}`},
	} {
		if scout(t, pair[0]).Hash() == scout(t, pair[1]).Hash() {
			t.Errorf("%s and %s have one hash", pair[0], pair[1])
		}
	}
}

func TestANewFieldIsLeftOutWhileItIsUnset(t *testing.T) {
	if got := string(Spec{}.encode()); got != `{"name":"","project":"","service":"","image":""}` {
		t.Errorf("got %s", got)
	}
}

func TestAStoredSpecIsTheSameSpec(t *testing.T) {
	for key, value := range honoured {
		s := scout(t, fmt.Sprintf(`%q: %s, "x-drover": {"min_uptime": "0s", "halt": false}`, key, value))
		var stored Spec
		if err := json.Unmarshal(s.encode(), &stored); err != nil || !stored.Equal(s) || stored.Hash() != s.Hash() {
			t.Errorf("%s: %v, %q", key, err, Changed(s, stored))
		}
	}
}

func TestChangedNamesKeysAndNeverValues(t *testing.T) {
	old := scout(t, `"environment": {"KEPT": "1", "TOKEN": "old-secret", "GONE": null}, "ports": ["80:80"]`)
	next := scout(t, `"environment": {"KEPT": "1", "TOKEN": "new-secret"}, "ports": ["81:80"], "x-drover": {"pinned": true},
		"deploy": {"resources": {"limits": {"memory": "1g"}}}`)
	next.Origin.Hash = "another"
	want := []string{"deploy.resources.limits.memory", "environment.GONE", "environment.TOKEN", "ports", "x-drover.pinned"}
	if got := Changed(old, next); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := Changed(old, old); got != nil {
		t.Errorf("nothing changed, but got %q", got)
	}
}

func TestPublicShowsTheAllowListOnly(t *testing.T) {
	s := scout(t, `"environment": {"TOKEN": "secret"}, "command": "secret", "labels": {"a": "secret"}, "configs": ["motd"],
		"ports": ["[::1]:80:81", 90], "volumes": ["data:/data:ro", "/cache"], "cpus": 0.1, "mem_limit": "1g", "gpus": "all"`)
	got := *s.Public()
	got.Hash = ""
	want := `{ example/scout [90/tcp [::1]:80:81/tcp] [/cache lab_data:/data:ro] [lab_default] [cpus 0.1 memory 1GiB gpus all] [TOKEN]}`
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
	for field, value := range reflect.ValueOf(*Spec{}.Public()).Fields() {
		if value.Kind() == reflect.Slice && value.IsNil() {
			t.Errorf("%s would be null in JSON, not an empty list", field.Name)
		}
	}
}
