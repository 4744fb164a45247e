package wire

import (
	"bytes"
	"encoding/json"
	"strings"
)

const (
	maxValue = 256 // bytes kept of a key or a value
	maxDepth = 16  // of the containers that lead to a wanted field
)

// field is a place in a JSON document, and what to do there. An array's elements are at the array's own place.
type field[T any] struct {
	value func(into *T, value []byte) // gets a string, a number or a boolean; never null
	begin func(into *T, isText bool)  // runs when a string, an object or an array begins
	end   func(into *T)               // runs when an object ends
	text  bool                        // a string here adds to the scanner's text

	name   string
	fields []*field[T] // so few that a map would be slower
}

func (f *field[T]) member(name []byte) *field[T] {
	for _, m := range f.fields {
		if m.name == string(name) {
			return m
		}
	}
	return nil
}

// schema gives fields by their paths, such as "usage.input_tokens".
type schema[T any] map[string]field[T]

// under returns s moved below each of the prefixes, which end in a dot or are empty.
func (s schema[T]) under(prefixes ...string) schema[T] {
	moved := schema[T]{}
	for _, prefix := range prefixes {
		for path, f := range s {
			moved[strings.TrimSuffix(prefix+path, ".")] = f
		}
	}
	return moved
}

// compile joins schemas into one tree.
func compile[T any](schemas ...schema[T]) *field[T] {
	root := &field[T]{}
	for _, s := range schemas {
		for path, f := range s {
			at := root
			for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
				if at.member([]byte(name)) == nil {
					at.fields = append(at.fields, &field[T]{name: name})
				}
				at = at.member([]byte(name))
			}
			at.value, at.begin, at.end, at.text = f.value, f.begin, f.end, f.text
		}
	}
	return root
}

// scanner picks fields out of JSON documents that arrive in pieces. encoding/json cannot: it pulls its input,
// and holds each string whole. The scanner checks no syntax.
type scanner[T any] struct {
	root *field[T]
	into *T
	text int64 // bytes seen in text fields

	open    [maxDepth]container[T]
	depth   int
	skipped int       // open containers in which nothing is wanted
	at      *field[T] // the place of the next value; nil if it is not wanted

	atKey, inString, escaped bool
	kept                     []byte
}

type container[T any] struct {
	field *field[T]
	array bool
}

// reset forgets a document that was left unfinished.
func (s *scanner[T]) reset() {
	s.depth, s.skipped, s.at, s.kept = 0, 0, s.root, s.kept[:0]
	s.atKey, s.inString, s.escaped = false, false, false
}

func (s *scanner[T]) write(p []byte) {
	for i := 0; i < len(p); i++ {
		if s.inString {
			i += s.readString(p[i:])
			continue
		}
		switch c := p[i]; c {
		case '"':
			s.inString, s.kept = true, s.kept[:0]
			s.begin(true)
		case '{', '[':
			s.begin(false)
			s.push(c == '[')
		case '}', ']':
			s.endScalar()
			s.pop()
		case ',':
			s.endScalar()
			s.nextMember()
		case ':', ' ', '\t', '\r', '\n':
		default:
			if s.at != nil && s.at.value != nil {
				s.keep(p[i : i+1])
			}
		}
	}
}

func (s *scanner[T]) begin(isText bool) {
	if s.at != nil && s.at.begin != nil {
		s.at.begin(s.into, isText)
	}
}

// readString reads the part of a string that p holds, and returns the index of its closing quote, or len(p).
func (s *scanner[T]) readString(p []byte) int {
	end := s.closingQuote(p)
	if s.atKey || s.at != nil && s.at.value != nil {
		s.keep(p[:end])
	}
	if s.at != nil && s.at.text {
		s.text += int64(end)
	}
	if end == len(p) {
		return end
	}
	s.inString = false
	switch {
	case s.atKey:
		s.atKey, s.at = false, s.open[s.depth-1].field.member(s.kept)
	case s.at != nil && s.at.value != nil:
		s.at.value(s.into, unescape(s.kept))
	}
	s.kept = s.kept[:0]
	return end
}

// closingQuote jumps from quote to quote, since nearly all of a body's bytes are inside strings.
func (s *scanner[T]) closingQuote(p []byte) int {
	from := 0
	if s.escaped {
		from, s.escaped = 1, false
	}
	for {
		end := len(p)
		if i := bytes.IndexByte(p[from:], '"'); i >= 0 {
			end = from + i
		}
		escaped := false
		for i := end - 1; i >= from && p[i] == '\\'; i-- {
			escaped = !escaped
		}
		if end == len(p) {
			s.escaped = escaped
			return end
		}
		if !escaped {
			return end
		}
		from = end + 1
	}
}

func (s *scanner[T]) keep(p []byte) {
	s.kept = append(s.kept, p[:min(len(p), maxValue-len(s.kept))]...)
}

func (s *scanner[T]) endScalar() {
	if len(s.kept) > 0 && s.at != nil && s.at.value != nil && string(s.kept) != "null" {
		s.at.value(s.into, s.kept)
	}
	s.kept = s.kept[:0]
}

func (s *scanner[T]) push(array bool) {
	s.kept = s.kept[:0]
	if s.at == nil || s.depth == maxDepth {
		s.skipped, s.at, s.atKey = s.skipped+1, nil, false
		return
	}
	s.open[s.depth] = container[T]{s.at, array}
	s.depth++
	s.nextMember()
}

func (s *scanner[T]) nextMember() {
	if s.skipped > 0 || s.depth == 0 {
		return
	}
	if top := s.open[s.depth-1]; top.array {
		s.at, s.atKey = top.field, false
	} else {
		s.at, s.atKey = nil, true
	}
}

func (s *scanner[T]) pop() {
	s.at, s.atKey = nil, false
	if s.skipped > 0 {
		s.skipped--
		return
	}
	if s.depth > 0 {
		s.depth--
		if top := s.open[s.depth]; !top.array && top.field.end != nil {
			top.field.end(s.into)
		}
	}
	if s.depth == 0 {
		s.at = s.root
	}
}

// unescape returns the inside of a JSON string as text, or as it is if it is not valid.
func unescape(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw
	}
	var text string
	if json.Unmarshal([]byte(`"`+string(raw)+`"`), &text) != nil {
		return raw
	}
	return []byte(text)
}
