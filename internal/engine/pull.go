package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// PullStall is how long a pull may go without progress. A whole pull has no limit: images are gigabytes.
const PullStall = 2 * time.Minute

// LoginFor returns the login that a pull of image uses: the one that given holds for its registry, or else this
// user's own. The warnings are about logins that could not be read.
func LoginFor(image string, given api.Credentials) (login api.Login, warnings []string) {
	host := registryOf(image)
	if login, found := forRegistry(given, host); found {
		return login, nil
	}
	own, warnings := Credentials([]string{image})
	return own[host], warnings
}

// Pull fetches the spec's image, by tag or by digest, with the login that auth holds for its registry or else this user's own.
// progress, which may be nil, gets "2 of 5 layers" whenever a layer is found or finished.
func (d *Docker) Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error {
	cli, err := d.conn(ctx)
	if err != nil {
		return err
	}
	host := registryOf(s.Image)
	login, warnings := LoginFor(s.Image, auth)
	header, err := registry.EncodeAuthConfig(registry.AuthConfig{
		Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, ServerAddress: loginKey(host),
	})
	if err != nil {
		return err
	}

	err = pull(ctx, cli, s.Image, image.PullOptions{RegistryAuth: header, Platform: s.Platform}, d.pullStall, progress)
	if ctx.Err() != nil {
		return Interrupted(ctx)
	}
	if err == nil { // a stream that was cut short can look like one that ended
		_, err = d.Image(ctx, s.Image)
	}
	if err == nil {
		return nil
	}
	// An engine passes on its registry's 503, and a proxy gives the same for an engine that is gone.
	if cerrdefs.IsUnavailable(err) {
		if _, gone := d.Ping(ctx); gone != nil {
			return gone
		}
	} else if errors.Is(classify(err), ErrUnknown) {
		return classifyFor(ctx, err)
	}
	return pullFailure(s.Image, err, warnings)
}

// The engine passes on a registry's answer only as text.
var (
	rateLimited  = regexp.MustCompile(`(?i)toomanyrequests|too many requests|rate limit|(?:HTTP|status|code):? 429\b`)
	outOfService = regexp.MustCompile(`(?i)service unavailable|bad gateway|gateway time-?out|500 internal server error|(?:HTTP|status|code):? 50[234]\b`)
	noManifest   = regexp.MustCompile(`(?i)manifest unknown|manifest for \S+ not found|failed to resolve reference .*: not found`)
	unreachable  = regexp.MustCompile(`dial tcp|TLS handshake timeout|Client\.Timeout|connection reset|x509: `)
)

// pullFailure gives the advice that fits the cause. warnings are about logins that could not be read.
func pullFailure(ref string, err error, warnings []string) error {
	host, text := registryOf(ref), engineText(err)
	explain := func(kind *api.Error, advice string) error {
		return &failure{kind, fmt.Sprintf("cannot pull %s: %s. %s", ref, text, advice)}
	}
	failed := (&api.Error{Code: api.PullFailed}).Because
	switch {
	case errors.Is(err, ErrPullStalled):
		return explain(ErrPullStalled, "Check this host's connection to "+host+", and try again")
	case rateLimited.MatchString(text), cerrdefs.IsResourceExhausted(err):
		return explain(ErrRegistryBusy, "The registry "+host+" is limiting requests; try again later")
	case outOfService.MatchString(text), cerrdefs.IsUnavailable(err):
		return explain(ErrRegistryBusy, "The registry "+host+" is out of service; try again later")
	case unreachable.MatchString(text):
		return explain(failed("the registry cannot be reached"), "Check the name, and this host's connection to "+host)
	case noManifest.MatchString(text) && strings.Contains(ref, "@"):
		return explain(failed("the registry does not have that digest"), "The registry "+host+" does not have that digest; some drop one once its tag has moved")
	case noManifest.MatchString(text):
		return explain(failed("the registry does not have that tag"), "The registry "+host+" does not have that tag; check the name")
	case strings.Contains(text, "no space left on device"):
		return explain(failed("Docker's disk is full"), "Make room on the engine's disk")
	case strings.Contains(text, "no matching manifest"), strings.Contains(text, "specified platform"):
		return explain(failed("it is not published for this platform"), "Set `platform` to one that the image is published for")
	}
	text = strings.Join(append([]string{text}, warnings...), "; ")
	return explain(failed("its name may be wrong, or it may need a login"), "Check the name and, for a private image, run `docker login "+host+"`")
}

// pull reads the stream to its end, because a failure part-way comes inside an HTTP 200.
func pull(ctx context.Context, cli *client.Client, ref string, options image.PullOptions, stall time.Duration, progress func(string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(stall, cancel)
	defer watchdog.Stop()
	stalled := func(err error) error {
		if ctx.Err() != nil {
			return &failure{ErrPullStalled, fmt.Sprintf("no progress for %s", stall)}
		}
		return err
	}
	stream, err := cli.ImagePull(ctx, ref, options)
	if err != nil {
		return stalled(err)
	}
	defer stream.Close() //nolint:errcheck // only read

	layers, done := map[string]bool{}, map[string]bool{}
	reached := positions{}
	for decoder := json.NewDecoder(stream); ; {
		var m jsonmessage.JSONMessage
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return stalled(err)
		}
		if m.Error != nil {
			return m.Error
		}
		if reached.advance(m) {
			watchdog.Reset(stall)
		}
		switch m.Status {
		case "Pull complete", "Already exists":
			layers[m.ID], done[m.ID] = true, true
		case "Pulling fs layer":
			layers[m.ID] = true
		default:
			continue
		}
		if progress != nil {
			progress(fmt.Sprintf("%d of %d layers", len(done), len(layers)))
		}
	}
}

// positions holds how far each stage of each layer has come.
type positions map[[2]string]int64

// advance reports whether a message is news. The containerd store repeats a stalled layer's position, and
// the older store counts down to its next try.
func (p positions) advance(m jsonmessage.JSONMessage) bool {
	var now int64
	if m.Progress != nil {
		now = m.Progress.Current
	}
	stage := [2]string{m.ID, m.Status}
	before, seen := p[stage]
	p[stage] = now
	return (!seen || now != before) && !strings.HasPrefix(m.Status, "Retrying")
}
