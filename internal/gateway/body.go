package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/drover/drover/internal/gateway/wire"
)

const (
	readAheadStep = 64 << 10  // where a request does not give its length
	maxReadStep   = 1 << 20   // where it does, since it may never send that much
	maxReadAhead  = 32 << 20  // of one request
	readAheadRoom = 256 << 20 // of all requests
)

// requestBody reads a request's body as the transport sends it, which it does in a goroutine of its own.
type requestBody struct {
	from       io.Reader
	compressed bool
	whole      []byte       // if it was read ahead; used only by the goroutine that handles the request
	ahead      bytes.Buffer // read, and not yet sent
	room       *semaphore.Weighted
	held       int64 // of room

	mu     sync.Mutex
	reader *wire.Request // nil if there is nothing to learn
	n      int64
	err    error // io.EOF once all of it is read
}

func (b *requestBody) watch(r *http.Request, route wire.Route, awaited []*toolCall) {
	encoding := r.Header.Get("Content-Encoding")
	b.from, b.compressed = r.Body, encoding != "" && encoding != "identity"
	if r.ContentLength == 0 {
		b.err = io.EOF
	}
	if b.compressed || route.Kind == wire.Probe || route.Kind == wire.Poll {
		return
	}
	calls := make([]wire.ToolCall, len(awaited))
	for i, c := range awaited {
		calls[i] = c.ToolCall
	}
	b.reader = wire.NewRequest(route.API, calls)
	b.reader.Model = route.Model
}

// readAhead reads the body before it is sent, to learn what it asks for. It stops where it would hold too much, and
// the rest is then read as it passes.
func (b *requestBody) readAhead(room *semaphore.Weighted, length int64) {
	var read []byte
	step := int64(readAheadStep)
	if length > 0 {
		step = min(length, maxReadStep-1) + 1 // with room to meet its end
	}
	for b.room = room; b.ended() == nil && b.held < maxReadAhead && room.TryAcquire(step); {
		b.held += step
		read = slices.Grow(read, int(step))
		for int64(len(read)) < b.held && b.ended() == nil {
			n, _ := b.fetch(read[len(read):b.held]) // ended has the error
			read = read[:len(read)+n]
		}
	}
	if b.ahead = *bytes.NewBuffer(read); b.complete() && !b.compressed {
		b.whole = read
	}
}

// release lets go of what was read ahead.
func (b *requestBody) release() {
	if b.held > 0 {
		b.room.Release(b.held)
		b.whole, b.held = nil, 0
	}
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.ahead.Len() == 0 {
		return b.fetch(p)
	}
	n, err := b.ahead.Read(p)
	if b.ahead.Len() == 0 {
		b.ahead = bytes.Buffer{} // or a long reply would keep it in memory
	}
	return n, err
}

func (b *requestBody) fetch(p []byte) (int, error) {
	if err := b.ended(); err != nil {
		return 0, err
	}
	n, err := b.from.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.n, b.err = b.n+int64(n), err
	if b.reader != nil {
		_, _ = b.reader.Write(p[:n]) // never fails
	}
	return n, err
}

// Close leaves the body to the server, which closes it.
func (b *requestBody) Close() error { return nil }

func (b *requestBody) ended() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

func (b *requestBody) complete() bool { return errors.Is(b.ended(), io.EOF) }

func (b *requestBody) size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.n
}

func (b *requestBody) asked() wire.Asked {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		return wire.Asked{Continues: true} // its size says nothing of the conversation's
	}
	return b.reader.Asked
}

// carries reports whether the request answers the awaited call of that index.
func (b *requestBody) carries(i int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.compressed || b.reader != nil && b.reader.Carries[i]
}

// replyBody reads a reply's body on its way to the agent.
type replyBody struct {
	io.ReadCloser
	call *call
}

func (b replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	c := b.call
	_, _ = c.reply.Write(p[:n])          // never fails
	if len(bytes.TrimSpace(p[:n])) > 0 { // some providers send spaces while a whole reply is being made
		c.replying.Store(true)
	}
	c.noteProgress()
	c.complete = errors.Is(err, io.EOF)
	c.broken = err != nil && !c.complete && c.client.Err() == nil
	return n, err
}

// Close reads on if the agent has hung up, for as long as the call outlasts it: the usage comes last.
func (b replyBody) Close() error {
	if c := b.call; c.client.Err() != nil && !c.complete {
		_, _ = io.Copy(io.Discard, b) // how it ends is noted
	}
	return b.ReadCloser.Close()
}
