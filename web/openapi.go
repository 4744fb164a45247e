package web

import (
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/api"
)

// document and the types below are as much of OpenAPI 3.0 as the routes need.
type document struct {
	OpenAPI    string                             `json:"openapi"`
	Info       map[string]string                  `json:"info"`
	Servers    []docServer                        `json:"servers"`
	Paths      map[string]map[string]docOperation `json:"paths"`
	Components struct {
		Schemas  schemas                      `json:"schemas"`
		Security map[string]map[string]string `json:"securitySchemes"`
	} `json:"components"`
}

type docServer struct {
	URL string `json:"url"`
}

type docOperation struct {
	ID          string                `json:"operationId"`
	Summary     string                `json:"summary"`
	Description string                `json:"description"`
	Security    []map[string][]string `json:"security"`
	Parameters  []docParameter        `json:"parameters,omitempty"`
	Body        *docBody              `json:"requestBody,omitempty"`
	Responses   map[string]docBody    `json:"responses"`
}

type docParameter struct {
	Name     string  `json:"name"`
	In       string  `json:"in"`
	Required bool    `json:"required,omitempty"`
	Schema   *schema `json:"schema"`
}

// docBody is a request's body or a response.
type docBody struct {
	Description string                        `json:"description,omitempty"`
	Content     map[string]map[string]*schema `json:"content,omitempty"`
}

func content(media string, of *schema) map[string]map[string]*schema {
	media, _, _ = strings.Cut(media, ";")
	return map[string]map[string]*schema{media: {"schema": of}}
}

// openAPI builds the document from the route table each time, which keeps it out of an idle server's memory.
func (s *Server) openAPI(*request) (document, error) {
	root := ""
	if s.public != nil {
		root = s.public.String()
	}
	doc := document{
		OpenAPI: "3.0.3",
		Info:    map[string]string{"title": "drover", "version": s.cfg.Version},
		Servers: []docServer{{root + "/"}},
		Paths:   map[string]map[string]docOperation{},
	}
	doc.Components.Schemas = schemas{}
	doc.Components.Security = map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}}
	for _, rt := range s.routes() {
		path, op := rt.describe(doc.Components.Schemas)
		if doc.Paths[path] == nil {
			doc.Paths[path] = map[string]docOperation{}
		}
		doc.Paths[path][strings.ToLower(rt.method())] = op
	}
	return doc, nil
}

func (rt route) describe(all schemas) (path string, op docOperation) {
	op = docOperation{
		ID:          strings.NewReplacer(" "+api.Prefix+"/", "_", " /", "_", "/:", "_by_", "/", "_", ".", "_").Replace(strings.ToLower(rt.pattern)),
		Summary:     rt.summary,
		Description: "Who may call it: " + rt.who.String() + ".",
		Security:    []map[string][]string{},
		Responses:   map[string]docBody{"default": {"A refusal.", content(mediaProblem, all.of(reflect.TypeFor[api.Problem]()))}},
	}
	if !rt.who.open {
		op.Security = append(op.Security, map[string][]string{"token": {}})
	}
	parts := strings.Split(rt.path(), "/")
	for i, part := range parts {
		if name, ok := strings.CutPrefix(part, ":"); ok {
			parts[i] = "{" + name + "}"
			op.Parameters = append(op.Parameters, docParameter{name, "path", true, &schema{Type: "string"}})
		}
	}
	params := rt.params
	if slices.Contains(rt.statuses, http.StatusAccepted) {
		params = append(params, "wait")
	}
	for _, name := range params {
		op.Parameters = append(op.Parameters, docParameter{name, "query", false, parameters[name]})
	}
	if rt.body != reflect.TypeFor[none]() {
		op.Body = &docBody{Content: content(mediaJSON, all.of(rt.body))}
	} else if rt.upload != "" {
		op.Body = &docBody{Content: content(rt.upload, &schema{Type: "string", Format: "binary"})}
	}
	for _, status := range rt.statuses {
		response := docBody{Description: http.StatusText(status)}
		if rt.media != "" {
			response.Content = content(rt.media, &schema{Type: "string", Format: "binary"})
		} else if status != http.StatusNoContent && rt.reply != nil {
			response.Content = content(mediaJSON, all.of(rt.reply))
		}
		op.Responses[strconv.Itoa(status)] = response
	}
	return strings.Join(parts, "/"), op
}

func (a access) String() string {
	var who []string
	if a.open {
		who = append(who, "anyone")
	}
	if a.least != "" {
		who = append(who, string(a.least))
	}
	if a.self {
		who = append(who, "self")
	}
	if a.agents {
		who = append(who, "agent")
	}
	return strings.Join(who, ", ")
}
