package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	pieceLength = 10 // this much of a key, in a row, is taken to be the key
	edgeLength  = 4  // providers show this much of a key's ends
	distinctKey = 20 // a shorter key, such as "sk-no-key-required", may be in a text by chance
)

const escape = `\\+u[[:xdigit:]]{4}|\\+/|%(?:25)*[[:xdigit:]]{2}|&#?\w+;`

var (
	escapes = regexp.MustCompile(escape)
	// Any other escape matches by itself, so that it is never cut in half.
	words = regexp.MustCompile(`(?:` + escape + `|[^\s"'` + "`" + `\\<>,:;(){}\[\]=&?])+|\\.`)
	masks = regexp.MustCompile(`[*…•]+|\.{2,}|x{3,}`)
)

// Censor writes stars over a key in what a provider says. Lengths do not change, and JSON stays valid.
type Censor struct {
	key    string          // in lower case, as are the pieces
	exact  [][]byte        // the key as it is, and as JSON writes it
	pieces map[string]bool // of the key, of its base64 and of its hex
}

// NewCensor returns the censor of a key that is not empty.
func NewCensor(key string) *Censor {
	quoted, _ := json.Marshal(key) // a string always encodes
	c := &Censor{key: strings.ToLower(key), exact: [][]byte{[]byte(key), quoted[1 : len(quoted)-1]}, pieces: map[string]bool{}}
	forms := []string{key, hex.EncodeToString([]byte(key))}
	for skip := range min(3, len(key)) { // base64 depends on how much came before the key
		forms = append(forms, base64.RawStdEncoding.EncodeToString([]byte(key[skip:])), base64.RawURLEncoding.EncodeToString([]byte(key[skip:])))
	}
	for _, form := range forms {
		for form = strings.ToLower(form); len(form) >= pieceLength; form = form[1:] {
			c.pieces[form[:pieceLength]] = true
		}
	}
	return c
}

// Header censors a reply's headers.
func (c *Censor) Header(h http.Header) {
	for name, values := range h {
		if name == "Content-Length" {
			continue
		}
		for i, value := range values {
			values[i] = string(c.anyForm([]byte(value)))
		}
	}
}

// anyForm is for errors. It hides each word that holds the key or a part of it, masked, escaped or encoded.
func (c *Censor) anyForm(text []byte) []byte {
	c.whole(text, pieceLength)
	for _, at := range words.FindAllIndex(text, -1) {
		if word := text[at[0]:at[1]]; c.reveals(string(word)) {
			star(word)
		}
	}
	return text
}

// whole hides the key itself, if it has at least that length.
func (c *Censor) whole(text []byte, least int) {
	if len(c.key) < least {
		return
	}
	for _, form := range c.exact {
		for rest := text; ; {
			i := bytes.Index(rest, form)
			if i < 0 {
				break
			}
			star(rest[i : i+len(form)])
			rest = rest[i+len(form):]
		}
	}
}

// begunAtEnd returns how many bytes at the end of a text could be the start of a long key.
func (c *Censor) begunAtEnd(text []byte) int {
	if key := c.exact[0]; len(key) >= distinctKey {
		for n := min(len(text), len(key)-1); n > 0; n-- {
			if bytes.HasSuffix(text, key[:n]) {
				return n
			}
		}
	}
	return 0
}

func (c *Censor) reveals(word string) bool {
	word = strings.ToLower(escapes.ReplaceAllStringFunc(word, decodeEscape))
	for rest := word; len(rest) >= pieceLength; rest = rest[1:] {
		if c.pieces[rest[:pieceLength]] {
			return true
		}
	}
	parts := masks.Split(word, -1)
	return slices.ContainsFunc(parts, func(part string) bool {
		part = strings.TrimRight(part, ".!")
		isEdge := len(part) >= edgeLength && (strings.HasPrefix(c.key, part) || strings.HasSuffix(c.key, part))
		return part == c.key || isEdge && (len(parts) > 1 || len(c.key) >= distinctKey)
	})
}

func decodeEscape(e string) string {
	digits := e[len(e)-2:]
	switch {
	case e[0] == '&':
		return html.UnescapeString(e)
	case digits[1] == '/':
		return "/"
	case e[0] == '\\':
		digits = e[len(e)-4:]
	}
	code, _ := strconv.ParseUint(digits, 16, 16) // the pattern has checked them
	return string(rune(code))
}

func star(text []byte) {
	for i := range text {
		text[i] = '*'
	}
}
