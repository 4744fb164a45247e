package spec

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

// Checkpoint says which of an agent's data is saved, and when. `checkpoint: true` is the zero value.
type Checkpoint struct {
	Paths   []string     `json:"paths,omitempty"`   // in the container, clean and sorted; none means every mount that can be covered
	Exclude []string     `json:"exclude,omitempty"` // as in .gitignore, so their order counts
	Every   api.Duration `json:"every,omitempty"`
	Keep    int          `json:"keep,omitempty"`
	MaxSize int64        `json:"max_size,omitempty"` // in bytes
}

// Interval is the time between scheduled checkpoints. By default there are none.
func (c Checkpoint) Interval() (every time.Duration, scheduled bool) {
	return time.Duration(c.Every), c.Every > 0
}

// Kept is how many scheduled checkpoints are kept.
func (c Checkpoint) Kept() int { return cmp.Or(c.Keep, 7) }

// checkpoint decodes the setting, which is true, false or a mapping.
func (p *parser) checkpoint(key string, value any) *Checkpoint {
	var c Checkpoint
	if on, ok := boolean(value); ok && on {
		return &c
	} else if ok {
		return nil
	}
	if _, ok := value.(map[string]any); !ok {
		p.refuse(key, "%s is not true, false or a mapping, such as {paths: [/data]}", show(value))
	}
	p.fill(key, value, c.fields())
	if c.Every > 0 && time.Duration(c.Every) < time.Second {
		p.refuse(key+".every", "%s is less than 1s; write 0s for no schedule", time.Duration(c.Every))
	}
	for i, name := range c.Paths {
		c.Paths[i] = path.Clean(name)
	}
	c.Paths = sorted(c.Paths)
	for _, pattern := range c.Exclude {
		if problem := patternProblem(pattern); problem != "" {
			p.refuse(key+".exclude", "%q %s", pattern, problem)
		}
	}
	return &c
}

// patternProblem says why a pattern would match nothing, if so. A restore would then overwrite the files that it was meant to protect.
func patternProblem(pattern string) string {
	name := strings.Trim(strings.TrimPrefix(pattern, "!"), "/")
	if strings.TrimSpace(name) == "" || strings.Contains(name, "\n") {
		return "is not one pattern as in .gitignore, such as cache or *.log"
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "." || part == ".." {
			return "would match nothing: as in .gitignore, a pattern has no . or .. in its path"
		}
		if _, err := path.Match(part, ""); err != nil {
			return `has a [ that is not closed, or ends in \; write \[ for the character itself`
		}
	}
	return ""
}
