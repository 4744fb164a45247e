package cli

import (
	"bytes"
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/terminal"
)

// liveReply prints a message's reply as it is written. Whatever the stream did not deliver is printed from the
// stored reply at the end, so a stream that breaks loses nothing and repeats nothing.
type liveReply struct {
	*app
	printed []byte
}

// follow returns when the message has ended, the stream has broken, or it is time to look at the operation again.
func (l *liveReply) follow(ctx context.Context, op api.Operation) {
	if l.json || op.Result.Exchange == nil || op.State != api.OpRunning {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, repeatEvery)
	defer cancel()
	_ = l.api.Reply(ctx, op.ID, len(l.printed), l) // reading the operation tells of any trouble that lasts
}

func (l *liveReply) Write(p []byte) (int, error) {
	l.printed = append(l.printed, p...)
	if terminal.Is(l.stdout.Raw) {
		return l.stdout.Write(p)
	}
	l.stdout.WriteRaw(string(p))
	return len(p), l.stdout.Err()
}

// rest returns an operation that has ended, without the part of its reply that was printed.
func (l *liveReply) rest(op api.Operation) api.Operation {
	if len(l.printed) == 0 {
		return op
	}
	rest, stored := bytes.CutPrefix(op.Result.Exact(), l.printed)
	if !stored {
		rest = nil
	}
	if len(rest) == 0 {
		l.endLine()
	}
	if !stored {
		l.warn("drover lost the reply while it was being written, so what was printed may be incomplete")
	}
	if op.Result.Exchange != nil {
		exchange := *op.Result.Exchange
		exchange.Reply, exchange.ReplyBase64 = string(rest), nil
		op.Result.Exchange = &exchange
	}
	return op
}

// endLine keeps what follows on a terminal off the reply's last line.
func (l *liveReply) endLine() {
	if len(l.printed) > 0 && !bytes.HasSuffix(l.printed, []byte("\n")) && terminal.Is(l.stdout.Raw) {
		l.printf("")
	}
}
