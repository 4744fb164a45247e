package spec

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/gowebpki/jcs"
)

// Hash identifies all of a spec that takes a new container to change: SHA-256 over its RFC 8785 JSON.
// It is the same in every release of drover.
func (s Spec) Hash() string {
	s.Settings = Settings{API: s.UsesAPI()}
	s.PullPolicy, s.DependsOn, s.Definitions, s.Origin = "", nil, Definitions{}, Origin{}
	s.FileImage, s.SafeDefaults = "", false
	s.Volumes = slices.Clone(s.Volumes)
	for i := range s.Volumes {
		s.Volumes[i].CreatePath = false // all that tells a bind's short syntax from its long one
	}
	sum := sha256.Sum256(must(jcs.Transform(s.encode())))
	return hex.EncodeToString(sum[:])
}

// Equal compares everything, hashed or not.
func (s Spec) Equal(other Spec) bool { return bytes.Equal(s.encode(), other.encode()) }

// Changed returns the paths of the Compose keys that differ, in order. It holds no values, which may be secrets.
func Changed(old, next Spec) []string {
	return sorted(differences("", old.tree(), next.tree()))
}

// tree is the spec as plain JSON values, less its Origin and FileImage, which no key in a file sets.
func (s Spec) tree() any {
	off := s.Settings.Off
	s.Origin, s.FileImage, s.Settings.Off, s.SafeDefaults = Origin{}, "", nil, false
	var tree map[string]any
	must(tree, json.Unmarshal(s.encode(), &tree))
	for _, key := range off {
		tree[SettingsKey+"."+key] = false
	}
	return tree
}

func differences(path string, old, next any) []string {
	oldKeys, oldIsObject := old.(map[string]any)
	nextKeys, nextIsObject := next.(map[string]any)
	if !oldIsObject && !nextIsObject {
		if reflect.DeepEqual(old, next) {
			return nil
		}
		return []string{path}
	}
	if path != "" {
		path += "."
	}
	var paths []string
	for _, key := range sorted(slices.AppendSeq(slices.Collect(maps.Keys(oldKeys)), maps.Keys(nextKeys))) {
		was, inOld := oldKeys[key]
		is, inNext := nextKeys[key]
		below := differences(path+key, was, is)
		if below == nil && inOld != inNext { // a key without a value came or went
			below = []string{path + key}
		}
		paths = append(paths, below...)
	}
	return paths
}

func (s Spec) encode() []byte { return must(json.Marshal(s)) }

// must is for encoding a Spec, which holds nothing that JSON cannot express.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sorted returns a set as a list in order.
func sorted(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
