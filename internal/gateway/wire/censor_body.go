package wire

import (
	"bytes"
	"io"
	"net/http"
	"sync"
)

const (
	maxHeld      = 1 << 20 // of one line of an error
	maxEventName = 32
)

// censoredBody passes a reply on as it comes, until an error begins in it. From there on it holds each line
// back until that is whole, since the key may be split between two reads.
type censoredBody struct {
	io.ReadCloser
	censor *Censor

	inError   bool
	lineStart []byte
	events    events
	json      scanner[censoredBody]

	held, ready []byte
	err         error
}

// Body censors the body of a reply that has that status. Outside an error it hides only the whole of a long key,
// since the rest is what the model wrote.
func (c *Censor) Body(body io.ReadCloser, status int) io.ReadCloser {
	b := &censoredBody{ReadCloser: body, censor: c, inError: status >= http.StatusMultipleChoices}
	b.json.root, b.json.into = errorFields(), b
	b.json.reset()
	return b
}

var errorFields = sync.OnceValue(func() *field[censoredBody] {
	anything := field[censoredBody]{begin: func(b *censoredBody, _ bool) { b.inError = true }}
	onlyText := field[censoredBody]{begin: func(b *censoredBody, isText bool) { b.inError = b.inError || isText }}
	kind := field[censoredBody]{value: func(b *censoredBody, v []byte) { b.inError = b.inError || namesError(v) }}
	return compile(
		schema[censoredBody]{"error": anything, "errors": anything}.under("", "response.", "choices.", "interaction."),
		schema[censoredBody]{"detail": anything, "message": onlyText, "msg": onlyText, "reason": onlyText, "error_description": onlyText, "type": kind, "object": kind})
})

func namesError(name []byte) bool {
	return bytes.Contains(name, []byte("error")) || bytes.Contains(name, []byte("response.failed"))
}

func (b *censoredBody) Read(p []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil {
		var n int
		n, b.err = b.ReadCloser.Read(p)
		good := b.beforeError(p[:n])
		passed := p[:good]
		if len(b.held) > 0 && good > 0 {
			passed, b.held = append(b.held, passed...), nil
		}
		b.censor.whole(passed, distinctKey)
		sure := len(passed) - b.censor.begunAtEnd(passed) // the rest of the key may come with the next read
		b.held = append(b.held, passed[sure:]...)
		b.hold(p[good:n])
		if sure > 0 && len(passed) == good {
			return sure, nil
		}
		b.ready = append(passed[:sure:sure], b.ready...)
	}
	if len(b.ready) == 0 {
		return 0, b.err
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}

// beforeError returns how much of p comes before the line in which an error begins.
func (b *censoredBody) beforeError(p []byte) (n int) {
	for n < len(p) && !b.inError {
		end := n + lineEnd(p[n:])
		line := p[n:min(end+1, len(p))]
		b.events.write(line, &b.json)
		b.lineStart = append(b.lineStart, line[:min(len(line), maxEventName-len(b.lineStart))]...)
		if b.inError = b.inError || bytes.HasPrefix(b.lineStart, []byte("event:")) && namesError(b.lineStart); b.inError {
			break
		}
		if n += len(line); end < len(p) {
			b.lineStart = b.lineStart[:0]
		}
	}
	return n
}

// hold takes a piece of an error, and makes its whole lines ready.
func (b *censoredBody) hold(p []byte) {
	b.held = append(b.held, p...)
	end := len(b.held)
	if b.err == nil && end < maxHeld {
		i := bytes.LastIndexAny(p, "\r\n")
		if i < 0 {
			return
		}
		end -= len(p) - i - 1
	}
	b.ready, b.held = b.censor.anyForm(b.held[:end]), b.held[end:]
}
