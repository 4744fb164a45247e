// Package wire knows the providers' formats: their routes, credentials and error shapes, and what the
// bodies of requests and replies say about tokens and tool calls.
//
// Bodies are read as they pass, in pieces of any size, and in constant memory: of each value only the first
// 256 bytes are kept, and of each reply the first 128 tool calls. Nothing here fails on a body that it
// cannot understand; it only learns less.
package wire

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// API is the family of routes that a provider serves.
type API string

// The APIs. OpenAI covers both Chat Completions and Responses.
const (
	Anthropic API = "anthropic"
	OpenAI    API = "openai"
	Gemini    API = "gemini"
)

// Kind is what a request does.
type Kind int

// The kinds of request.
const (
	Unknown   Kind = iota // none of the others: files, batches, images
	Probe                 // counts tokens or lists models
	Inference             // asks a model for a reply
	Embedding             // spends tokens, but is no part of a conversation
	Poll                  // asks after a background response, or cancels it
)

// Route is what a request's method and path say.
type Route struct {
	API      API
	Kind     Kind
	Path     string // the whole path at the provider, not escaped
	Model    string // where the path names it
	Chat     bool   // a stream of it has no usage unless the request asks for that
	Response string // the ID that a Poll asks after
}

type pattern struct {
	match *regexp.Regexp // of "METHOD path"; a group is the model, or for a Poll the response
	kind  Kind
}

func on(expr string, kind Kind) pattern {
	// NAME has no character that a server could take for the end of a path, or decode a second time.
	return pattern{regexp.MustCompile("^" + strings.ReplaceAll(expr, "NAME", `[\w.@+~-]+`) + "$"), kind}
}

var patterns = map[API][]pattern{
	Anthropic: {
		on(`POST messages`, Inference),
		on(`POST messages/count_tokens`, Probe),
		on(`GET models(?:/NAME)?`, Probe),
	},
	OpenAI: {
		on(`POST (?:chat/completions|completions|responses|responses/compact)`, Inference),
		on(`POST deployments/(NAME)/(?:chat/completions|completions|responses)`, Inference),
		on(`POST (?:deployments/(NAME)/)?embeddings`, Embedding),
		on(`POST responses/input_tokens`, Probe),
		on(`GET models(?:/NAME(?:[:/]+NAME)*)?`, Probe),
		on(`GET responses/(NAME)`, Poll),
		on(`POST responses/(NAME)/cancel`, Poll),
	},
	Gemini: {
		on(`POST (?:models|tunedModels)/(NAME):(?:generateContent|streamGenerateContent)`, Inference),
		on(`POST interactions`, Inference),
		on(`POST models/(NAME):(?:embedContent|batchEmbedContents)`, Embedding),
		on(`POST models/NAME:countTokens`, Probe),
		on(`GET models(?:/NAME)?`, Probe),
		on(`GET interactions/(NAME)`, Poll),
		on(`POST interactions/(NAME)/cancel`, Poll),
	},
}

var (
	versions = map[API]*regexp.Regexp{
		Anthropic: regexp.MustCompile(`^v1/`),
		OpenAI:    regexp.MustCompile(`^(?:openai/)?(?:v1/)?`),
		Gemini:    regexp.MustCompile(`^v1(?:alpha|beta)?/`),
	}
	endingVersion = regexp.MustCompile(`/v1(?:alpha|beta)?$`)
)

// Known reports whether this version can serve the API.
func (a API) Known() bool { return patterns[a] != nil }

// Route reads the path that an agent added to its base URL. base is the path of the provider's own base
// URL. ok is false for a path that could lead out of it.
func (a API) Route(base, method, path string) (route Route, ok bool) {
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if strings.Contains(path, `\`) || slices.Contains(segments, "..") || slices.Contains(segments, ".") {
		return Route{}, false
	}
	base, path = strings.TrimRight(base, "/"), strings.Join(segments, "/")
	prefix := versions[a].FindString(path) // clients differ on whether the version is part of the base
	bare := path[len(prefix):]
	route = a.match(method + " " + bare)
	route.Chat = a == OpenAI && route.Kind == Inference && strings.HasSuffix(bare, "completions")
	switch {
	case a == Anthropic && (route.Kind != Unknown || prefix != ""):
		base, prefix = strings.TrimSuffix(base, "/v1"), "v1/"
	case a == OpenAI && (strings.HasPrefix(prefix, "openai/") || strings.HasPrefix(bare, "deployments/")): // Azure's
		if root := strings.TrimSuffix(base, "/v1"); strings.HasSuffix(root, "/openai") {
			base, prefix = strings.TrimSuffix(root, "/openai"), "openai/"+strings.TrimPrefix(prefix, "openai/")
		}
	case a == OpenAI && base != "":
		prefix = ""
	case a == Gemini && prefix != "":
		base = endingVersion.ReplaceAllString(base, "")
	case a == Gemini && route.Kind != Unknown && !strings.Contains(base, "/v1"):
		prefix = "v1beta/"
	}
	route.Path = base + "/" + prefix + bare
	return route, true
}

func (a API) match(request string) Route {
	for _, p := range patterns[a] {
		groups := p.match.FindStringSubmatch(request)
		switch {
		case groups == nil:
			continue
		case p.kind == Poll:
			return Route{API: a, Kind: Poll, Response: groups[1]}
		case len(groups) > 1:
			return Route{API: a, Kind: p.kind, Model: groups[1]}
		}
		return Route{API: a, Kind: p.kind}
	}
	return Route{API: a}
}

// Reads reports whether a method only reads.
func Reads(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}
