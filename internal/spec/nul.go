package spec

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// refuseNUL refuses a NUL in the encoded spec of the service being converted. The kernel takes none in a variable,
// an argument or a path, and the engine's error would quote the whole value, which may be a secret.
func (p *parser) refuseNUL(encoded []byte) {
	if !bytes.Contains(encoded, []byte(`\u0000`)) {
		return
	}
	var tree any
	if key, found := findNUL("", *must(&tree, json.Unmarshal(encoded, &tree))); found {
		p.refuse(strings.TrimPrefix(key, "."), "it holds a NUL character (U+0000), which a container cannot be given; remove it, or encode the value as base64")
	}
}

// findNUL returns the key, at or below the given one, whose name or value holds a NUL.
func findNUL(key string, value any) (string, bool) {
	if key == ".labels" || key == ".secrets.content" || key == ".configs.content" { // these may hold any bytes
		return "", false
	}
	switch value := value.(type) {
	case string:
		return key, strings.ContainsRune(value, 0)
	case []any:
		for _, item := range value {
			if at, found := findNUL(key, item); found {
				return at, true
			}
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if strings.ContainsRune(name, 0) {
				return key, true
			}
			if at, found := findNUL(key+"."+name, value[name]); found {
				return at, true
			}
		}
	}
	return "", false
}
