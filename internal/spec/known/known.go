// Package known says what drover knows of popular images. It holds only what is harmless if it has gone stale.
package known

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"github.com/distribution/reference"
	"go.yaml.in/yaml/v4"
)

// Kind is what an image is to a stack.
type Kind string

// The kinds.
const (
	Database   Kind = "database"
	Agent      Kind = "agent"
	ModelStore Kind = "model store"
	Proxy      Kind = "proxy" // it resolves names only once
)

// Image is one entry. Its zero value stands for an image of which nothing is known.
type Image struct {
	Name         string   `yaml:"name"` // as x-drover.preset takes it
	Kind         Kind     `yaml:"kind"`
	Repositories []string `yaml:"repositories"` // the last parts of their names
	Variable     string   `yaml:"variable"`     // it names the data's folder, and any image that sets it is one of these
	Checked      string   `yaml:"checked"`      // the day on which the entry was compared with the project's source

	Data        []string `yaml:"data"`         // the folders in which it keeps its own state
	NeverRewind []string `yaml:"never_rewind"` // patterns, as in checkpoint.exclude
	Models      []string `yaml:"models"`       // the folders of its models, which can be downloaded again
	ReadyURL    string   `yaml:"ready_url"`
	Failures    []string `yaml:"failures"` // what it prints when it goes on after a failed start
	Gateway     string   `yaml:"gateway"`  // what to do so that it calls the model gateway
	Advice      string   `yaml:"advice"`   // what else the dry run says

	Version    []string `yaml:"version"`     // the variables and labels in which a database's image tells its version
	MajorParts int      `yaml:"major_parts"` // how many numbers of that make the major version, if more than one
}

//go:embed images.yaml
var file []byte

// All returns every entry.
var All = sync.OnceValue(func() (all []Image) {
	if err := yaml.Unmarshal(file, &all); err != nil {
		panic(err)
	}
	return all
})

// Named returns the entry of that name.
func Named(name string) Image { return find(func(i Image) bool { return i.Name == name }) }

// For returns the entry for an image's reference. sets reports whether the container has a variable.
func For(image string, sets func(variable string) bool) Image {
	repository := Repository(image)
	if strings.HasPrefix(repository, "docker.io/mcp/") { // tools that are named after what they connect to
		return Image{}
	}
	byName := find(func(i Image) bool {
		return slices.ContainsFunc(i.Repositories, func(end string) bool { return strings.HasSuffix("/"+repository, "/"+end) })
	})
	if byName.Name != "" {
		return byName
	}
	return find(func(i Image) bool { return i.Variable != "" && sets(i.Variable) })
}

// Repository returns a reference without its tag and digest.
func Repository(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return image
	}
	return named.Name()
}

func find(matches func(Image) bool) Image {
	if i := slices.IndexFunc(All(), matches); i >= 0 {
		return All()[i]
	}
	return Image{}
}
