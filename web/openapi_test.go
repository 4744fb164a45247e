package web

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"github.com/drover/drover/internal/api"
)

// documented finds routes in the OpenAPI document. In its copy, a reply may have no field that is not described.
var documented = sync.OnceValue(func() routers.Router {
	doc := must(openapi3.NewLoader().LoadFromData(must(json.Marshal(must(new(Server).openAPI(nil))))))
	for _, named := range doc.Components.Schemas {
		named.Value.AdditionalProperties.Has = new(false)
	}
	return must(gorillamux.NewRouter(doc))
})

func (s *site) validate(req *http.Request, r reply) {
	s.t.Helper()
	route, params, err := documented().FindRoute(req)
	if err != nil { // the page, or no route at all
		return
	}
	err = openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, PathParams: params, Route: route},
		Status:                 r.StatusCode, Header: r.Header, Body: io.NopCloser(strings.NewReader(r.body)),
		Options: &openapi3filter.Options{ExcludeResponseBody: r.StatusCode < 300 && r.Header.Get("Content-Type") != mediaJSON},
	})
	success := route.Operation.Responses.Status(r.StatusCode)
	if r.StatusCode < 300 && (success == nil || r.body != "" && success.Value.Content.Get(r.Header.Get("Content-Type")) == nil) {
		err = fmt.Errorf("%d as %s is not described", r.StatusCode, r.Header.Get("Content-Type"))
	}
	if err != nil {
		s.t.Errorf("%s %s: the reply does not fit the OpenAPI document: %.600v\n%.600s", req.Method, req.URL.Path, err, r.body)
	}
}

// routed lists "METHOD /path/{param}" for all that the router answers, the page's files aside.
func (s *site) routed() []string {
	var all []string
	for _, rt := range s.server.echo.Routes() {
		if rt.Method != http.MethodHead && rt.Path != "/" && rt.Path != "/assets/*" {
			all = append(all, rt.Method+" "+regexp.MustCompile(`:(\w+)`).ReplaceAllString(rt.Path, "{$1}"))
		}
	}
	return all
}

func TestEveryRouteIsInTheOpenAPIDocument(t *testing.T) {
	s := newSite(t, options{})
	doc := must(openapi3.NewLoader().LoadFromData([]byte(s.call(s.viewer, "GET /openapi.json", "").want(http.StatusOK).body)))
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, pattern := range s.routed() {
		method, path, _ := strings.Cut(pattern, " ")
		if item := doc.Paths.Value(path); item == nil || item.GetOperation(method) == nil {
			t.Errorf("%s is missing", pattern)
		}
	}
}

func TestTheManualHasEveryRouteWithItsRolesAndEveryCode(t *testing.T) {
	manual := strings.ReplaceAll(string(must(os.ReadFile("../docs/api.md"))), " ★", "")
	for _, rt := range new(Server).routes() {
		path, _ := rt.describe(schemas{})
		if row := fmt.Sprintf("| `%s %s` | %s |", rt.method(), strings.TrimPrefix(path, api.Prefix), rt.who); !strings.Contains(manual, row) {
			t.Errorf("docs/api.md lacks %s", row)
		}
	}
	for code := range statuses {
		if !strings.Contains(manual, "`"+string(code)+"`") {
			t.Errorf("docs/api.md lacks the code %s", code)
		}
	}
}

// Every reply in these tests is held to the document. This one sees to it that each route has a successful one.
func TestEveryRouteAnswersAsDocumented(t *testing.T) {
	s := newSite(t, options{})
	s.tour("")
	served := s.call(s.viewer, "GET //metrics", "").body
	for _, rt := range s.server.routes() {
		if !strings.Contains(served, fmt.Sprintf(`route=%q,status="%d`, rt.pattern, rt.statuses[0]/10)) {
			t.Errorf("the tour has no successful %s", rt.pattern)
		}
	}
}
