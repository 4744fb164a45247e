package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// AskForUsage returns a chat request that also asks for its stream's usage, or nil if body is not one.
func AskForUsage(body []byte) []byte {
	var request, options map[string]json.RawMessage
	if json.Unmarshal(body, &request) != nil || request == nil {
		return nil
	}
	if own := request["stream_options"]; own != nil && json.Unmarshal(own, &options) != nil {
		return nil
	}
	if options == nil {
		options = map[string]json.RawMessage{}
	}
	options["include_usage"] = json.RawMessage("true")
	request["stream_options"] = encodeMembers(options)
	return encodeMembers(request)
}

func encodeMembers(object map[string]json.RawMessage) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(object) // each member has been parsed
	return text.Bytes()
}

// WithoutUsageEvent takes out of a chat stream the event that AskForUsage adds. That has no choices, which
// breaks a client that does not expect it.
func WithoutUsageEvent(stream io.ReadCloser) io.ReadCloser {
	return &usageFilter{Closer: stream, lines: bufio.NewReader(stream)}
}

type usageFilter struct {
	io.Closer
	lines   *bufio.Reader
	ready   bytes.Buffer
	midLine bool // of one that is too long to be the event
	dropped bool // the line before, so the empty one that ends its event goes too
	err     error
}

func (f *usageFilter) Read(p []byte) (int, error) {
	for f.err == nil && (f.ready.Len() == 0 || f.ready.Len() < len(p) && f.lineWaits()) {
		line, err := f.lines.ReadSlice('\n')
		endsDropped := f.dropped && len(bytes.TrimSpace(line)) == 0
		if f.dropped = !f.midLine && isUsageEvent(line); !f.dropped && !endsDropped {
			f.ready.Write(line)
		}
		if f.midLine = errors.Is(err, bufio.ErrBufferFull); !f.midLine {
			f.err = err
		}
	}
	if f.ready.Len() == 0 {
		return 0, f.err
	}
	return f.ready.Read(p)
}

func (f *usageFilter) lineWaits() bool {
	waiting, _ := f.lines.Peek(f.lines.Buffered()) // never more than there is
	return bytes.IndexByte(waiting, '\n') >= 0
}

func isUsageEvent(line []byte) bool {
	data, isData := bytes.CutPrefix(line, []byte(dataPrefix))
	if !isData || !bytes.Contains(data, []byte(`_tokens"`)) {
		return false
	}
	var event struct {
		Choices      []struct{}
		Usage, Error *struct{}
	}
	return json.Unmarshal(data, &event) == nil && len(event.Choices) == 0 && event.Usage != nil && event.Error == nil
}
