package web

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
)

// session answers 204 rather than 401 to a browser that is not signed in, because the page asks on every load.
func (s *Server) session(r *request) (api.Caller, bool, error) {
	grant, err := r.authenticate()
	if errors.Is(err, errNoToken) || errors.Is(err, errSignIn) {
		return api.Caller{}, false, nil
	}
	return grant.Caller, true, err
}

func (s *Server) signIn(r *request, req api.SignInRequest) (api.SignedIn, error) {
	if err := r.checkBrowser(); err != nil {
		return api.SignedIn{}, err
	}
	secrets, caller, err := s.cfg.Auth.SignIn(req)
	if err == nil {
		s.setCookie(r, secrets.Cookie, int(auth.SignInLife.Seconds()))
	}
	return api.SignedIn{Caller: caller, Secret: secrets.Page}, err
}

func (s *Server) signOut(r *request, _ none) error {
	if err := r.checkBrowser(); err != nil {
		return err
	}
	s.setCookie(r, "", -1)
	for _, secrets := range r.signIns() {
		if err := s.cfg.Auth.SignOut(secrets); err != nil {
			return err
		}
	}
	return nil
}

// link puts the code in the fragment, which a browser sends to no server, proxy or log.
func (s *Server) link(r *request, req api.LinkRequest) (api.Link, error) {
	if _, bearer := r.bearer(); !bearer { // or a sign-in could outlive its 30 days and its sign-out
		return api.Link{}, api.Errorf(api.Forbidden, "a link needs a token, and this is a sign-in: `drover open` prints one")
	}
	base := s.public
	if base == nil {
		base = &url.URL{Scheme: "http", Host: r.Request().Host}
		if r.Request().TLS != nil {
			base.Scheme = "https"
		}
	}
	code, expires, err := s.cfg.Auth.Link(r.caller, req.Role)
	return api.Link{URL: base.String() + "/#signin=" + code, ExpiresAt: expires}, err
}

// cookieName holds the instance, because two servers on one host share their cookies whatever their ports.
func (s *Server) cookieName() string { return "drover_" + s.cfg.Store.Instance() }

// setCookie names no path, so the browser keeps the cookie to the API's prefix wherever a proxy has put that.
func (s *Server) setCookie(r *request, secret string, seconds int) {
	req := r.Request()
	secure := req.TLS != nil || strings.HasPrefix(req.Header.Get("Origin"), "https://") ||
		s.public != nil && s.public.Scheme == "https" && strings.EqualFold(req.Host, s.public.Host)
	r.SetCookie(&http.Cookie{
		Name: s.cookieName(), Value: secret, MaxAge: seconds,
		HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode,
	})
}
