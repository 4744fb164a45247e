package compose

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// The library's time grows with the square of each of these.
const (
	maxAliases   = 10_000 // in one file
	maxVariables = 200    // written ${…}, on one line
)

// checkSeparators limits the number of values in a text before it is parsed, by counting the marks that separate them.
// The YAML parser needs up to a hundred times the text's size in memory.
func checkSeparators(text []byte) error {
	marks := 0
	for _, mark := range []string{"\n", ",", "[", "{", "- ", "? "} {
		marks += bytes.Count(text, []byte(mark))
	}
	if marks > spec.MaxValues {
		return fmt.Errorf("it is over the limit of %d lines, commas, brackets and list entries; split it, or move long text to a file of its own", spec.MaxValues)
	}
	return nil
}

func checkVariables(text string) error {
	for line := range strings.Lines(text) {
		if strings.Count(line, "${") > maxVariables {
			return fmt.Errorf("a line is over the limit of %d variables", maxVariables)
		}
	}
	return nil
}

// sizer measures a file as it is written, which makes it safe to follow its aliases afterwards.
type sizer struct {
	anchors map[*yaml.Node]int // their sizes
	aliases int
	tooDeep *yaml.Node
}

// size returns about how many bytes a node takes with its aliases expanded, without expanding them.
func (s *sizer) size(node *yaml.Node, depth int) int {
	const perNode, tooMuch = 32, api.MaxApplyBody + 1
	if depth > spec.MaxDepth+1 { // the document is a level of its own
		s.tooDeep = cmp.Or(s.tooDeep, node)
		return 0
	}
	if node.Kind == yaml.AliasNode {
		s.aliases++
		return s.anchors[node.Alias]
	}
	if node.Anchor != "" {
		s.anchors[node] = tooMuch // for an alias inside its own anchor
	}
	total := perNode + len(node.Value)
	for _, child := range node.Content {
		total = min(total+s.size(child, depth+1), tooMuch)
	}
	if node.Anchor != "" {
		s.anchors[node] = total
	}
	return total
}

func (s *sizer) check(total int) error {
	switch {
	case s.tooDeep != nil:
		return fmt.Errorf("line %d: it is nested past the limit of %d levels", s.tooDeep.Line, spec.MaxDepth)
	case total > api.MaxApplyBody && s.aliases > 0:
		return fmt.Errorf("%w; look for aliases that multiply", errTooLarge)
	case total > api.MaxApplyBody:
		return errTooLarge
	case s.aliases > maxAliases:
		return fmt.Errorf("it is over the limit of %d aliases", maxAliases)
	}
	return nil
}

// count adds a file's values to a tally, with its aliases followed and its variables filled in.
func (s source) count(tally *spec.Tally) error {
	for _, document := range s.documents {
		if err := s.countValue(tally, nil, 0, document); err != nil {
			return err
		}
	}
	return nil
}

func (s source) countValue(tally *spec.Tally, path []string, index int, node *yaml.Node) error {
	if err := checkVariables(node.Value); err != nil {
		return s.pastLimit(node, "%v", err)
	}
	text := s.expand(node.Value)
	name := text // a name alone, as under `environment`, stands for the variable's value
	if node.ShortTag() == "!!null" && len(path) > 0 {
		name = path[len(path)-1]
	}
	named, _ := s.env(name)
	if refusal := tally.Add(path, index, text); refusal != nil {
		return s.pastLimit(node, "%s", refusal.Message)
	}
	if refusal := tally.AddBytes(path, len(named)); refusal != nil {
		return s.pastLimit(node, "%s", refusal.Message)
	}
	for i, e := range entries(node) {
		if err := s.countValue(tally, append(path, e.key), i, e.value); err != nil {
			return err
		}
	}
	return nil
}

func (s source) pastLimit(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s, line %d: %s", s.name(), node.Line, fmt.Sprintf(format, args...))
}
