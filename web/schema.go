package web

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

// schema is as much of an OpenAPI 3.0 schema as the wire types need.
type schema struct {
	Ref         string             `json:"$ref,omitempty"`
	AllOf       []*schema          `json:"allOf,omitempty"`
	Type        string             `json:"type,omitempty"`
	Format      string             `json:"format,omitempty"`
	Description string             `json:"description,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Nullable    bool               `json:"nullable,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
}

var (
	agentStates = names(api.StateStarting, api.StateRunning, api.StateUnhealthy, api.StateStopped,
		api.StateCompleted, api.StateFailed, api.StateCrashLoop, api.StateUnknown)
	opStates = names(api.OpPending, api.OpQueued, api.OpRunning, api.OpSucceeded, api.OpFailed, api.OpCancelled)
	kinds    = names(api.KindStart, api.KindStop, api.KindRestart, api.KindRollback, api.KindPut, api.KindDelete, api.KindHeal,
		api.KindApply, api.KindFleetRestart, api.KindHalt, api.KindResume, api.KindMessage, api.KindRollover, api.KindCheckpoint, api.KindRestore,
		api.KindProbation, api.KindRotate)
)

// fixedSchemas are for the types whose Go shape does not tell their JSON.
var fixedSchemas = map[reflect.Type]schema{
	reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
	reflect.TypeFor[api.Duration]():    {Type: "string", Description: "A duration such as 30s or 1h30m."},
	reflect.TypeFor[[]byte]():          {Type: "string", Format: "byte"},
	reflect.TypeFor[json.RawMessage](): {Type: "object", Description: "As the Compose specification has it, in JSON, with $ written $$."},
	reflect.TypeFor[document]():        {Type: "object", Description: "An OpenAPI 3.0 document."},
	reflect.TypeFor[api.State]():       {Type: "string", Enum: agentStates},
	reflect.TypeFor[api.OpState]():     {Type: "string", Enum: opStates},
	reflect.TypeFor[api.Kind]():        {Type: "string", Enum: kinds},
	reflect.TypeFor[api.Role]():        {Type: "string", Enum: names(api.Admin, api.Operator, api.Viewer, api.Self)},
}

func names[T ~string](values ...T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = string(value)
	}
	return all
}

// schemas are a document's named schemas.
type schemas map[string]*schema

// of describes how encoding/json writes t, and names each struct that it meets.
func (all schemas) of(t reflect.Type) *schema {
	if fixed, ok := fixedSchemas[t]; ok {
		return &fixed
	}
	switch t.Kind() {
	case reflect.String:
		return &schema{Type: "string"}
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Int, reflect.Int64, reflect.Uint64:
		return &schema{Type: "integer", Format: "int64"}
	case reflect.Float64:
		return &schema{Type: "number"}
	case reflect.Slice:
		return &schema{Type: "array", Items: all.of(t.Elem())}
	case reflect.Map:
		return &schema{Type: "object", Values: all.of(t.Elem())}
	case reflect.Pointer:
		target := all.of(t.Elem())
		if target.Ref != "" { // a reference can have no siblings
			target = &schema{Type: "object", AllOf: []*schema{target}}
		}
		target.Nullable = true
		return target
	}
	name := t.Name()
	if item, generic := strings.CutSuffix(name, "]"); generic { // List[…/api.Agent] is AgentList
		name = item[strings.LastIndex(item, ".")+1:] + "List"
	}
	if all[name] == nil {
		all[name] = &schema{Type: "object", Properties: map[string]*schema{}}
		all.addFields(all[name], t, true)
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

// addFields flattens embedded structs. The fields of an embedded pointer may all be missing.
func (all schemas) addFields(object *schema, t reflect.Type, present bool) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && field.Type.Kind() == reflect.Pointer:
			all.addFields(object, field.Type.Elem(), false)
		case field.Anonymous:
			all.addFields(object, field.Type, present)
		case name != "-":
			object.Properties[name] = all.of(field.Type)
			if present && options == "" {
				object.Required = append(object.Required, name)
			}
		}
	}
}
