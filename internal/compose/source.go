package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/api"
)

// source is a Compose file, parsed far enough to weigh it and to find a key's line.
type source struct {
	path      string
	text      []byte
	documents []*yaml.Node
}

// sources are in the order in which they override each other.
type sources []source

// read adds a file, and before it those that it includes or extends. Relative paths in it start from dir.
func (all *sources) read(path, dir string, stdin io.Reader, env types.Mapping) (file source, err error) {
	if file.path = path; path == "-" {
		file.text, err = decodeText("standard input", stdin)
	} else if file.path, err = filepath.Abs(path); err == nil {
		file.text, err = readText(file.path)
	}
	if err != nil {
		return file, err
	}
	if err := file.parse(); err != nil {
		return file, fmt.Errorf("%s: %w", file.name(), err)
	}
	at := len(*all)
	*all = append(*all, file) // now, so that a cycle of includes ends; the library reports it
	for _, other := range file.references() {
		if other, _ = template.SubstituteWithOptions(other, env.Resolve, template.WithoutLogging); !filepath.IsAbs(other) {
			other = filepath.Join(dir, other)
		}
		if _, err := os.Stat(other); err != nil || slices.ContainsFunc(*all, func(s source) bool { return s.path == other }) {
			continue // the library knows best where a file is, and says so if it is missing
		}
		if _, err := all.read(other, filepath.Dir(other), nil, env); err != nil {
			return file, err
		}
	}
	*all = append(slices.Delete(*all, at, at+1), file)
	return file, nil
}

func (s *source) parse() error {
	decoder, weights := yaml.NewDecoder(bytes.NewReader(s.text)), map[*yaml.Node]int{}
	for total := 0; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if total += weigh(&document, weights); total > api.MaxApplyBody {
			return fmt.Errorf("%w; look for aliases that multiply", errTooLarge)
		}
		s.documents = append(s.documents, document.Content...)
	}
}

// weigh returns about how many bytes a node takes with its aliases expanded, without expanding them.
func weigh(node *yaml.Node, known map[*yaml.Node]int) int {
	const perNode, tooMuch = 32, api.MaxApplyBody + 1
	if node.Kind == yaml.AliasNode {
		return known[node.Alias]
	}
	if node.Anchor != "" {
		known[node] = tooMuch // for an alias inside its own anchor
	}
	weight := perNode + len(node.Value)
	for _, child := range node.Content {
		weight = min(weight+weigh(child, known), tooMuch)
	}
	if node.Anchor != "" {
		known[node] = weight
	}
	return weight
}

// references returns the paths under `include` and `extends`.
func (s source) references() (paths []string) {
	for _, document := range s.documents {
		var nodes []*yaml.Node
		for _, include := range entries(child(document, "include")) {
			path := child(include.value, "path")
			nodes = append(nodes, include.value, path)
			for _, one := range entries(path) {
				nodes = append(nodes, one.value)
			}
		}
		for _, service := range entries(child(document, "services")) {
			nodes = append(nodes, child(child(service.value, "extends"), "file"))
		}
		for _, node := range nodes {
			if node != nil && node.Kind == yaml.ScalarNode {
				paths = append(paths, node.Value)
			}
		}
	}
	return paths
}

// name is the path as the user would write it.
func (s source) name() string {
	if s.path == "-" {
		return "standard input"
	}
	here, _ := os.Getwd()
	if short, err := filepath.Rel(here, s.path); err == nil && filepath.IsLocal(short) {
		return short
	}
	return s.path
}

// models returns each document as plain values.
func (all sources) models() (models []map[string]any) {
	for _, s := range all {
		for _, document := range s.documents {
			var model map[string]any
			if document.Decode(&model) == nil {
				models = append(models, model)
			}
		}
	}
	return models
}
