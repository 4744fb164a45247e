package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// decode reads the whole body, also where a route takes none: until it has been read, net/http
// does not notice a waiting client leave.
func (r *request) decode(into any) error {
	req, limit := r.Request(), cmp.Or(r.route.maxBody, api.MaxBody)
	if req.ContentLength > limit {
		return tooLarge(limit)
	}
	raw, err := io.ReadAll(http.MaxBytesReader(r.Response().Writer, req.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(limit)
	}
	if err != nil {
		return api.Invalidf("body", "it did not arrive whole: send the request again")
	}
	if err := r.revoked(); err != nil {
		return err
	}
	if ttl := ttlIn(into); ttl != nil {
		return decodeWithTTL(raw, into, ttl)
	}
	return decodeJSON(raw, into)
}

func ttlIn(body any) *api.Duration {
	switch body := body.(type) {
	case *api.AcquireRequest:
		return &body.TTL
	case *api.RefreshRequest:
		return &body.TTL
	case *api.BusyRequest:
		return &body.TTL
	}
	return nil
}

// decodeWithTTL refuses a TTL of "0s". Once decoded, it would look like a TTL that was left out.
func decodeWithTTL(raw []byte, into any, ttl *api.Duration) error {
	*ttl = -1 // no body can say this
	if err := decodeJSON(raw, into); err != nil {
		return err
	}
	if *ttl == 0 {
		return api.Invalidf("ttl", "0s is outside the limit of 100ms to 24h")
	}
	*ttl = max(*ttl, 0)
	return nil
}

func tooLarge(limit int64) error {
	err := api.Invalidf("body", "it is larger than the limit of %d MiB (%d bytes)", limit>>20, limit)
	err.Code = api.TooLarge
	return err
}

// decodeJSON is strict: one value, and no unknown field. An empty body is {}.
func decodeJSON(raw []byte, into any) error {
	raw, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || !utf8.Valid(raw) {
		return api.Invalidf("body", "it is not UTF-8")
	}
	if separators(raw) > spec.MaxValues {
		err := api.Invalidf("body", "it is over the limit of %d values", spec.MaxValues)
		err.Code = api.TooLarge
		return err
	}
	if len(bytes.TrimSpace(raw)) == 0 {
		raw = []byte("{}")
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return explain(err)
	}
	if end := decoder.InputOffset(); len(bytes.TrimSpace(raw[end:])) > 0 {
		return api.Invalidf("body", "more follows the JSON value that ends at byte %d", end)
	}
	return nil
}

// separators counts the commas between JSON values. Their number is limited, because a list of empty values
// takes many times its size in memory once it is decoded.
func separators(raw []byte) (commas int) {
	quoted := false
	for i := 0; i < len(raw); i++ {
		switch {
		case raw[i] == '\\':
			i++
		case raw[i] == '"':
			quoted = !quoted
		case raw[i] == ',' && !quoted:
			commas++
		}
	}
	return commas
}

// explain never quotes a value, which may be a secret in the wrong place.
func explain(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The decoder's path includes the names of embedded structs.
		return api.Invalidf(cmp.Or(strings.TrimPrefix(wrong.Field, "RunOptions."), "body"), "it must be %s", describe(wrong.Type))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return api.Invalidf("body", "it is not JSON at byte %d: %v", syntax.Offset, syntax)
	}
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok { // this error has no type
		name, _ := strconv.Unquote(quoted)
		return unknown(name, "field")
	}
	return api.Invalidf("body", "it is not JSON: %v", err)
}

func unknown(name, what string) error {
	err := api.Errorf(api.Invalid, "%.100q: unknown %s; %s/openapi.json lists those that this route takes", name, what, api.Prefix)
	err.Field = name
	return err
}

const aDuration = `a duration such as "30s" or "5m", and not negative`

func describe(t reflect.Type) string {
	if t == reflect.TypeFor[api.Duration]() {
		return aDuration
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number"
	case reflect.Slice:
		return "an array"
	}
	return "a JSON object"
}
