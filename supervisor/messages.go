package supervisor

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/message"
)

// Messages delivers text to agents through their prompt command: in order, and never twice.
type Messages struct{ messenger *message.Messenger }

// Send queues a message. waits says that the caller will wait for the reply.
func (m *Messages) Send(c api.Caller, name, text string, waits bool) (api.Operation, error) {
	record, err := m.messenger.Send(c, message.Message{To: name, Text: text, Waits: waits})
	return shown(c, record), err
}
