package compose

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// onPath makes shell scripts the only programs there are.
func onPath(t *testing.T, dir string, scripts files) {
	for name, script := range scripts {
		write(t, files{filepath.Join("bin", name): "#!/bin/sh\n" + script})
	}
	t.Setenv("PATH", filepath.Join(dir, "bin"))
	t.Setenv("HOME", dir)
	t.Setenv("XDG_CACHE_HOME", dir)
}

func TestHashesComeOnlyFromACurrentCompose(t *testing.T) {
	hash, merged := strings.Repeat("a", 64), strings.Repeat("b", 64)
	compose := func(version, hashing string) string {
		return fmt.Sprintf(`case "$*" in *"version --short") echo %s;; *--file=-*) printf 'app %s\ndb %[2]s\n';; *"config --hash=*") %s;; esac`, version, merged, hashing)
	}
	works, noPlugin := fmt.Sprintf(`printf 'app %s\ndb %[1]s\n'`, hash), "echo unknown command >&2; exit 125"
	both := map[string]string{"app": hash, "db": merged} // db has an env_file
	for name, c := range map[string]struct {
		programs files
		want     map[string]string
		failure  string
	}{
		"no docker":        {},
		"no plugin":        {programs: files{"docker": noPlugin}},
		"the plugin":       {programs: files{"docker": compose("2.29.1", works)}, want: both},
		"a standalone one": {programs: files{"docker": noPlugin, "docker-compose": compose("v5.5.0", works)}, want: both},
		"Compose 1":        {programs: files{"docker": noPlugin, "docker-compose": compose("1.29.2", works)}},
		"one that fails":   {programs: files{"docker": compose("2.29.1", "echo too old for this file >&2; exit 1")}, failure: "too old for this file"},
	} {
		t.Run(name, func(t *testing.T) {
			onPath(t, enter(t, files{"compose.yaml": "services: {app: {image: app}, db: {image: db, env_file: vars}}", "vars": "A=b"}), c.programs)
			got, err := mustLoad(t, Options{}).Hashes(t.Context())
			if !maps.Equal(got, c.want) || (err != nil) != (c.failure != "") || err != nil && !strings.Contains(err.Error(), c.failure) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestComposeIsAskedAgainOnlyWhenItOrTheProjectChanges(t *testing.T) {
	dir := enter(t, files{"compose.yaml": "services: {app: {image: 'app:${TAG:-1}'}}"})
	const compose = `read -r hash <answer; echo 2.29.1; echo "app $hash"`
	onPath(t, dir, files{"docker-compose": compose})
	var want string
	for i, step := range []struct {
		change files
		asks   bool
	}{
		{nil, true}, {nil, false}, {files{".env": "TAG=2"}, true}, {files{"bin/docker-compose": "#!/bin/sh\n# upgraded\n" + compose}, true}, {nil, false},
	} {
		answer := strings.Repeat(fmt.Sprint(i), 64)
		write(t, step.change)
		write(t, files{"answer": answer})
		if step.asks {
			want = answer
		}
		if got, err := mustLoad(t, Options{}).Hashes(t.Context()); err != nil || got["app"] != want {
			t.Errorf("step %d: got %v, %v, want %s", i, got, err, want)
		}
	}
}

func TestOnlyWhatIsMissingOrAskedForIsBuiltAndBasesFirst(t *testing.T) {
	enter(t, files{"compose.yaml": `
services:
  app: {build: {context: ., additional_contexts: {base: "service:base"}}, scale: 2}
  base: {build: ., profiles: [build]}
  each-time: {build: ., pull_policy: build}
  present: {build: ., image: present}
  pulled: {image: pulled}
  twin: {build: ., image: lab-app}
`})
	p := mustLoad(t, Options{})
	for all, want := range map[bool][]string{false: {"lab-base", "lab-app", "lab-each-time"}, true: {"lab-base", "lab-app", "lab-each-time", "present"}} {
		builds, err := p.Builds(all, func(image string) (bool, error) { return image == "present" || image == "lab-each-time", nil })
		if err != nil || !slices.EqualFunc(builds, want, func(b Build, image string) bool { return b.Image == image }) {
			t.Errorf("all: %t: got %+v, %v, want %q", all, builds, err, want)
		}
	}
}

func TestOnlyAnImageThatTheFileNamesIsPulledInPlaceOfItsBuild(t *testing.T) {
	for keys, want := range map[string]bool{"": false, "image: a": true, "image: a, pull_policy: always": true, "image: a, pull_policy: build": false, "image: a, pull_policy: never": false} {
		for _, env := range []string{"", "COMPOSE_COMPATIBILITY=true"} {
			enter(t, files{"compose.yaml": "services: {app: {build: ., " + keys + "}}", ".env": env})
			p := mustLoad(t, Options{})
			for _, all := range []bool{false, true} {
				builds, err := p.Builds(all, func(string) (bool, error) { return false, nil })
				check(t, err)
				if builds[0].Published != (want && !all) || (p.Images() != nil) != want {
					t.Errorf("%q, %s, all: %t: got %+v, and the server may pull %q", keys, env, all, builds, p.Images())
				}
			}
		}
	}
}

func TestABuildRunsTheUsersDockerWithEveryKey(t *testing.T) {
	dir := enter(t, files{".env": "TOKEN=hush\nFROM_ENV=e", "src/Other": "", "compose.yaml": `
services:
  app:
    platform: linux/arm64
    build:
      context: src
      dockerfile: Other
      args: [A=two words, FROM_ENV, NO_SUCH_ARG]
      additional_contexts: {base: "service:inline"}
      cache_from: [from]
      cache_to: [to]
      entitlements: [network.host]
      extra_hosts: [h=10.0.0.1]
      isolation: default
      labels: [l=1]
      network: host
      no_cache: true
      no_cache_filter: [stage]
      privileged: true
      provenance: mode=min
      pull: true
      sbom: true
      secrets: [token, {source: key, target: id}]
      shm_size: 1k
      ssh: [default]
      tags: [also]
      target: stage
      ulimits: {nofile: 8}
  inline: {build: {dockerfile_inline: "FROM scratch\n"}}
  lost: {build: nowhere}
secrets: {token: {environment: TOKEN}, key: {file: "a,b"}}
`})
	onPath(t, dir, files{"docker": `read -r line; printf '%s|' "$@" "$TOKEN" "$line"; case "$*" in *nowhere) exit 1;; esac`})
	builds, err := mustLoad(t, Options{}).Builds(true, nil)
	check(t, err)
	for i, want := range []string{
		"build|--tag=lab-inline|--file=-|--|DIR||FROM scratch|",
		"build|--tag=lab-app|--no-cache|--pull|--allow=security.insecure|--add-host=h:10.0.0.1|--allow=network.host|--build-arg=A=two words|" +
			"--build-arg=FROM_ENV=e|--cache-from=from|--cache-to=to|--isolation=default|--label=l=1|--network=host|--no-cache-filter=stage|" +
			"--provenance=mode=min|--sbom=true|--shm-size=1024|--ssh=default|--tag=also|--target=stage|--ulimit=nofile=8:8|--file=DIR/src/Other|" +
			`--platform=linux/arm64|--build-context=base=docker-image://lab-inline|--secret=id=token,env=TOKEN|--secret=id=id,"src=DIR/a,b"|--|DIR/src|hush||`,
	} {
		var out strings.Builder
		check(t, builds[i].Problem)
		check(t, builds[i].Run(t.Context(), &out))
		if got := strings.ReplaceAll(out.String(), dir, "DIR"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if err := builds[2].Problem; err == nil || !strings.Contains(err.Error(), "compose.yaml, line 30: services.lost.build: the build context") {
		t.Errorf("a missing context: got %v", err)
	}
	if err := builds[2].Run(t.Context(), new(strings.Builder)); err == nil || !strings.Contains(err.Error(), `"lost"`) {
		t.Errorf("a failed build: got %v", err)
	}
}
