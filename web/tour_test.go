package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/test/enginetest"
)

// tour uses every route as it is meant to be used, with planted wherever a spec or a request can hold a secret.
// It returns the tokens that it met. The replies that rightly hand a secret over are kept out of s.heard.
func (s *site) tour(planted string) (tokens []string) {
	unheard := func(call func()) {
		before := s.heard.String()
		call()
		s.heard.text.Truncate(len(before))
	}
	service := cooperating(fmt.Sprintf(`"environment": {"KEY": "%s"}, "command": ["run", "--key=%[1]s"], "labels": {"key": "%[1]s"},
		"working_dir": "/%[1]s", "extra_hosts": ["x%[1]s=10.0.0.1"],`, planted))
	login := fmt.Sprintf(`"registry_auth": {"registry.example": {"username": "u", "password": "%s"}}`, planted)
	project := fmt.Sprintf(`{%s, "project": {"name": "lab", "services": {"scout": %s, "writer": %[2]s}}`, login, service)
	s.finish(s.admin, "POST /apply", project+`, "dry_run": true}`)
	s.finish(s.admin, "POST /apply", project+`}`)
	s.finish(s.admin, "POST /apply", strings.ReplaceAll(project, `"KEY": "`, `"KEY": "new`)+`, "dry_run": true}`)
	s.finish(s.admin, "PUT /agents/solo", service)
	scout := s.tokenOf("lab-scout-1")
	tokens = append(tokens, s.admin, s.operator, s.viewer, scout, s.tokenOf("solo"))

	s.call(scout, "POST /agents/scout/busy", `{"ttl": "1m", "hold": "task"}`).want(http.StatusOK)
	s.call(scout, "PUT /agents/scout/alert", `{"text": "sign me in"}`).want(http.StatusNoContent)
	read[api.Agent](s, scout, "/agents/scout")
	s.call(s.operator, "DELETE /agents/scout/alert", "").want(http.StatusNoContent)
	s.call(scout, "POST /agents/scout/idle", `{"hold": "task"}`).want(http.StatusOK)
	hello := s.finish(scout, "POST /agents/writer/messages", `{"text": "hello"}`)
	s.call(scout, "GET /operations/"+hello.ID+"/reply?offset=1", "").want(http.StatusOK)
	s.call(scout, "POST /agents/scout/bootstrap", "").want(http.StatusNoContent)

	open := func() string {
		return "/operations/" + as[api.Operation](s.call(scout, "POST /agents/scout/rollovers", `{"reason": "full"}`).want(http.StatusCreated)).ID
	}
	s.call(scout, "POST "+open()+"/cancel", "").want(http.StatusOK)
	roll := open()
	s.call(scout, "POST "+roll+"/confirm", "").refused(api.OperatorNotConfirmed)
	s.call(s.operator, "POST "+roll+"/approve", "").want(http.StatusOK)
	s.engine.WriteFile("lab-scout-1", "/HANDOVER.md", "notes "+planted)
	s.call(scout, "POST "+roll+"/confirm?wait=1h", "").want(http.StatusAccepted)
	read[api.Operation](s, s.viewer, roll+"?wait=100s")

	s.engine.Build(image, enginetest.Behaviour{Output: "v2"})
	s.finish(s.operator, "POST /fleet/restart", "{"+login+"}")
	for _, act := range []string{"rollback", "stop", "start", "restart"} {
		s.finish(s.operator, "POST /agents/solo/"+act, `{"stop_timeout": "1s"}`)
	}
	for _, act := range []string{"stop", "start", "restart"} {
		s.finish(s.operator, "POST /several/"+act, `{"agents": ["solo"]}`)
	}
	s.finish(s.operator, "POST /several/rollback", `{"agents": ["solo"], "retry": true, "dry_run": true}`)
	s.engine.Build(image, enginetest.Behaviour{CannotStart: true})
	s.call(s.operator, "POST /agents/writer/restart?wait=100s", "").want(http.StatusOK)
	s.finish(s.operator, "POST /fleet/halt", "")
	s.finish(s.operator, "POST /fleet/resume", "")
	for _, path := range []string{"/agents/solo/revisions", "/agents/solo/logs/previous", "/releases?refresh"} {
		s.call(s.operator, "GET "+path, "").want(http.StatusOK)
	}
	s.call(s.operator, "GET /agents/solo/logs?tail=5&since=1h&timestamps", "").want(http.StatusOK)

	saved := "/agents/keeper/checkpoints/" + s.finish(s.addKeeper("keeper"), "POST /agents/keeper/checkpoints", "").Result.Checkpoint
	s.finish(s.operator, "POST "+saved+"/restore", `{"dry_run": true}`)
	for _, path := range []string{"/agents/keeper/checkpoints", saved + "/diff", saved + "/verify"} {
		s.call(s.admin, "GET "+path, "").want(http.StatusOK)
	}
	archive := s.call(s.admin, "GET "+saved+"/export", "").want(http.StatusOK).body
	s.call(s.admin, "DELETE "+saved, "").want(http.StatusNoContent)
	s.call(s.admin, "POST /agents/keeper/checkpoints/import", archive).want(http.StatusCreated)

	s.tourModels(planted)

	var lease api.Lease
	var token api.Token
	var link api.Link
	var browser []string
	unheard(func() {
		lease = as[api.Lease](s.call(s.operator, "POST /locks/acquire", `{"key": "deploy", "ttl": "1h"}`).want(http.StatusOK))
		token = as[api.Token](s.call(s.admin, "POST /tokens", `{"name": "ci", "role": "viewer"}`).want(http.StatusCreated))
		link = as[api.Link](s.call(s.admin, "POST /session/links", "").want(http.StatusCreated))
		browser = s.signIn(`{"token": "` + token.Token + `"}`)
		s.call(s.admin, "GET /backup", "").want(http.StatusOK)
		s.tourBackupWithData()
	})
	tokens = append(tokens, lease.Token, token.Token, strings.SplitN(link.URL, "=", 2)[1], strings.SplitN(browser[1], "=", 2)[1], browser[3], s.tokenOf("solo"))
	held := `{"key": "deploy", "token": "` + lease.Token + `"}`
	s.call(s.admin, "POST /locks/acquire", `{"key": "deploy"}`).refused(api.LeaseHeld)
	s.call(s.operator, "POST /locks/refresh", held).want(http.StatusOK)
	s.call(s.admin, "POST /notify/test", "").want(http.StatusOK)

	for _, op := range read[api.List[api.Operation]](s, s.admin, "/operations").Items {
		read[api.Operation](s, s.viewer, "/operations/"+op.ID)
	}
	for _, path := range []string{
		"/agents", "/agents/solo", "/agents/solo/stats", "/stats", "/locks", "/tokens", "/session", "/status", "/report?since=12h",
		"/doctor", "/agents/solo/doctor",
		"/audit", "/audit/export", "/audit/verify", "/events", "/openapi.json", "//metrics", "//healthz",
	} {
		s.call(s.admin, "GET "+path, "").want(http.StatusOK)
	}
	s.call(s.operator, "POST /locks/release", held).want(http.StatusOK)
	s.call("", "DELETE /session", "", browser...).want(http.StatusNoContent)
	s.call(s.admin, "DELETE /tokens/ci", "").want(http.StatusNoContent)
	s.finish(s.admin, "DELETE /agents/solo", "")
	s.eventually("the event stream is counted", func() bool {
		return strings.Contains(s.call(s.viewer, "GET //metrics", "").body, "/events")
	})
	return tokens
}

