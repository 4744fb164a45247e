package doctor

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

// and lists words as a sentence does.
func and(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}

func size(bytes int64) string { return units.BytesSize(float64(bytes)) }

var plain = regexp.MustCompile(`^[a-zA-Z/][\w./-]*$`)

// yamlText writes a value so that Compose reads it back as it is.
func yamlText(text string) string {
	if plain.MatchString(text) {
		return text
	}
	return strings.ReplaceAll(strconv.Quote(text), "$", "$$")
}

func yamlList(items []string) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, yamlText(item))
	}
	return "[" + strings.Join(texts, ", ") + "]"
}
