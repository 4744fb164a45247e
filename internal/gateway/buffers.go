package gateway

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

type (
	replyBuffer   = [16 << 10]byte  // held for as long as a reply is open
	requestBuffer = [128 << 10]byte // held while a request is sent
)

var (
	replyPool   = sync.Pool{New: func() any { return new(replyBuffer) }}
	requestPool = sync.Pool{New: func() any { return new(requestBuffer) }}
)

type replyBuffers struct{}

func (replyBuffers) Get() []byte  { return replyPool.Get().(*replyBuffer)[:] }
func (replyBuffers) Put(b []byte) { replyPool.Put((*replyBuffer)(b)) }

func dialProvider(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return providerConn{conn}, nil
}

type providerConn struct{ net.Conn }

// ReadFrom sends a request's body in fewer system calls than io.Copy, and allocates nothing.
func (c providerConn) ReadFrom(body io.Reader) (int64, error) {
	buffer := requestPool.Get().(*requestBuffer)
	defer requestPool.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, buffer[:])
}