func TestNoSecretReachesAReplyTheLogOrTheAuditLog(t *testing.T) {
	const planted = "hunter2-planted"
	hook, bodies := webhook(t)
	s := newSite(t, options{notify: []string{hook + "/" + planted}})
	secrets := append(s.tour(planted), planted)

	// Secrets in the wrong place are not echoed either.
	s.call(s.admin+"x", "GET /agents?token="+s.admin, "").refused(api.Unauthenticated)
	s.call("", "POST /session", `{"token": "`+s.viewer+`x"}`).refused(api.Unauthenticated)
	s.call(s.admin, "POST /locks/acquire", `{"key": "k", "ttl": "`+planted+`"}`).refused(api.Invalid)
	s.call(s.admin, "POST /apply", `{"project": {"environment": "`+planted+`"`).refused(api.Invalid)
	s.call(s.viewer, "GET /audit/export", "").want(http.StatusOK)

	s.eventually("the halt is notified", func() bool { return strings.Contains(bodies.String(), `"halt"`) })
	for place, text := range map[string]string{"a reply": s.heard.String(), "the log": s.log.String(), "a notification": bodies.String()} {
		for _, secret := range secrets {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("%s holds %q: …%s", place, secret, text[max(0, at-200):at])
			}
		}
	}
	if !strings.Contains(s.heard.String(), `"environment":["KEY"]`) {
		t.Error("the environment's names are not shown")
	}
}

