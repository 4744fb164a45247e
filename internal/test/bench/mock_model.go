package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	paceHeader = "Bench-Pace" // the time between a reply's events; without it, the reply has no text

	replyStart = "event: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":50000,\"output_tokens\":1}}}\n\n"
	textStart  = `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"`
	textEnd    = `"}}`
	replyEnd   = "event: message_delta\ndata: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":9}}\n\n"
)

// mockModel is both ends of a call: a provider that streams as Anthropic does, and its client. They share a clock, so
// each event's text is the time at which it was sent.
type mockModel struct {
	began  time.Time
	client *http.Client
	body   []byte
	ending atomic.Bool // ends the paced replies
}

// newMockModel's request is a 200 KB conversation, of source code in tool results.
func newMockModel() *mockModel {
	code := strings.Repeat(`\tif err := open(\"some/file.go\"); err != nil {\n\t\treturn wrap(err)\n\t}\n`, 24)
	body := []byte(`{"max_tokens":1024,"messages":[`)
	for i := 0; len(body) < 200_000; i++ {
		body = fmt.Appendf(body, `{"role":"assistant","content":[{"type":"tool_use","id":"toolu_%024d","name":"read","input":{}}]},`+
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_%024[1]d","content":"%s"}]},`, i, code)
	}
	body = append(body, `{"role":"user","content":"go on"}],"model":"m","stream":true}`...)
	return &mockModel{began: time.Now(), body: body, client: &http.Client{Transport: &http.Transport{}}}
}

// ServeHTTP drops its errors, since the client then finds its reply cut.
func (m *mockModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event string) bool {
		_, err := io.WriteString(w, event)
		return err == nil && http.NewResponseController(w).Flush() == nil
	}
	pace, _ := time.ParseDuration(r.Header.Get(paceHeader))
	for ok := send(replyStart); ok && pace > 0 && !m.ending.Load(); {
		time.Sleep(pace)
		ok = send(fmt.Sprintf("event: content_block_delta\n%s%d%s\n\n", textStart, time.Since(m.began), textEnd))
	}
	send(replyEnd)
}

// call asks the model at base, and calls opened at the reply's first byte. It gives each event's delay in microseconds.
func (m *mockModel) call(ctx context.Context, base string, pace time.Duration, opened func()) (delays []float64, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/v1/messages", bytes.NewReader(m.body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, paceHeader: {pace.String()}}
	resp, err := m.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer also(&err, resp.Body.Close)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the model call got %s", resp.Status)
	}
	reply := bufio.NewReader(resp.Body)
	if _, err := reply.Peek(1); err != nil {
		return nil, err
	}
	opened()
	lines, ended := bufio.NewScanner(reply), false
	for lines.Scan() {
		ended = ended || lines.Text() == "event: message_delta"
		if text, ok := strings.CutPrefix(lines.Text(), textStart); ok {
			sent, err := strconv.ParseInt(strings.TrimSuffix(text, textEnd), 10, 64)
			if err != nil {
				return nil, err
			}
			delays = append(delays, microseconds(time.Since(m.began)-time.Duration(sent)))
		}
	}
	if !ended {
		return nil, errors.Join(errors.New("a reply was cut"), lines.Err())
	}
	return delays, lines.Err()
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
