package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cpuguy83/dockercfg"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"
)

// endpoint is where the engine is expected.
type endpoint struct {
	host   string
	origin string // what chose it, for messages
	tls    *tlsconfig.Options
	err    error // why it cannot be used
}

// findEndpoint follows the docker command: DOCKER_HOST, DOCKER_CONTEXT, the current context, the default socket.
func findEndpoint() endpoint {
	if host := os.Getenv(client.EnvOverrideHost); host != "" {
		at := endpoint{host: host, origin: "from DOCKER_HOST"}
		if !strings.Contains(host, "://") {
			at.host = "tcp://" + host
		}
		verify := os.Getenv(client.EnvTLSVerify) != ""
		if strings.HasPrefix(at.host, "tcp://") && (verify || os.Getenv("DOCKER_TLS") != "") {
			at.tls = tlsFiles(cmp.Or(os.Getenv(client.EnvOverrideCertPath), dockerDir()), !verify)
		}
		return at
	}
	config, _ := dockerConfig() // the docker command, too, carries on without a file that it cannot read
	if name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default"); name != "default" {
		return contextEndpoint(name)
	}
	return socketEndpoint(usualSockets())
}

// usualSockets are the system's, rootless Docker's, and Docker Desktop's on macOS and Linux.
func usualSockets() []string {
	paths := []string{"/var/run/docker.sock"}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		paths = append(paths, filepath.Join(dir, "docker.sock"))
	}
	if home, err := os.UserHomeDir(); err == nil {
		paths = append(paths, filepath.Join(home, ".docker/run/docker.sock"), filepath.Join(home, ".docker/desktop/docker.sock"))
	}
	return paths
}

func socketEndpoint(paths []string) endpoint {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return endpoint{host: "unix://" + path, origin: "the default"}
		}
	}
	return endpoint{host: "unix://" + paths[0], origin: "the default", err: fmt.Errorf("there is no socket at %s", strings.Join(paths, " or "))}
}

func contextEndpoint(name string) endpoint {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct {
			Docker struct {
				Host          string
				SkipTLSVerify bool
			}
		}
	}
	raw, err := os.ReadFile(filepath.Join(dockerDir(), "contexts", "meta", id, "meta.json"))
	if err == nil {
		err = json.Unmarshal(raw, &meta)
	}
	if err != nil {
		return endpoint{host: "context " + name, origin: "see `docker context ls`", err: err}
	}
	found := meta.Endpoints.Docker
	at := endpoint{host: found.Host, origin: fmt.Sprintf("from the Docker context %q", name)}
	files := tlsFiles(filepath.Join(dockerDir(), "contexts", "tls", id, "docker"), found.SkipTLSVerify)
	if strings.HasPrefix(at.host, "tcp://") && (found.SkipTLSVerify || files.CAFile != "" || files.CertFile != "") {
		at.tls = files
	}
	return at
}

func tlsFiles(dir string, skipVerify bool) *tlsconfig.Options {
	present := func(name string) string {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return ""
		}
		return path
	}
	return &tlsconfig.Options{
		CAFile: present("ca.pem"), CertFile: present("cert.pem"), KeyFile: present("key.pem"),
		InsecureSkipVerify: skipVerify, ExclusiveRootPools: true,
	}
}

// client returns a client with a connection pool of its own.
func (e endpoint) client(more ...client.Opt) (*client.Client, error) {
	if e.err != nil {
		return nil, e.err
	}
	if strings.HasPrefix(e.host, "ssh://") {
		return nil, errors.New("drover does not connect over SSH, and should run on the engine's own host")
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: 90 * time.Second}
	if e.tls != nil {
		var err error
		if transport.TLSClientConfig, err = tlsconfig.Client(*e.tls); err != nil {
			return nil, err
		}
	}
	return client.NewClientWithOpts(append([]client.Opt{
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithHost(e.host),
		client.WithVersionFromEnv(),
	}, more...)...)
}

var errSilent = fmt.Errorf("it did not answer within %s", PingTimeout)

// explain says where drover looked, what it met, and how to mend it.
func (e endpoint) explain(err error) string {
	cause, advice := engineText(err), "Start Docker, or set DOCKER_HOST to its address"
	switch {
	case errors.Is(err, errSilent):
		advice = "It may be frozen, overloaded or still starting"
	case errors.Is(err, ErrPodman):
		advice = "Install Docker Engine, and set DOCKER_HOST to its address"
	case errors.Is(err, fs.ErrPermission):
		cause, advice = "permission denied", "Add this user to the group that owns the socket (usually `docker`), and log in again"
	case strings.HasPrefix(cause, "Cannot connect to the Docker daemon"):
		cause = "nothing answers there"
	}
	return fmt.Sprintf("cannot use the Docker engine at %s (%s): %s. %s", e.host, e.origin, cause, advice)
}

// dockerDir is the folder of the user's Docker configuration.
func dockerDir() string {
	path, _ := dockercfg.ConfigPath() // with no home there is nothing to find
	return filepath.Dir(path)
}

// dockerConfig reads the user's config.json. One that is absent or empty is no error.
func dockerConfig() (dockercfg.Config, error) {
	var config dockercfg.Config
	path, err := dockercfg.ConfigPath()
	if err != nil {
		return config, nil
	}
	if err := dockercfg.FromFile(path, &config); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, io.EOF) {
		return config, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}
