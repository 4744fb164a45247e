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

// copyReply writes a message's reply from that byte on, as it arrives, until the message has ended. These are the
// bytes that are stored. A slow reader holds nothing up.
func (m *Messenger) copyReply(ctx context.Context, id string, offset int, w io.Writer) error {
	send := func(all []byte) error {
		if len(all) <= offset {
			return nil
		}
		n, err := w.Write(all[offset:])
		offset += n
		return err
	}
	op, reply := m.Runner.Op(id), m.replyOf(id)
	if op != nil {
		defer op.AddWaiter()()
	}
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
	record, _, err := m.Runner.Get(id)
	switch {
	case err != nil:
		return err
	case !record.State.Final():
		return ops.ErrShutdown
	}
	return send(record.Result.Exact())
}

// Reply checks that the caller may read a message's reply. copyTo then writes it from that byte on, as it
// arrives, until the message has ended.
func (m *Messenger) Reply(c api.Caller, id string, offset int) (copyTo func(context.Context, io.Writer) error, err error) {
	record, err := m.Runner.GetFor(c, id)
	switch {
	case err != nil:
		return nil, err
	case record.Kind != api.KindMessage:
		return nil, api.Errorf(api.NotFound, "%s is not a message, so it has no reply", id)
	case !ops.ReadsMessage(c, record):
		return nil, api.Errorf(api.Forbidden, "only its sender and admins may read the reply to %s", id)
	}
	return func(ctx context.Context, w io.Writer) error { return m.copyReply(ctx, id, offset, w) }, nil
}
