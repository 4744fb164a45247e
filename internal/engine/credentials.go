package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/cpuguy83/dockercfg"

	"github.com/drover/drover/internal/api"
)

// helperTimeout bounds a credential helper, which may wait for a keychain that nobody is there to unlock.
const helperTimeout = 20 * time.Second

// Credentials returns what `docker login` has stored for the registries of these images. A login
// that cannot be read is a warning, since the image may well be public.
func Credentials(images []string) (logins api.Credentials, warnings []string) {
	config, err := dockerConfig()
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("cannot read the Docker configuration: %v", err))
	}
	var override dockercfg.Config
	if raw := os.Getenv("DOCKER_AUTH_CONFIG"); raw != "" && json.Unmarshal([]byte(raw), &override) != nil {
		warnings = append(warnings, "DOCKER_AUTH_CONFIG is not valid JSON, and is ignored")
	}
	logins = api.Credentials{}
	asked := map[string]bool{"": true}
	for _, image := range images {
		host := registryOf(image)
		if asked[host] {
			continue
		}
		asked[host] = true
		source := config
		if _, found := forRegistry(override.AuthConfigs, host); found {
			source = override
		}
		if login, err := storedLogin(source, host); err != nil {
			warnings = append(warnings, fmt.Sprintf("cannot read the login for %s: %v", host, err))
		} else if login != (api.Login{}) {
			logins[host] = login
		}
	}
	return logins, warnings
}

// storedLogin asks the registry's helper, else the general one, else the file itself.
func storedLogin(config dockercfg.Config, host string) (api.Login, error) {
	helper, _ := forRegistry(config.CredentialHelpers, host)
	entry, _ := forRegistry(config.AuthConfigs, host)
	login := api.Login{Username: entry.Username, Password: entry.Password, IdentityToken: entry.IdentityToken}
	var err error
	if entry.Auth != "" {
		login.Username, login.Password, err = dockercfg.DecodeBase64Auth(entry)
	}
	if helper = cmp.Or(helper, config.CredentialsStore); helper != "" {
		if kept, err := askHelper(helper, loginKey(host), helperTimeout); kept != (api.Login{}) || login == (api.Login{}) {
			return kept, err
		}
	}
	return login, err
}

func askHelper(helper, key string, patience time.Duration) (api.Login, error) {
	program := "docker-credential-" + helper
	if _, err := exec.LookPath(program); err != nil { // dockercfg would pass over it in silence
		return api.Login{}, fmt.Errorf("%s is not on the PATH", program)
	}
	var user, secret string
	answered := make(chan error, 1)
	go func() {
		var err error
		user, secret, err = dockercfg.GetCredentialsFromHelper(helper, key)
		answered <- err
	}()
	select {
	case <-time.After(patience):
		return api.Login{}, fmt.Errorf("%s did not answer within %s", program, patience)
	case err := <-answered:
		if err != nil { // its text quotes the helper's output, which may hold the secret
			return api.Login{}, fmt.Errorf("%s failed; try `echo %s | %s get`", program, key, program)
		}
	}
	if user == "" {
		return api.Login{IdentityToken: secret}, nil
	}
	return api.Login{Username: user, Password: secret}, nil
}

// forRegistry finds a registry's entry under any spelling, the one that `docker login` writes first.
func forRegistry[T any](entries map[string]T, host string) (entry T, found bool) {
	if entry, found = entries[loginKey(host)]; found {
		return entry, true
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if registryHost(key) == host {
			return entries[key], true
		}
	}
	return entry, false
}

// registryOf is the registry that an image comes from, or "" if ref is no name.
func registryOf(ref string) string { return registryHost(repositoryOf(ref)) }

// registryHost drops an address's scheme and path, and gives Docker Hub one name.
func registryHost(address string) string {
	address = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(address), "https://"), "http://")
	host, _, _ := strings.Cut(address, "/")
	if host = strings.TrimSuffix(host, ":443"); loginKey(host) != host {
		return "docker.io"
	}
	return host
}

// loginKey is the name under which `docker login` stores a registry.
func loginKey(host string) string { return dockercfg.ResolveRegistryHost(host) }
