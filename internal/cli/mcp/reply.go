package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

// The limits of a reply. Texts are shortened first, down to minText, and then lists.
const (
	maxReply = 32 << 10
	maxText  = 24 << 10
	minText  = 512
	maxItems = 200
	maxWord  = 128
)

// Fields, by their names in JSON. One that is in no list is marked as untrusted unless it is a single word,
// so a field that the API gains is safe before it is listed here.
var (
	agentsFields = []string{"logs", "reply", "stderr", "text", "message", "busy_with", "why", "note", "path", "owner", "holder", "model", "printed", "source"}
	ownFields    = []string{"next_step", "request", "spec"} // written by drover, or by whoever may write a spec
	unusedFields = []string{"hash", "prev", "timeline", "reply_base64"}
)

// untrusted is text that a model must not take for an instruction. It is a JSON string, so it cannot break out of this wrapper.
type untrusted struct {
	Text string `json:"untrusted_text"`
	Cut  string `json:"cut,omitempty"`
}

// toolResult is the only way from a tool to the model, so that every reply and every refusal is marked and bounded.
func toolResult(reply any, failure error) (*sdk.CallToolResult, error) {
	if failure != nil {
		reply = explain(failure)
	}
	text, err := render(reply)
	return &sdk.CallToolResult{IsError: failure != nil, Content: []sdk.Content{&sdk.TextContent{Text: text}}}, err
}

type refusal struct {
	Error    *api.Error `json:"error"`
	NextStep string     `json:"next_step,omitempty"`
}

func explain(err error) refusal {
	if errors.Is(err, client.ErrUnreachable) {
		return refusal{api.Errorf("unreachable", "%v", err), "A change may have begun all the same. Call list_operations before you repeat one."}
	}
	if refused, ok := errors.AsType[*api.Error](err); ok {
		return refusal{Error: refused}
	}
	return refusal{Error: api.Errorf(api.Internal, "%v", err)}
}

// render writes a struct as JSON of at most maxReply bytes.
func render(reply any) (string, error) {
	raw, err := json.Marshal(reply)
	if err != nil {
		return "", err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber() // a fence does not fit a float
	if err := decoder.Decode(&tree); err != nil {
		return "", err
	}
	for l := (limits{text: maxText, items: maxItems}); ; {
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(l.value("", tree, false)); err != nil || out.Len() <= maxReply || l.items == 0 {
			return out.String(), err
		}
		if l.text > minText {
			l.text = max(l.text/2, minText)
		} else {
			l.items = l.items * 3 / 4
		}
	}
}

// limits are the most bytes in any text, and the most items in any list.
type limits struct{ text, items int }

// value returns a marked and shortened copy of a field's value. own says that it lies within one of ownFields.
func (l limits) value(field string, value any, own bool) any {
	own = own || slices.Contains(ownFields, field)
	switch value := value.(type) {
	case map[string]any:
		return l.object(value, own)
	case []any:
		items := make([]any, min(len(value), l.items))
		for i := range items {
			items[i] = l.value(field, value[i], own)
		}
		return items
	case string:
		if len(value) > l.text {
			return l.shorten(field, value)
		}
		if !own && (slices.Contains(agentsFields, field) || !isWord(value)) {
			return untrusted{Text: value}
		}
	}
	return value
}

func (l limits) object(fields map[string]any, own bool) map[string]any {
	shown := map[string]any{}
	for name, value := range fields {
		if value == nil || value == "" || slices.Contains(unusedFields, name) {
			continue
		}
		shown[name] = l.value(name, value, own)
		if list, ok := value.([]any); ok && len(list) > l.items {
			shown[name+"_cut"] = fmt.Sprintf("only the first %d of %d are shown", l.items, len(list))
		}
	}
	if shown["items_cut"] != nil {
		delete(shown, "next") // the next page would begin beyond the items that were cut
	}
	return shown
}

// shorten keeps the end of a log and the start of any other text, in whole characters.
func (l limits) shorten(field, text string) untrusted {
	if field == "logs" {
		text = text[runeStart(text, len(text)-l.text):]
		return untrusted{text, fmt.Sprintf("only the last %d bytes are shown", len(text))}
	}
	end := runeStart(text, l.text)
	return untrusted{text[:end], fmt.Sprintf("only the first %d of %d bytes are shown", end, len(text))}
}

// runeStart returns the start of the character that holds byte i, or the text's length if there is no such byte.
func runeStart(text string, i int) int {
	if i >= len(text) {
		return len(text)
	}
	for i > 0 && !utf8.RuneStart(text[i]) {
		i--
	}
	return i
}

// isWord reports whether text looks like a name, an ID, an image or a time.
func isWord(text string) bool {
	return len(text) <= maxWord && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}
