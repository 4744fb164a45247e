package mcp

import (
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

// inputSchema describes In. It panics for a type that JSON cannot hold, as the SDK would.
func inputSchema[In any]() *jsonschema.Schema {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		panic(err)
	}
	dropNull(schema)
	return schema
}

// dropNull gives each slice and pointer a single type, because some models' APIs refuse ["null", "array"].
func dropNull(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if types := slices.DeleteFunc(schema.Types, func(name string) bool { return name == "null" }); len(types) == 1 {
		schema.Type, schema.Types = types[0], nil
	}
	dropNull(schema.Items)
	for _, property := range schema.Properties {
		dropNull(property)
	}
}
