package web

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

// allowed is written apart from the route table, so that a slip in either shows.
// A is admin, O operator, V viewer, S the agent that the path names, X another agent and N nobody.
var allowed = map[string][]string{
	"AOVSXN": {"GET /healthz", "GET /session", "POST /session", "DELETE /session"},
	"AOVSX":  {"GET /operations", "GET /operations/{id}", "GET /operations/{id}/reply"},
	"AOVS":   {"GET /agents/{name}", "GET /agents/{name}/checkpoints", "GET /agents/{name}/revisions", "GET /agents/{name}/usage"},
	"AOV": {
		"GET /agents", "GET /agents/{name}/stats", "GET /stats", "GET /locks", "GET /audit", "GET /audit/export", "GET /audit/verify",
		"GET /events", "GET /status", "GET /openapi.json", "GET /metrics", "POST /session/links", "GET /releases", "GET /report",
		"GET /doctor", "GET /agents/{name}/doctor",
	},
	"AOSX": {
		"POST /agents/{name}/messages", "POST /operations/{id}/cancel", "POST /operations/{id}/confirm",
		"POST /locks/acquire", "POST /locks/refresh", "POST /locks/release",
	},
	"SX":  {"GET /gateway/link"}, // and the supervisor refuses all agents but a gateway
	"AOS": {"GET /agents/{name}/models", "POST /agents/{name}/rollovers", "DELETE /agents/{name}/alert", "POST /agents/{name}/checkpoints"},
	"AO": {
		"POST /agents/{name}/start", "POST /agents/{name}/stop", "POST /agents/{name}/restart", "POST /agents/{name}/rollback", "POST /agents/{name}/rotate",
		"GET /agents/{name}/logs", "POST /several/start", "POST /several/stop", "POST /several/restart", "POST /several/rollback",
		"POST /fleet/restart", "POST /fleet/halt", "POST /fleet/resume", "POST /operations/{id}/approve",
		"POST /agents/{name}/checkpoints/{id}/restore", "GET /agents/{name}/checkpoints/{id}/diff", "GET /agents/{name}/checkpoints/{id}/verify",
		"GET /agents/{name}/logs/previous",
	},
	"A": {
		"PUT /agents/{name}", "DELETE /agents/{name}", "POST /apply", "GET /tokens", "POST /tokens", "DELETE /tokens/{name}",
		"GET /backup", "POST /backup/stored", "POST /notify/test", "GET /agents/{name}/checkpoints/{id}/export", "DELETE /agents/{name}/checkpoints/{id}",
		"POST /agents/{name}/checkpoints/import",
	},
	"S": {"POST /agents/{name}/busy", "POST /agents/{name}/idle", "PUT /agents/{name}/alert", "POST /agents/{name}/bootstrap"},
}

func TestEveryRouteAgainstEveryRole(t *testing.T) {
	s := newSite(t, options{})
	tokens := map[rune]string{'A': s.admin, 'O': s.operator, 'V': s.viewer, 'S': s.addAgent("scout"), 'X': s.addAgent("writer"), 'N': ""}
	for _, pattern := range s.routed() {
		var who string
		for letters, patterns := range allowed {
			if slices.Contains(patterns, strings.Replace(pattern, api.Prefix, "", 1)) {
				who = letters
			}
		}
		if who == "" {
			t.Errorf("%s is new: say who may call it", pattern)
			continue
		}
		target := strings.NewReplacer(" /", " //", "{name}", "scout", "{id}", "op_none").Replace(pattern)
		for letter, token := range tokens {
			// A body that is not JSON is refused only after the role has passed, and so changes nothing.
			want := api.Invalid
			if letter == 'N' && !strings.ContainsRune(who, letter) {
				want = api.Unauthenticated
			} else if !strings.ContainsRune(who, letter) {
				want = api.Forbidden
			}
			if r := s.call(token, target, "{"); r.StatusCode != statuses[want] {
				t.Errorf("%s as %c: got %s, want %s", pattern, letter, r.body, want)
			}
		}
	}
}

func TestAnAgentReachesOnlyWhatIsItsOwn(t *testing.T) {
	s := newSite(t, options{})
	scout, writer := s.addAgent("scout"), s.addAgent("writer")
	s.call(scout, "GET /agents/nobody", "").refused(api.Forbidden)
	s.call(writer, "POST /agents/scout/messages", `{"text": "hi"}`).refused(api.Forbidden)
	s.call(scout, "POST /locks/acquire", `{"key": "agent:start:scout"}`).refused(api.Forbidden)
	s.call(s.operator, "POST /locks/release", `{"key": "k", "force": true}`).refused(api.Forbidden)
	roll := as[api.Operation](s.call(scout, "POST /agents/scout/rollovers", "").want(http.StatusCreated))
	for _, target := range []string{"GET /operations/ID", "POST /operations/ID/cancel", "POST /operations/ID/confirm"} {
		s.call(writer, strings.Replace(target, "ID", roll.ID, 1), "").refused(api.NotFound)
	}
	if theirs := read[api.List[api.Operation]](s, writer, "/operations").Items; len(theirs) != 0 {
		t.Errorf("writer lists %+v", theirs)
	}
	s.finish(s.admin, "DELETE /agents/scout", "")
	s.call(scout, "GET /session", "").refused(api.Unauthenticated)
}

