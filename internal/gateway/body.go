package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/drover/drover/internal/gateway/wire"
)

// requestBody reads a request's body as the transport sends it, which it does in a goroutine of its own.
type requestBody struct {
	from       io.Reader
	compressed bool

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
	if b.compressed || route.Kind != wire.Inference && route.Kind != wire.Embedding {
		return
	}
	calls := make([]wire.ToolCall, len(awaited))
	for i, c := range awaited {
		calls[i] = c.ToolCall
	}
	b.reader = wire.NewRequest(route.API, calls)
	b.reader.Model = route.Model
}

func (b *requestBody) Read(p []byte) (int, error) {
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

func (b *requestBody) size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.n
}

func (b *requestBody) model() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		return ""
	}
	return b.reader.Model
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
	call   *call
	client context.Context
}

func (b replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	c := b.call
	_, _ = c.reply.Write(p[:n]) // never fails
	c.noteProgress()
	c.complete = errors.Is(err, io.EOF)
	c.broken = err != nil && !c.complete && b.client.Err() == nil
	return n, err
}
