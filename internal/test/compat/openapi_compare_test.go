package compat

import (
	"fmt"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// direction says who writes a value. A request may come to accept more, and a response to promise more.
type direction int

const (
	request direction = iota
	response
)

type comparison struct {
	problems []string
	seen     map[schemaPair]bool // a schema may hold itself
}

type schemaPair struct {
	old, now *openapi3.Schema
	dir      direction
}

// compareDocuments lists what would break a client that was written from the old document.
func compareDocuments(old, now *openapi3.T) []string {
	c := &comparison{seen: map[schemaPair]bool{}}
	for path, item := range old.Paths.Map() {
		for method, op := range item.Operations() {
			route := method + " " + path
			if found := now.Paths.Value(path); found == nil || found.GetOperation(method) == nil {
				c.add("%s is gone", route)
			} else {
				c.compareRequest(route, op, found.GetOperation(method))
				c.compareResponses(route, op.Responses, found.GetOperation(method).Responses)
			}
		}
	}
	slices.Sort(c.problems)
	return c.problems
}

func (c *comparison) add(format string, args ...any) {
	c.problems = append(c.problems, fmt.Sprintf(format, args...))
}

func (c *comparison) compareRequest(route string, old, now *openapi3.Operation) {
	for _, ref := range old.Parameters {
		at := route + " parameter " + ref.Value.Name
		if found := now.Parameters.GetByInAndName(ref.Value.In, ref.Value.Name); found == nil {
			c.add("%s is gone", at)
		} else {
			c.compareSchema(at, request, ref.Value.Schema, found.Schema)
		}
	}
	for _, ref := range now.Parameters {
		if was := old.Parameters.GetByInAndName(ref.Value.In, ref.Value.Name); ref.Value.Required && (was == nil || !was.Required) {
			c.add("%s parameter %s is now required", route, ref.Value.Name)
		}
	}
	at, oldBody, body := route+" request", bodyOf(old), bodyOf(now)
	if body.Required && !oldBody.Required {
		c.add("%s is now required", at)
	}
	c.compareContent(at, request, oldBody.Content, body.Content)
}

func bodyOf(op *openapi3.Operation) *openapi3.RequestBody {
	if op.RequestBody == nil {
		return &openapi3.RequestBody{}
	}
	return op.RequestBody.Value
}

func (c *comparison) compareResponses(route string, old, now *openapi3.Responses) {
	for status, ref := range old.Map() {
		at := route + " response " + status
		if found := now.Value(status); found == nil {
			c.add("%s is gone", at)
		} else {
			c.compareContent(at, response, ref.Value.Content, found.Value.Content)
		}
	}
}

func (c *comparison) compareContent(at string, dir direction, old, now openapi3.Content) {
	for media, was := range old {
		if now[media] == nil {
			c.add("%s as %s is gone", at, media)
		} else {
			c.compareSchema(at, dir, was.Schema, now[media].Schema)
		}
	}
}

func (c *comparison) compareSchema(at string, dir direction, oldRef, nowRef *openapi3.SchemaRef) {
	if oldRef == nil {
		return
	}
	if nowRef == nil {
		c.add("%s is gone", at)
		return
	}
	if dir == request && oldRef.Value.Nullable && !nowRef.Value.Nullable {
		c.add("%s no longer takes null", at)
	}
	if dir == response && nowRef.Value.Nullable && !oldRef.Value.Nullable {
		c.add("%s may now be null", at)
	}
	old, now := unwrap(oldRef.Value), unwrap(nowRef.Value)
	if c.seen[schemaPair{old, now, dir}] {
		return
	}
	c.seen[schemaPair{old, now, dir}] = true

	if !slices.Equal(old.Type.Slice(), now.Type.Slice()) || old.Format != now.Format {
		c.add("%s has another type: %s %s, was %s %s", at, now.Type.Slice(), now.Format, old.Type.Slice(), old.Format)
	}
	for _, value := range old.Enum {
		if !slices.Contains(now.Enum, value) {
			c.add("%s lost the value %v", at, value)
		}
	}
	if dir == request && old.Enum == nil && now.Enum != nil {
		c.add("%s now takes only %v", at, now.Enum)
	}
	for _, name := range slices.Concat(old.Required, now.Required) {
		if dir == request && !slices.Contains(old.Required, name) {
			c.add("%s.%s is now required", at, name)
		}
		if dir == response && !slices.Contains(now.Required, name) {
			c.add("%s.%s may now be absent", at, name)
		}
	}
	for name, field := range old.Properties {
		c.compareSchema(at+"."+name, dir, field, now.Properties[name])
	}
	c.compareSchema(at+"[]", dir, old.Items, now.Items)
	c.compareSchema(at+"{}", dir, old.AdditionalProperties.Schema, now.AdditionalProperties.Schema)
}

// unwrap looks through the allOf that lets a reference be nullable.
func unwrap(s *openapi3.Schema) *openapi3.Schema {
	if len(s.AllOf) == 1 {
		return s.AllOf[0].Value
	}
	return s
}