func TestAMaintenanceHoldMustNameAnAgent(t *testing.T) {
	s := newSite(t, options{})
	s.finish(s.admin, "POST /apply", `{"project": {"name": "lab", "services": {"scout": `+cooperating("")+`}}}`)
	for _, key := range []string{"agent:start:scuot", "agent:turn:scuot", "agent:rollover:scuot"} {
		s.call(s.admin, "POST /locks/acquire", `{"key": "`+key+`"}`).refused(api.NotFound)
		s.call(s.operator, "POST /locks/acquire", `{"key": "`+key+`"}`).refused(api.Forbidden)
	}
	s.call(s.admin, "POST /locks/acquire", `{"key": "agent:start:scout"}`).refused(api.Invalid)
	s.call(s.admin, "POST /locks/acquire", `{"key": "agent:start:lab-scout-1"}`).want(http.StatusOK)
}

func TestRefusalsAreAuditedOnceAMinuteAndStrangersAreOnlyLogged(t *testing.T) {
	s := newSite(t, options{})
	s.addAgent("scout")
	s.call(s.admin, "POST /locks/acquire", `{"key": "k"}`).want(http.StatusOK)
	s.call(s.admin, "POST /locks/acquire", `{"key": "ops:fleet_restart", "owner": "maintenance"}`).want(http.StatusOK)
	for _, name := range []string{"a", "b", "c"} {
		s.call(s.viewer, "POST /agents/scout/stop", "").refused(api.Forbidden)
		s.call(s.operator, "POST /agents/"+name+"/start", "").refused(api.NotFound)
		s.call(s.operator, "POST /fleet/restart", "").refused(api.FleetRestartInProgress)
		s.call(s.operator, "POST /locks/acquire", `{"key": "k"}`).refused(api.LeaseHeld)
		s.call(s.viewer, "GET /agents/scout/logs", "").refused(api.Forbidden)
		s.call(s.viewer, "GET /agents/"+name, "").refused(api.NotFound)
		s.call("nonsense", "POST /fleet/halt", "").refused(api.Unauthenticated)
	}
	var got []string
	for _, e := range s.entries("") {
		if e.Outcome == api.Refused {
			got = append(got, strings.Join([]string{e.Actor, e.Action, e.Agent, e.Details.Code}, ","))
		}
	}
	if want := []string{"vic,stop,scout,forbidden", "olga,start,,not_found", "olga,fleet_restart,,fleet_restart_in_progress", "vic,read,scout,forbidden"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !strings.Contains(s.log.String(), "no valid token") {
		t.Errorf("the log: %s", &s.log)
	}
}

func TestAnEmptyIDInAPathIsCalledEmpty(t *testing.T) {
	s := newSite(t, options{})
	reply := httptest.NewRecorder()
	s.server.echo.ServeHTTP(reply, s.newRequest(s.viewer, "GET /operations/", ""))
	if reply.Code != http.StatusNotFound || !strings.Contains(reply.Body.String(), "is empty") {
		t.Errorf("got %d: %s", reply.Code, reply.Body)
	}
}

func TestAnEmptyBearerIsNotCalledRevoked(t *testing.T) {
	problem := newSite(t, options{}).call("", "GET /agents", "", "Authorization", "Bearer ").refused(api.Unauthenticated)
	if problem.Detail != errNoToken.Message {
		t.Errorf("it says %q", problem.Detail)
	}
}

func TestRevocationEndsStreamsWaitsCookiesAndLinks(t *testing.T) {
	s := newSite(t, options{})
	scout := s.addAgent("scout")
	browser := s.signIn(`{"token": "` + s.operator + `"}`)
	link := as[api.Link](s.call(s.operator, "POST /session/links", ""))
	streams := []*http.Response{s.follow(s.operator, "/events"), s.follow("", "/events", browser...), s.follow(s.operator, "/agents/scout/logs?follow")}
	bystander := s.events(s.viewer, "/events")

	s.call(scout, "POST /agents/scout/busy", "").want(http.StatusOK)
	lease := as[api.Lease](s.call(s.admin, "POST /locks/acquire", `{"key": "k", "ttl": "1h"}`))
	waits := []func() reply{s.later(s.operator, "POST /locks/acquire", `{"key": "k", "wait": "1h"}`), s.later(s.operator, "POST /agents/scout/restart?wait=1h", "")}
	s.awaitWaiters("k", 1)
	s.eventually("the restart waits", func() bool {
		return len(read[api.List[api.Operation]](s, s.viewer, "/operations?kind=restart").Items) == 1
	})

	s.call(s.admin, "DELETE /tokens/olga", "").want(http.StatusNoContent)
	for _, wait := range waits {
		wait().refused(api.Unauthenticated)
	}
	for _, stream := range streams {
		if _, err := io.ReadAll(stream.Body); err != nil && err != io.ErrUnexpectedEOF {
			t.Errorf("%s did not end: %v", stream.Request.URL.Path, err)
		}
	}
	s.call(s.operator, "GET /agents", "").refused(api.Unauthenticated)
	s.call("", "GET /agents", "", browser...).refused(api.Unauthenticated)
	s.call("", "POST /session", `{"code": "`+strings.SplitN(link.URL, "=", 2)[1]+`"}`).refused(api.Unauthenticated)
	s.call(s.admin, "POST /locks/release", `{"key": "k", "token": "`+lease.Token+`"}`).want(http.StatusOK)
	s.call(s.admin, "POST /locks/acquire", `{"key": "k"}`).want(http.StatusOK)
	bystander.until(`"outcome":"revoked"`)
}

func TestTheWaitsOfAForgottenAgentEndWithItsToken(t *testing.T) {
	s := newSite(t, options{})
	scout := s.addAgent("scout")
	s.call(s.admin, "POST /locks/acquire", `{"key": "k", "ttl": "1h"}`).want(http.StatusOK)
	wait := s.later(scout, "POST /locks/acquire", `{"key": "k", "wait": "1h"}`)
	s.awaitWaiters("k", 1)
	s.call(s.admin, "DELETE /agents/scout?keep&wait=1m", "").want(http.StatusOK)
	wait().refused(api.Unauthenticated)
}

func TestABrowserSignsInWithALinkOnceAndSignsOut(t *testing.T) {
	s := newSite(t, options{})
	s.call("", "GET /session", "").want(http.StatusNoContent)
	link := as[api.Link](s.call(s.admin, "POST /session/links", `{"role": "viewer"}`).want(http.StatusCreated))
	code, ok := strings.CutPrefix(link.URL, s.url+"/#signin=")
	if !ok {
		t.Fatalf("the link is %s", link.URL)
	}
	signedIn := s.call("", "POST /session", `{"code": "`+code+`"}`).want(http.StatusOK)
	c := signedIn.Cookies()[0]
	if !c.HttpOnly || c.SameSite != http.SameSiteStrictMode || c.Secure || c.MaxAge != 30*24*3600 {
		t.Errorf("the cookie is %s", c)
	}
	s.call("", "POST /session", `{"code": "`+code+`"}`).refused(api.Unauthenticated)
	browser := browserHeaders(signedIn)
	s.call("", "GET /agents", "", append(browser, "Authorization", "Basic cHJveHk6b3du")...).want(http.StatusOK)
	s.call("", "POST /fleet/halt", "", browser...).refused(api.Forbidden)
	s.call("", "POST /session/links", `{"role": "viewer"}`, browser...).refused(api.Forbidden)
	s.call("", "DELETE /session", "", browser...).want(http.StatusNoContent)
	s.call("", "GET /agents", "", browser...).refused(api.Unauthenticated)
	s.call("", "GET /session", "", browser...).want(http.StatusNoContent)
}

func TestEitherHalfOfASignInIsWorthNothing(t *testing.T) {
	s := newSite(t, options{})
	ours, theirs := s.signIn(`{"token": "`+s.admin+`"}`), s.signIn(`{"token": "`+s.viewer+`"}`)
	name, value, _ := strings.Cut(ours[1], "=")
	for _, headers := range [][]string{
		ours[:2], ours[2:], slices.Concat(ours[:2], theirs[2:]), slices.Concat(theirs[:2], ours[2:]),
		{"Cookie", ours[1], api.SecretHeader, value}, {"Authorization", "Bearer " + value}, {"Authorization", "Bearer " + ours[3]},
	} {
		s.call("", "GET /agents", "", headers...).refused(api.Unauthenticated)
		s.call("", "DELETE /session", "", headers...).want(http.StatusNoContent)
	}
	// Cookies that a page on another port has added change nothing.
	tossed := []string{"Cookie", name + "=junk; " + theirs[1] + "; " + ours[1], api.SecretHeader, ours[3]}
	s.call("", "GET /tokens", "", tossed...).want(http.StatusOK)
	s.call("", "DELETE /session", "", tossed...).want(http.StatusNoContent)
	s.call("", "GET /agents", "", ours...).refused(api.Unauthenticated)
	s.call("", "GET /agents", "", theirs...).want(http.StatusOK)
}

func TestTheAgentsSocketTakesNoSignIn(t *testing.T) {
	s := newSite(t, options{})
	signIn := `{"token": "` + s.admin + `"}`
	for want, req := range map[string]*http.Request{
		"no sign-in":    s.newRequest("", "GET /tokens", "", s.signIn(signIn)...),
		"takes tokens":  s.newRequest("", "POST /session", signIn),
		`"name":"olga"`: s.newRequest(s.admin, "GET /tokens", ""),
	} {
		reply := httptest.NewRecorder()
		s.server.echo.ServeHTTP(reply, req.WithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, &net.UnixAddr{})))
		if !strings.Contains(reply.Body.String(), want) {
			t.Errorf("got %s, want %s", reply.Body, want)
		}
	}
}

