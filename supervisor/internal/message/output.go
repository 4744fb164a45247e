package message

import (
	"bytes"
	"strings"
)

const (
	maxStderr = 16 << 10
	maxTail   = 8 << 10
)

// Output is what a command left.
type Output struct {
	Exit           *int // unless it is 0 or unknown
	stdout, stderr capped
	notes          []string
}

// LastLines returns the end of both streams, since a command that fails may give its cause on either.
func (o *Output) LastLines() string {
	var lines string
	for _, tail := range [][]byte{o.stdout.tail, o.stderr.tail} {
		if text := strings.TrimSpace(string(tail)); text != "" {
			lines += text + "\n"
		}
	}
	return strings.ToValidUTF8(lines, "\uFFFD")
}

// capped keeps the beginning and the end of a stream, and swallows the rest.
type capped struct {
	kept  bytes.Buffer
	tail  []byte
	limit int
	cut   bool
}

func (c *capped) Write(p []byte) (int, error) {
	room := min(len(p), c.limit-c.kept.Len())
	c.cut = c.cut || room < len(p)
	c.kept.Write(p[:room])
	c.tail = append(c.tail, p...)
	c.tail = c.tail[max(0, len(c.tail)-maxTail):]
	return len(p), nil
}

func (c *capped) Bytes() []byte  { return c.kept.Bytes() }
func (c *capped) String() string { return c.kept.String() }
