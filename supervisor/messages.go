package supervisor

import (
	"context"
	"io"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/message"
	"github.com/drover/drover/supervisor/internal/ops"
)

// Messages delivers text to agents through their prompt command: in order, and never twice.
type Messages struct {
	messenger *message.Messenger
	runner    *ops.Runner
}

// Send queues a message. waits says that the caller will wait for the reply.
func (m *Messages) Send(c api.Caller, name, text string, waits bool) (api.Operation, error) {
	record, err := m.messenger.Send(c, message.Message{To: name, Text: text, Waits: waits})
	return visibleTo(c, record), err
}

// Reply checks that the caller may read a message's reply. copyTo then writes it from that byte on, as it
// arrives, until the message has ended.
func (m *Messages) Reply(c api.Caller, id string, offset int) (copyTo func(context.Context, io.Writer) error, err error) {
	record, err := m.runner.GetFor(c, id)
	switch {
	case err != nil:
		return nil, err
	case record.Kind != api.KindMessage:
		return nil, api.Errorf(api.NotFound, "%s is not a message, so it has no reply", id)
	case !ops.ReadsMessage(c, record):
		return nil, api.Errorf(api.Forbidden, "only its sender and admins may read the reply to %s", id)
	}
	return func(ctx context.Context, w io.Writer) error { return m.messenger.CopyReply(ctx, id, offset, w) }, nil
}