func TestARequestCanLowerItsRoleAndNeverRaiseIt(t *testing.T) {
	s := newSite(t, options{})
	scout := s.addAgent("scout")
	op := s.finish(s.admin, "POST /agents/scout/messages", `{"text": "for your eyes only"}`)
	if r := s.call(s.admin, "GET /operations/"+op.ID, "", api.RoleHeader, "viewer").want(http.StatusOK); strings.Contains(r.body, "your eyes") {
		t.Errorf("as a viewer, the admin reads its own message: %s", r.body)
	}
	s.call(s.admin, "GET /tokens", "", api.RoleHeader, "viewer").refused(api.Forbidden)
	s.call(s.admin, "GET /tokens", "", api.RoleHeader, "").refused(api.Invalid)
	s.call(s.viewer, "GET /tokens", "", api.RoleHeader, "admin").refused(api.Forbidden)
	s.call(scout, "GET /agents", "", api.RoleHeader, "viewer").refused(api.Forbidden)
}

func TestACookieIsCheckedForOriginAndHost(t *testing.T) {
	s := newSite(t, options{publicURL: "https://Drover.example:443/fleet/"})
	signIn := `{"token": "` + s.admin + `"}`
	browser := s.signIn(signIn)
	for _, c := range []struct {
		ok      bool
		headers []string
	}{
		{true, nil},
		{true, []string{"Origin", s.url, "Sec-Fetch-Site", "same-origin"}},
		{true, []string{"Host", "localhost:9000", "Origin", "http://localhost:9000"}},
		{true, []string{"Host", "[::1]:7420"}},
		{true, []string{"Host", "drover.example", "Origin", "https://drover.example"}},
		{true, []string{"Origin", "https://drover.example"}}, // a proxy that rewrites the host
		{false, []string{"Origin", "https://other.example"}},
		{false, []string{"Origin", "null"}},
		{false, []string{"Origin", "http://127.0.0.1:1"}},
		{false, []string{"Sec-Fetch-Site", "same-site"}},
		{false, []string{"Sec-Fetch-Site", "cross-site"}},
		{false, []string{"Host", "rebound.example", "Origin", "http://rebound.example", "Sec-Fetch-Site", "same-origin"}},
		{false, []string{"Host", "rebound.example", "X-Forwarded-Host", "drover.example"}},
	} {
		for target, body := range map[string]string{"GET /tokens": "", "POST /notify/test": "", "POST /session": signIn} {
			r := s.call("", target, body, append(c.headers, browser...)...)
			if r.StatusCode != map[bool]int{true: http.StatusOK, false: http.StatusForbidden}[c.ok] {
				t.Errorf("%s with %q: %d %s", target, c.headers, r.StatusCode, r.body)
			}
		}
		s.call(s.admin, "GET /tokens", "", c.headers...).want(http.StatusOK)
	}
	if !s.call("", "POST /session", signIn, "Host", "drover.example").Cookies()[0].Secure {
		t.Error("the cookie for an https address is not Secure")
	}
	if link := as[api.Link](s.call(s.admin, "POST /session/links", "")); !strings.HasPrefix(link.URL, "https://drover.example/fleet/#signin=") {
		t.Errorf("the link is %s", link.URL)
	}
	overTLS := &http.Request{Host: "box.lan:7420", TLS: &tls.ConnectionState{ServerName: "box.lan"}}
	if !s.server.knownHost(overTLS) || s.server.knownHost(&http.Request{Host: "other.lan", TLS: overTLS.TLS}) {
		t.Error("over TLS, the certificate's name and no other should pass")
	}
}

func TestABadPublicURLIsRefusedByName(t *testing.T) {
	for _, address := range []string{"drover.example", "ftp://drover.example", "https://", "https://u:p@drover.example", "https://drover.example/?a=b"} {
		if _, err := New(Config{PublicURL: address}); api.CodeOf(err) != api.Invalid || !strings.Contains(err.Error(), "--public-url") {
			t.Errorf("%s: %v", address, err)
		}
	}
}
