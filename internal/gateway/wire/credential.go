package wire

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var (
	credentialHeaders = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key"}
	credentialParams  = []string{"key", "$key", "access_token", "oauth_token"}

	// Some servers let these replace the method or the path, which would take the key to another route.
	overrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"}
	overrideParams  = []string{"$httpmethod", "_method"}
)

// SetKey replaces whatever credential r carries with key.
func (a API) SetKey(r *http.Request, key string) {
	bearerOnly := r.Header.Get("Authorization") != "" && r.Header.Get("X-Api-Key") == ""
	azure := a == OpenAI && (r.Header.Get("Api-Key") != "" || strings.Contains(r.URL.Path, "/deployments/"))
	for _, name := range credentialHeaders {
		delete(r.Header, name)
	}
	for _, name := range overrideHeaders {
		delete(r.Header, name)
	}
	r.URL.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), isDropped), "&")
	switch {
	case a == Gemini:
		r.Header.Set("X-Goog-Api-Key", key)
	case azure: // where a bearer token is an account's and not a key
		r.Header.Set("Api-Key", key)
	case a == OpenAI || bearerOnly: // some servers of Anthropic's API take only this form
		r.Header.Set("Authorization", "Bearer "+key)
	default:
		r.Header.Set("X-Api-Key", key)
	}
}

func isDropped(param string) bool {
	escaped, _, _ := strings.Cut(param, "=")
	name, err := url.QueryUnescape(escaped)
	name = strings.ToLower(name)
	return err != nil || slices.Contains(credentialParams, name) || slices.Contains(overrideParams, name)
}