func TestOnlyItsCreatorAndAdminsReadAMessage(t *testing.T) {
	s := newSite(t, options{})
	scout, writer := s.addAgent("scout"), s.addAgent("writer")
	newOperator := func() string {
		return as[api.Token](s.call(s.admin, "POST /tokens", `{"name": "otto", "role": "operator"}`)).Token
	}
	otto := newOperator()
	link := as[api.Link](s.call(s.admin, "POST /session/links", `{"role": "viewer"}`))
	wall := s.signIn(`{"code": "` + strings.SplitN(link.URL, "=", 2)[1] + `"}`)

	const text = "for your eyes only"
	sees := func(token, id string, headers ...string) (seen bool) {
		for _, target := range []string{
			"GET /operations/ID/reply", "GET /operations/ID", "GET /operations/ID?wait=1ms", "POST /operations/ID/cancel", "POST /operations/ID/approve",
			"POST /operations/ID/confirm", "GET /operations", "GET /operations?kind=message", "GET /agents/writer", "GET /status", "GET /audit",
		} {
			seen = strings.Contains(s.call(token, strings.Replace(target, "ID", id, 1), "", headers...).body, text) || seen
		}
		return seen
	}
	readers := map[string]string{"admin": s.admin, "olga": s.operator, "otto": otto, "vic": s.viewer, "scout": scout, "writer": writer}
	var last string
	for _, creator := range []string{"admin", "scout", "otto"} {
		op := s.finish(readers[creator], "POST /agents/writer/messages", `{"text": "`+text+`"}`)
		if last = op.ID; op.Result.Exchange == nil || op.Result.Reply != text {
			t.Fatalf("%s got %+v", creator, op.Result)
		}
		for name, token := range readers {
			if got := sees(token, op.ID); got != (name == creator || name == "admin") {
				t.Errorf("%s sees a message of %s: %v", name, creator, got)
			}
		}
		if sees("", op.ID, wall...) {
			t.Errorf("a viewer's link that the admin made sees a message of %s", creator)
		}
		s.call(writer, "GET /operations/"+op.ID, "").refused(api.NotFound)
	}
	s.call(s.admin, "DELETE /tokens/otto", "").want(http.StatusNoContent)
	if sees(newOperator(), last) {
		t.Error("a new token sees the messages of an old one of its name")
	}

	// A cancel answers with the operation only while it can still be cancelled.
	s.call(writer, "POST /agents/writer/busy", "").want(http.StatusOK)
	queued := as[api.Operation](s.call(scout, "POST /agents/writer/messages", `{"text": "`+text+`"}`).want(http.StatusAccepted))
	if r := s.call(s.operator, "POST /operations/"+queued.ID+"/cancel?wait=100s", "").want(http.StatusOK); strings.Contains(r.body, text) {
		t.Errorf("a cancel shows the message: %s", r.body)
	}
}

func TestOnlyOperatorsReadAFailedGatesOutput(t *testing.T) {
	s := newSite(t, options{})
	s.finish(s.admin, "PUT /agents/scout", `{"image": "`+image+`", "x-drover": {"min_uptime": "500ms"}}`)
	const output = "cannot sign in with hunter2"
	s.engine.Build(image, enginetest.Behaviour{Output: output, Exits: true, ExitCode: 1})
	r := s.call(s.operator, "POST /fleet/restart?wait=100s", "").want(http.StatusOK)
	if op := as[api.Operation](r); op.State != api.OpFailed || !strings.Contains(r.body, output) {
		t.Fatalf("the operator got %s", r.body)
	}
	for _, path := range []string{"/operations/" + as[api.Operation](r).ID, "/operations", "/status", "/agents/scout", "/audit/export"} {
		if body := s.call(s.viewer, "GET "+path, "").want(http.StatusOK).body; strings.Contains(body, output) {
			t.Errorf("a viewer reads the output at %s: %s", path, body)
		}
	}
}

func (s *site) tourBackupWithData() {
	saved := must(archive.ReadContents(strings.NewReader(s.call(s.admin, "GET /backup?data=true", "").want(http.StatusOK).body)))
	s.call(s.admin, "POST /backup/stored", `{"taken_at": "`+saved.TakenAt.Format(time.RFC3339Nano)+`"}`).want(http.StatusNoContent)
	s.eventually("the metrics show its age", func() bool {
		return strings.Contains(s.call(s.viewer, "GET //metrics", "").body, "drover_backup_age_seconds ")
	})
}
