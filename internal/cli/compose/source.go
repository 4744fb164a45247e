package compose

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/api"
)

// source is a Compose file, parsed far enough to measure it and to find a key's line.
type source struct {
	scope
	path      string
	text      []byte
	documents []*yaml.Node
	services  map[string]*yaml.Node
	size      int // about how many bytes it takes with its aliases expanded
}

// sources are in the order in which they override each other.
type sources []source

func (s *source) parse() error {
	if err := checkSeparators(s.text); err != nil {
		return err
	}
	s.services = map[string]*yaml.Node{}
	text := s.text
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		// Without a document marker, the parser buffers every token of a JSON file, in case the whole object is a key.
		text = append([]byte("--- "), text...)
	}
	decoder, measure := yaml.NewDecoder(bytes.NewReader(text)), sizer{anchors: map[*yaml.Node]int{}}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return s.explainSyntax(err)
		}
		s.size += measure.size(&document, 0)
		if err := measure.check(s.size); err != nil {
			return err
		}
		for _, top := range document.Content {
			s.documents = append(s.documents, top)
			for _, service := range entries(child(top, "services")) {
				if s.services[service.key] == nil {
					s.services[service.key] = service.value
				}
			}
		}
	}
}

// expand fills in a value's variables. It stops filling them in once the value is past every limit, and leaves
// mistakes to the library.
func (s source) expand(text string) string {
	if !strings.Contains(text, "$") || checkVariables(text) != nil {
		return text
	}
	size := 0
	expanded, _ := template.Substitute(text, func(name string) (string, bool) {
		if size > api.MaxApplyBody {
			return "", true
		}
		value, set := s.env(name)
		size += len(value)
		return value, set
	})
	return expanded
}

// paths returns the path that a node holds, or its list of them, as absolute paths.
func (s source) paths(node *yaml.Node) (paths []string) {
	if node == nil || node.Kind == yaml.MappingNode {
		return nil
	}
	for _, e := range append(entries(node), entry{value: node}) {
		if path := s.expand(e.value.Value); filepath.IsAbs(path) {
			paths = append(paths, filepath.Clean(path))
		} else if path != "" {
			paths = append(paths, filepath.Join(s.dir, path))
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
