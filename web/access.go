package web

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
)

var (
	errNoToken  = api.Errorf(api.Unauthenticated, "this needs a token: send `Authorization: Bearer TOKEN`, or set DROVER_TOKEN; `serve` wrote the first to admin.token in its data directory")
	errBadToken = api.Errorf(api.Unauthenticated, "the token is unknown or was revoked: ask an admin for a new one; `drover token reset` replaces a lost admin token")
	errSignIn   = api.Errorf(api.Unauthenticated, "the sign-in has ended: `drover open` prints a new link")
)

// authenticate finds the caller, with the lower role that the request may ask for.
func (r *request) authenticate() (auth.Grant, error) {
	grant, err := r.identify()
	if roles := r.Request().Header.Values(api.RoleHeader); err == nil && len(roles) > 0 {
		grant.Caller, err = auth.Lower(grant.Caller, api.Role(roles[0]))
	}
	return grant, err
}

// identify takes the Authorization header or, without one, the page's sign-in.
func (r *request) identify() (auth.Grant, error) {
	cfg := &r.server.cfg
	token, given := r.bearer()
	if !given { // a proxy in front may use the header for its own sign-in
		return r.identifyBrowser()
	}
	if token == "" { // as from a shell variable that is not set
		return auth.Grant{}, errNoToken
	}
	if grant, ok := cfg.Auth.Bearer(token); ok {
		return grant, nil
	}
	if caller, ok := cfg.Supervisor.Agents.Authenticate(token); ok {
		return auth.Grant{Caller: caller, Alive: r.whileValid(token)}, nil
	}
	return auth.Grant{}, errBadToken
}

func (r *request) bearer() (token string, given bool) {
	scheme, token, _ := strings.Cut(r.Request().Header.Get(echo.HeaderAuthorization), " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

// whileValid returns a context that ends if an agent's token does, before the request has ended.
func (r *request) whileValid(token string) context.Context {
	agents, ended := r.server.cfg.Supervisor.Agents, r.Request().Context().Done()
	alive, end := context.WithCancel(context.Background())
	changed := agents.Changed()
	go func() {
		for {
			select {
			case <-ended:
				return
			case <-changed:
			}
			changed = agents.Changed()
			if _, valid := agents.Authenticate(token); !valid {
				end()
				return
			}
		}
	}()
	return alive
}

func (r *request) identifyBrowser() (auth.Grant, error) {
	offered := r.signIns()
	if len(offered) == 0 {
		return auth.Grant{}, errNoToken
	}
	if err := r.checkBrowser(); err != nil {
		return auth.Grant{}, err
	}
	for _, secrets := range offered {
		if grant, ok := r.server.cfg.Auth.Browser(secrets); ok {
			return grant, nil
		}
	}
	return auth.Grant{}, errSignIn
}

// signIns pairs the page's secret with each cookie of drover's name. There may be several, because a page on
// another port can add its own.
func (r *request) signIns() (all []auth.SignIn) {
	for _, cookie := range r.Request().CookiesNamed(r.server.cookieName()) {
		all = append(all, auth.SignIn{Cookie: cookie.Value, Page: r.Request().Header.Get(api.SecretHeader)})
	}
	return all
}

func (r *request) authorise() error {
	who, c := r.route.who, r.caller
	switch {
	case c.Role == api.Self:
		if who.agents || who.self && r.namesCaller() {
			return nil
		}
		return api.Errorf(api.Forbidden, "this is the token of the agent %s, which may not do that: use a user's token", c.Agent)
	case who.least == "":
		return api.Errorf(api.Forbidden, "only the agent itself may do this, with the token in its DROVER_TOKEN")
	case !c.Role.Includes(who.least):
		return api.Errorf(api.Forbidden, "this needs the role %s, and %s has %s: use another token", who.least, c.Name, c.Role)
	}
	return nil
}

// namesCaller reports whether the path names the calling agent, by its own name or its service's.
func (r *request) namesCaller() bool {
	name := r.param("name")
	if name == r.caller.Agent {
		return true
	}
	agent, err := r.server.cfg.Supervisor.Agents.Get(name)
	return err == nil && agent.Name == r.caller.Agent
}

// checkBrowser refuses a request that no browser sent, or that another site made one send.
func (r *request) checkBrowser() error {
	req := r.Request()
	if _, socket := req.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); socket {
		return api.Errorf(api.Forbidden, "the agents' socket takes tokens, and no sign-in: browsers and proxies must use the address in --listen")
	}
	if !r.server.knownHost(req) {
		return api.Errorf(api.Forbidden, "the page is not served under the host name %q: start drover with --public-url set to the address in the browser", req.Host)
	}
	// Check it as if it were a POST: the library lets every GET pass, but a GET can start a backup.
	if r.server.origins.Check(&http.Request{Method: http.MethodPost, Host: req.Host, URL: req.URL, Header: req.Header}) != nil {
		return api.Errorf(api.Forbidden, "the request came from another origin: behind a proxy, start drover with --public-url set to the address in the browser")
	}
	return nil
}

// knownHost accepts only names that a stranger's DNS cannot point here: an address, localhost, the
// public URL's host, and the name for which the browser checked this server's certificate.
func (s *Server) knownHost(req *http.Request) bool {
	host := strings.ToLower((&url.URL{Host: req.Host}).Hostname())
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return true
	}
	return s.public != nil && host == s.public.Hostname() || req.TLS != nil && host != "" && strings.EqualFold(host, req.TLS.ServerName)
}

func (s *Server) setPublicURL(address string) error {
	if address == "" {
		return nil
	}
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return api.Invalidf("--public-url", "write the address that browsers use, such as https://drover.example.com, with no login or query")
	}
	// Spell the origin as a browser does.
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	s.public = u
	return s.origins.AddTrustedOrigin(u.Scheme + "://" + u.Host)
}
