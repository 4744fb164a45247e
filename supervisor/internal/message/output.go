package message

import (
	"strings"
	"sync"

	"github.com/drover/drover/internal/tasks/wake"
)

const (
	maxStderr = 16 << 10
	maxTail   = 8 << 10
)

// Output is what a command left.
type Output struct {
	Exit           *int // unless it is 0 or unknown
	stdout, stderr *boundedBuffer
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

// boundedBuffer keeps the beginning and the end of a stream, and swallows the rest. Others may call Bytes while it is written.
type boundedBuffer struct {
	grown wake.Signal
	mu    sync.Mutex
	kept  []byte // only ever appended to
	tail  []byte
	limit int
	cut   bool
}

func (c *boundedBuffer) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.grown.Notify()
	defer c.mu.Unlock()
	room := min(len(p), c.limit-len(c.kept))
	c.cut = c.cut || room < len(p)
	c.kept = append(c.kept, p[:room]...)
	c.tail = append(c.tail, p...)
	c.tail = c.tail[max(0, len(c.tail)-maxTail):]
	return len(p), nil
}

func (c *boundedBuffer) Bytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kept
}

func (c *boundedBuffer) String() string { return string(c.Bytes()) }
