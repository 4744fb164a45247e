package compose

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// Text that is pasted from a web page or a word processor brings characters that look like others, or like nothing.
const (
	invisible = `[\x{A0}\x{1680}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}\p{Cf}]`
	quotes    = `[‘’“”„]`
	dashes    = `[\x{2010}-\x{2015}\x{2212}]`
)

var (
	oddAnywhere = regexp.MustCompile(`(` + invisible + `|` + quotes + `|` + dashes + `|[：，\x{2028}\x{2029}])`)
	// In a value most of these may be intended, as in prose. They are odd only where YAML or a shell expects its own punctuation.
	oddInValue = regexp.MustCompile(`(?:^-?|[:=])(` + invisible + `)|(` + invisible + `)$|(?:^|=)(` + quotes + `)|^(` + dashes + `)| (` + dashes + `)\w|([\x{A0}\x{200B}\x{FEFF}])`)
	oddInName  = regexp.MustCompile(`^[^=]*?(` + invisible + `)[^=]*=`)
	reserved   = regexp.MustCompile("(?:^|[:,\\[-]\\s*|^\\s+)([`@%])")
	tab        = regexp.MustCompile(`(\t)`)
	control    = regexp.MustCompile(`([\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x{84}\x{86}-\x{9F}])`)
	comment    = regexp.MustCompile(`(^|\s)#.*`)
)

// findOdd describes the first character that one of the patterns captures in text, or returns "".
func findOdd(text string, patterns ...*regexp.Regexp) string {
	for _, pattern := range patterns {
		if match := pattern.FindStringSubmatch(text); match != nil {
			r, _ := utf8.DecodeRuneInString(cmp.Or(match[1:]...))
			name, remedy := describe(r)
			return fmt.Sprintf("%s (%U): %s", name, r, remedy)
		}
	}
	return ""
}

func describe(r rune) (name, remedy string) {
	switch {
	case r == '\t':
		return "a tab", "indent with spaces"
	case r == '`':
		return "a backtick", "remove a Markdown fence, or put the value in quotes"
	case r == '@', r == '%':
		return "a value that begins with " + string(r), "put it in quotes"
	case r == 0:
		return "a NUL character", "remove it, or save the file as UTF-8"
	case r == '\u00A0', r == '\u202F':
		return "a non-breaking space", "type a plain space in its place, or remove it"
	case r == '\u200B':
		return "a zero-width space", "remove it"
	case r == '\uFEFF':
		return "a byte-order mark", "remove it"
	case unicode.IsControl(r):
		return "a control character", "remove it"
	case unicode.Is(unicode.Zs, r):
		return "a typographic space", "type a plain space in its place, or remove it"
	case unicode.Is(unicode.Quotation_Mark, r):
		return "a curly quote", "type a straight one in its place"
	case unicode.Is(unicode.Dash, r):
		return "a typographic dash", "type - or -- in its place"
	case unicode.IsPunct(r):
		return "a full-width colon or comma", "type a plain one in its place"
	}
	return "an invisible character", "remove it"
}

// explainSyntax adds to a syntax error the character that is likely to have caused it.
func (s source) explainSyntax(err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	at := syntax.Mark.Line
	// A line that lost its colon or its indentation shows only at the next one, or at the end of its block.
	odd := cmp.Or(s.findInLines(0, len(s.text), false, control), s.oddLine(at, at, true), s.oddLine(at-1, at, false), s.oddLine(cmp.Or(syntax.ContextMark.Line, at), at, false))
	if strings.Contains(syntax.Message, "cannot start any token") {
		odd = cmp.Or(s.findInLines(at, at, true, reserved), odd)
	}
	if odd == "" {
		return err
	}
	return fmt.Errorf("%s (%w)", odd, err)
}

// oddLine describes the first odd character in a range of lines, comments aside. A tab counts only on the line of a syntax error.
func (s source) oddLine(first, last int, withTabs bool) string {
	if withTabs {
		return s.findInLines(first, last, true, tab, oddAnywhere)
	}
	return s.findInLines(first, last, true, oddAnywhere)
}

func (s source) findInLines(first, last int, skipComments bool, patterns ...*regexp.Regexp) string {
	number := 0
	for line := range strings.Lines(string(s.text)) {
		if number++; number < first || number > last {
			continue
		}
		if skipComments {
			line = comment.ReplaceAllString(line, "$1")
		}
		if odd := findOdd(line, patterns...); odd != "" {
			return fmt.Sprintf("line %d has %s", number, odd)
		}
	}
	return ""
}

// oddValues warns of the odd characters that YAML silently accepts as part of a key or of a value.
func (all sources) oddValues() (warnings []string) {
	for _, s := range all {
		var visit func(node *yaml.Node, pattern *regexp.Regexp)
		visit = func(node *yaml.Node, pattern *regexp.Regexp) {
			if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) == 0 && !isASCII(node.Value) {
				if odd := findOdd(node.Value, pattern); odd != "" {
					warnings = append(warnings, fmt.Sprintf("%s, line %d has %s", s.name(), node.Line, odd))
				}
			}
			for i, inner := range node.Content {
				if node.Kind == yaml.MappingNode && i%2 == 0 {
					visit(inner, oddAnywhere)
				} else {
					visit(inner, oddInValue)
				}
			}
		}
		for _, document := range s.documents {
			visit(document, oddInValue)
		}
	}
	return warnings
}

// oddVariables does the same for a file of variables.
func oddVariables(path, text string) (warnings []string) {
	for i, line := range strings.Split(text, "\n") {
		if isASCII(line) {
			continue
		}
		if odd := findOdd(comment.ReplaceAllString(line, ""), oddInName, oddInValue); odd != "" {
			warnings = append(warnings, fmt.Sprintf("%s, line %d has %s", path, i+1, odd))
		}
	}
	return warnings
}

func isASCII(text string) bool { return utf8.RuneCountInString(text) == len(text) }
