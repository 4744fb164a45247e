package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/drover/drover/internal/api"
)

const (
	callTimeout = 30 * time.Second
	listTimeout = 2 * time.Minute
	maxReply    = 8 << 20 // bytes
	pageSize    = 1000    // the most that every registry accepts
	maxPages    = 1000
	maxTags     = 100_000
)

// Lookup returns the login that a pull of image would use: the one in given, or else this user's own.
// Its warnings are about logins that could not be read.
type Lookup func(image string, given api.Credentials) (login api.Login, warnings []string)

// Client asks registries. It is safe for concurrent use, never retries, and keeps no login, connection or goroutine.
type Client struct {
	lookup    Lookup
	transport http.RoundTripper

	mu        sync.Mutex
	manifests map[string]manifest // by repository and digest
}

// New returns a client that gets its logins from lookup.
func New(lookup Lookup) *Client {
	network := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return &Client{lookup: lookup, transport: transport.NewUserAgent(guard{network}, "drover"), manifests: map[string]manifest{}}
}

// Repository is one image's repository, signed in to. It holds the login, so keep it only for one request or check.
type Repository struct {
	client   *Client
	name     name.Repository
	shown    string // its name in messages
	host     string // as `docker login` takes it
	login    api.Login
	warnings []string
	http     *http.Client
}

// Open signs in to the repository of image, whose tag or digest is ignored.
// Its errors, and those of the repository, are an *Error unless ctx has ended.
func (c *Client) Open(ctx context.Context, image string, given api.Credentials) (*Repository, error) {
	badName := func(err error) error {
		return &Error{Cause: NotFound, message: fmt.Sprintf("%q is not the name of an image: %v", image, err)}
	}
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return nil, badName(err)
	}
	r := &Repository{client: c, shown: reference.FamiliarName(named), host: reference.Domain(named)}
	var options []name.Option
	if isLoopback((&url.URL{Host: r.host}).Hostname()) {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(r.host, options...)
	if err != nil {
		return nil, badName(err)
	}
	r.name = registry.Repo(reference.Path(named))

	r.login, r.warnings = c.lookup(image, given)
	auth := authn.Anonymous
	if r.login != (api.Login{}) {
		auth = authn.FromConfig(authn.AuthConfig{Username: r.login.Username, Password: r.login.Password, IdentityToken: r.login.IdentityToken})
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	signedIn, err := transport.NewWithContext(bounded, registry, auth, c.transport, []string{r.name.Scope(transport.PullScope)})
	if err != nil {
		return nil, r.explain(ctx, r.shown, err)
	}
	r.http = &http.Client{Transport: signedIn}
	return r, nil
}

// Tags lists all the repository's tags. A list that is too long is an error, since a part may lack the newest.
func (r *Repository) Tags(ctx context.Context) ([]string, error) {
	bounded, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	tags, err := r.listTags(bounded)
	return tags, r.explain(ctx, r.shown, err)
}

var (
	nextLink = regexp.MustCompile(`<([^>]+)>[^<]*\brel="?next\b`)
	validTag = regexp.MustCompile(`^\w[\w.-]*$`)
)

func isTag(text string) bool { return len(text) <= 128 && validTag.MatchString(text) }

func (r *Repository) listTags(ctx context.Context) (tags []string, err error) {
	address := r.address(fmt.Sprintf("tags/list?n=%d", pageSize))
	for range maxPages {
		reply, body, err := r.send(ctx, http.MethodGet, address, "application/json")
		if err != nil {
			return nil, err
		}
		var page struct{ Tags []string }
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, fmt.Errorf("its list of tags cannot be read: %w", err)
		}
		for _, tag := range page.Tags {
			if isTag(tag) {
				tags = append(tags, tag)
			}
		}
		if len(tags) > maxTags {
			return nil, fmt.Errorf("it has more than %d tags", maxTags)
		}
		link := nextLink.FindStringSubmatch(strings.Join(reply.Header.Values("Link"), ","))
		if link == nil {
			return tags, nil
		}
		next, err := reply.Request.URL.Parse(link[1])
		if err != nil || next.Host != reply.Request.URL.Host {
			return nil, errors.New("its link to the next page of tags leads elsewhere")
		}
		address = next.String()
	}
	return nil, fmt.Errorf("its list of tags has more than %d pages", maxPages)
}

// address says https; the signed-in transport changes that for a registry that answered over plain HTTP.
func (r *Repository) address(path string) string {
	return "https://" + r.name.RegistryStr() + "/v2/" + r.name.RepositoryStr() + "/" + path
}

// send makes one request, and reads its reply to the end.
func (r *Repository) send(ctx context.Context, method, address, accept string) (*http.Response, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", accept)
	reply, err := r.http.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer reply.Body.Close() //nolint:errcheck // only read
	if err := transport.CheckError(reply, http.StatusOK); err != nil {
		return nil, nil, err
	}
	body, err := io.ReadAll(reply.Body)
	return reply, body, err
}

// guard carries every request, the library's own too. The library would send a login in the clear to any
// private address, read replies of any size, and lose the Retry-After header.
type guard struct{ next http.RoundTripper }

var errPlainHTTP = errors.New("plain HTTP is allowed only on loopback")

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !isLoopback(request.URL.Hostname()) {
		return nil, errPlainHTTP
	}
	reply, err := g.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode >= http.StatusInternalServerError {
		_ = reply.Body.Close() // the status says it all
		return nil, &busy{reply.StatusCode, retryAfter(reply.Header.Get("Retry-After"), time.Now())}
	}
	reply.Body = http.MaxBytesReader(nil, reply.Body, maxReply)
	return reply, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
