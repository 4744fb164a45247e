// Package engine is drover's client of the Docker engine. It hides the differences between
// engine versions. Every failure is either a definite refusal, or ErrUnknown: the call may have happened.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
)

const (
	// callTimeout bounds one call. An engine under load can take many seconds over a start or a removal.
	callTimeout = time.Minute
	oldestAPI   = "1.41"
)

// PingTimeout is how long Ping waits for an engine that accepts connections and does not answer.
const PingTimeout = 10 * time.Second

// Docker is a connection to one engine. It is safe for concurrent use.
type Docker struct {
	log       zerolog.Logger
	lag       lagging
	pullStall time.Duration
	importing chan struct{} // held while the workers' image is made
	breaks    atomic.Int64  // how many event streams the engine has ended

	mu       sync.Mutex
	endpoint endpoint
	pinned   bool     // an engine has answered there
	session  *session // nil before the first answer, and after an outage
}

// session is what drover knows of the engine until it next goes down. The engine may come back as another version.
type session struct {
	at        endpoint
	client    *client.Client
	offered   string // the newest API version that the engine speaks
	info      Info
	platform  ocispec.Platform       // the engine's own
	mounts    []container.MountPoint // of the container Info.Self
	logDriver string                 // guarded by Docker.mu; empty until first needed
}

// New finds the engine as the docker command does. It does not connect.
func New(log zerolog.Logger) *Docker {
	return &Docker{log: log, pullStall: PullStall, importing: make(chan struct{}, 1), endpoint: findEndpoint()}
}

// Close drops the idle connections.
func (d *Docker) Close() error {
	d.forget()
	return nil
}

// Endpoint is the address at which the engine is, or was last looked for.
func (d *Docker) Endpoint() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.endpoint.host
}

// Ping asks on a fresh connection, because an engine that is shutting down still serves its old ones.
func (d *Docker) Ping(ctx context.Context) (Info, error) {
	s, err := d.dial(ctx)
	if err != nil {
		return Info{}, err
	}
	return s.info, nil
}

// conn returns a client whose API version is settled.
func (d *Docker) conn(ctx context.Context) (*client.Client, error) {
	s, err := d.current(ctx)
	if err != nil {
		return nil, err
	}
	return s.client, nil
}

func (d *Docker) current(ctx context.Context) (*session, error) {
	d.mu.Lock()
	s := d.session
	d.mu.Unlock()
	if s != nil {
		return s, nil
	}
	return d.dial(ctx)
}

// dial pings the engine, and opens a session unless the present one still fits.
func (d *Docker) dial(ctx context.Context) (*session, error) {
	d.mu.Lock()
	// Once an engine has answered, drover stays with it. If it followed `docker context use`, it would
	// find every agent missing and start each a second time elsewhere.
	if !d.pinned {
		d.endpoint = findEndpoint()
	}
	at, known := d.endpoint, d.session
	d.mu.Unlock()

	s, err := handshake(ctx, at, known)
	if err != nil {
		if ctx.Err() != nil {
			return nil, Interrupted(ctx)
		}
		d.forget()
		explained := &failure{ErrUnknown, at.explain(err)}
		if errors.Is(err, ErrPodman) {
			return nil, podmanError{explained}
		}
		return nil, explained
	}
	if s != known {
		d.mu.Lock()
		d.endpoint, d.pinned, d.session = at, true, s
		d.mu.Unlock()
		d.log.Debug().Str("endpoint", at.host).Str("api_version", s.info.APIVersion).Msg("agreed on an API version")
	}
	return s, nil
}

type podmanError struct{ *failure }

func (podmanError) Is(target error) bool { return target == ErrPodman }

func handshake(ctx context.Context, at endpoint, known *session) (*session, error) {
	cli, err := at.client()
	if err != nil {
		return nil, err
	}
	defer cli.Close() //nolint:errcheck // It only drops idle connections; the client stays usable.
	pingCtx, cancel := context.WithTimeout(ctx, PingTimeout)
	defer cancel()
	pong, err := cli.Ping(pingCtx)
	switch {
	case err != nil && pingCtx.Err() != nil:
		return nil, errSilent
	case err != nil:
		return nil, err
	case known != nil && known.offered == pong.APIVersion:
		return known, nil
	}
	cli.NegotiateAPIVersionPing(pong)

	ctx, cancel = context.WithTimeout(ctx, callTimeout)
	defer cancel()
	version, err := cli.ServerVersion(ctx)
	switch {
	// Podman passes for Docker, but a stop does not end its restart loop, so a container could run on data that is being restored.
	case slices.ContainsFunc(version.Components, func(c types.ComponentVersion) bool { return strings.Contains(c.Name, "Podman") }):
		return nil, ErrPodman
	case versions.LessThan(pong.APIVersion, oldestAPI):
		return nil, fmt.Errorf("it offers API version %q, and drover needs %s (Docker 20.10) or later", pong.APIVersion, oldestAPI)
	case err != nil:
		return nil, err
	}
	self, err := findSelf(ctx, cli)
	if err != nil {
		return nil, err
	}
	info := Info{Version: version.Version, APIVersion: cli.ClientVersion(), Platform: version.Os + "/" + version.Arch, Self: self.ID}
	platform := ocispec.Platform{OS: version.Os, Architecture: version.Arch}
	return &session{at: at, client: cli, offered: pong.APIVersion, info: info, platform: platform, mounts: self.Mounts}, nil
}

// forget ends the session, so that the next call negotiates again. Calls under way are not disturbed.
func (d *Docker) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.session != nil {
		_ = d.session.client.Close() // it never fails
		d.session = nil
	}
}

// logDriver is the engine's default log driver.
func (d *Docker) logDriver(ctx context.Context) (string, error) {
	s, err := d.current(ctx)
	if err != nil {
		return "", err
	}
	d.mu.Lock()
	driver := s.logDriver
	d.mu.Unlock()
	if driver != "" {
		return driver, nil
	}
	info, err := ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (system.Info, error) { return cli.Info(ctx) })
	if err != nil {
		return "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	s.logDriver = info.LoggingDriver
	return s.logDriver, nil
}

// ask runs fn within the limit, and classifies its error.
func ask[T any](ctx context.Context, d *Docker, limit time.Duration, fn func(context.Context, *client.Client) (T, error)) (T, error) {
	cli, err := d.conn(ctx)
	if err != nil {
		return *new(T), err
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	value, err := fn(limited, cli)
	// The transport reports a cancellation's cause, which can be anything.
	if err != nil && limited.Err() != nil && (api.CodeOf(err) == api.Internal || errors.Is(err, context.Cause(limited))) {
		err = limited.Err()
	}
	return value, classifyFor(ctx, err)
}

// tell is ask for a call with no result.
func tell(ctx context.Context, d *Docker, limit time.Duration, fn func(context.Context, *client.Client) error) error {
	_, err := ask(ctx, d, limit, func(ctx context.Context, cli *client.Client) (struct{}, error) {
		return struct{}{}, fn(ctx, cli)
	})
	return err
}

// poll calls done, at growing intervals, until it says so or fails.
func poll(ctx context.Context, done func() (bool, error)) error {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
