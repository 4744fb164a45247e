package message

import (
	"context"
	"io"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/ops"
)

// replyOf returns where an unfinished message's reply is written, or nil.
func (m *Messenger) replyOf(id string) *boundedBuffer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.replies[id]
}

// openReply makes a message's reply readable until the message ends.
func (m *Messenger) openReply(op *ops.Op) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replies[op.ID] = &boundedBuffer{limit: api.MaxReply}
	op.AtEnd(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.replies, op.ID)
	})
}

// CopyReply writes a message's reply from that byte on, as it arrives, until the message has ended. These are the
// bytes that are stored. A slow reader holds nothing up.
func (m *Messenger) CopyReply(ctx context.Context, id string, offset int, w io.Writer) error {
	send := func(all []byte) error {
		if len(all) <= offset {
			return nil
		}
		n, err := w.Write(all[offset:])
		offset += n
		return err
	}
	op, reply := m.runner.Op(id), m.replyOf(id)
	for live := op != nil && reply != nil; live; {
		grown := reply.grown.Next()
		if err := send(reply.Bytes()); err != nil {
			return err
		}
		select {
		case <-grown:
		case <-op.Done():
			live = false
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	record, _, err := m.runner.Get(id)
	switch {
	case err != nil:
		return err
	case !record.State.Final():
		return ops.ErrShutdown
	}
	return send(record.Result.Exact())
}
