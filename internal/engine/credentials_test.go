package engine_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

func basic(user, password string) string {
	return fmt.Sprintf(`{"auth": %q}`, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

func TestLoginsAreReadAsTheDockerCommandReadsThem(t *testing.T) {
	dir := emptyDockerConfig(t)
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	for name, script := range map[string]string{
		"keychain": `read -r key; echo "{\"Username\": \"keychain\", \"Secret\": \"$key\"}"`,
		"cloud":    `echo '{"Username": "<token>", "Secret": "identity"}'`,
		"empty":    `echo credentials not found in native keychain; exit 1`,
		"broken":   `echo hunter2; exit 1`,
	} {
		putFile(t, filepath.Join(dir, "docker-credential-"+name), "#!/bin/sh\n"+script+"\n")
	}
	filed := api.Login{Username: "file", Password: "p:w"}
	auths := func(key string) string { return fmt.Sprintf(`"auths": {%q: %s}`, key, basic("file", "p:w")) }

	for _, c := range []struct {
		name, config, env, image string
		want                     api.Credentials
		warning                  string
	}{
		{name: "an empty file", image: "scout"},
		{name: "Docker Hub", config: "{" + auths("https://index.docker.io/v1/") + "}", image: "team/scout", want: api.Credentials{"docker.io": filed}},
		{name: "a URL", config: "{" + auths("https://Registry.Example:443/v2/") + "}", image: "registry.example/scout:1", want: api.Credentials{"registry.example": filed}},
		{name: "another port", config: "{" + auths("registry.example") + "}", image: "registry.example:5000/scout"},
		{name: "another host", config: "{" + auths("registry.example") + "}", image: "registry.example.test/scout"},
		{name: "the store", config: `{"credsStore": "keychain"}`, image: "scout",
			want: api.Credentials{"docker.io": {Username: "keychain", Password: "https://index.docker.io/v1/"}}},
		{name: "a helper before the store", config: `{"credsStore": "keychain", "credHelpers": {"registry.example": "cloud"}}`, image: "registry.example/scout",
			want: api.Credentials{"registry.example": {IdentityToken: "identity"}}},
		{name: "the file behind an empty store", config: `{"credsStore": "empty", ` + auths("docker.io") + "}", image: "scout", want: api.Credentials{"docker.io": filed}},
		{name: "the environment first", config: `{"credsStore": "keychain"}`, env: "{" + auths("docker.io") + "}", image: "scout", want: api.Credentials{"docker.io": filed}},
		{name: "a missing helper", config: `{"credsStore": "absent"}`, image: "scout", warning: "docker-credential-absent is not on the PATH"},
		{name: "a failing helper", config: `{"credsStore": "broken"}`, image: "scout", warning: "docker-credential-broken failed"},
		{name: "a damaged file", config: `{"auths": [`, image: "scout", warning: "config.json"},
	} {
		putFile(t, filepath.Join(dir, "config.json"), c.config)
		t.Setenv("DOCKER_AUTH_CONFIG", c.env)
		got, warnings := engine.Credentials([]string{c.image, c.image, "Not A Name"})
		warned := strings.Join(warnings, "\n")
		if !maps.Equal(got, c.want) || len(warnings) != min(len(c.warning), 1) || !strings.Contains(warned, c.warning) || strings.Contains(warned, "hunter2") {
			t.Errorf("%s: got %+v and the warnings %q", c.name, got, warnings)
		}
	}
}

func TestAHelperThatHangsIsGivenUp(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	putFile(t, filepath.Join(dir, "docker-credential-locked"), "#!/bin/sh\nwhile [ -e \"$0\" ]; do sleep 0.1; done\n")
	if _, err := engine.AskHelper("locked", "registry.example", time.Millisecond); err == nil || !strings.Contains(err.Error(), "did not answer") {
		t.Errorf("got %v", err)
	}
}
