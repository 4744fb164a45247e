package gateway

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/gateway/wire"
)

// conversation is a 200 KB request: source code in tool results, with the model named last.
func conversation() []byte {
	code := strings.Repeat(`\tif err := open(\"some/file.go\"); err != nil {\n\t\treturn wrap(err) // and say what to do next\n\t}\n`, 18)
	body := []byte(`{"max_tokens":1024,"messages":[`)
	for i := 0; len(body) < 200_000; i++ {
		body = fmt.Appendf(body, `{"role":"assistant","content":[{"type":"tool_use","id":"toolu_%024d","name":"read","input":{"path":"a.go"}}]},`+
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_%024[1]d","content":"%s"}]},`, i, code)
	}
	return append(body, `{"role":"user","content":"go on"}],"model":"m","stream":true}`...)
}

// hops starts a gateway and a bare proxy before a provider, and returns the URLs: direct, bare and gateway.
func hops(b *testing.B, provider http.HandlerFunc) (*live, [3]string) {
	l := serve(b, provider)
	l.config.Agents[0].Budget = Budget{TokensPerHour: 1e15, TokensPerDay: 1e15, RequestsPerHour: 1e15}
	l.configure()
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(l.provider.URL)))
	transport := &http.Transport{}
	proxy.Transport = transport
	bare := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or it cuts one stream in some thousands
		proxy.ServeHTTP(w, r)
	}))
	b.Cleanup(bare.Close)
	b.Cleanup(transport.CloseIdleConnections)
	return l, [3]string{l.provider.URL, bare.URL, l.url("scout", messages)}
}

// compare takes the three hops in turn, so that a busy machine slows them alike, and reports their medians.
func compare(b *testing.B, once func(hop int) time.Duration) {
	var times [3][]time.Duration
	for round := 0; b.Loop(); round++ {
		for i := range times {
			hop := (i + round) % len(times)
			times[hop] = append(times[hop], once(hop))
		}
	}
	var median [3]float64
	for hop, all := range times {
		slices.Sort(all)
		median[hop] = float64(all[len(all)/2]) / float64(time.Microsecond)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median[0], "direct-µs")
	b.ReportMetric(median[1]-median[0], "bare-adds-µs")
	b.ReportMetric(median[2]-median[0], "gateway-adds-µs")
	b.ReportMetric((median[2]-median[0])/(median[1]-median[0]), "times-bare")
}

func BenchmarkFirstByte(b *testing.B) {
	l, urls := hops(b, func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		w.Header().Set("Content-Type", "text/event-stream")
		flush(w, streamStart)
		flush(w, `data: {"content_block":{"type":"tool_use","name":"read","id":"toolu_000000000000000000000007"}}`+"\n\n"+streamEnd)
	})
	body := conversation()
	compare(b, func(hop int) time.Duration {
		req := must(http.NewRequest("POST", urls[hop], bytes.NewReader(body)))
		start := time.Now()
		res := must(l.client.RoundTrip(req))
		must(io.ReadFull(res.Body, make([]byte, 1)))
		defer bodyOf(res)
		return time.Since(start)
	})
}

func BenchmarkReadingARequest(b *testing.B) {
	body := conversation()
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		must(wire.NewRequest(Anthropic, []wire.ToolCall{{ID: "toolu7"}}).Write(body))
	}
}

func BenchmarkEachEvent(b *testing.B) {
	streams := make(chan chan string)
	l, urls := hops(b, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		flush(w, "")
		events := make(chan string)
		streams <- events
		for event := range events {
			flush(w, event)
		}
	})
	var send [3]chan string
	var replies [3]*http.Response
	for hop, url := range urls {
		replies[hop] = l.send("POST", url, "", nil)
		send[hop] = <-streams
		defer bodyOf(replies[hop])
		defer close(send[hop])
	}
	event := make([]byte, len(streamText))
	compare(b, func(hop int) time.Duration {
		start := time.Now()
		send[hop] <- streamText
		must(io.ReadFull(replies[hop].Body, event))
		return time.Since(start)
	})
}

// BenchmarkOpenStreams reports the memory that 200 streams hold, the client's and the provider's share included.
func BenchmarkOpenStreams(b *testing.B) {
	const streams = 200
	release := make(chan bool)
	l := serve(b, func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		flush(w, streamStart)
		<-release
	})
	body := string(conversation())
	var memory runtime.MemStats
	for b.Loop() {
		var open []*http.Response
		for range streams {
			open = append(open, l.send("POST", l.url("scout", messages), body, nil))
		}
		runtime.ReadMemStats(&memory)
		for range open {
			release <- true
		}
		for _, res := range open {
			equal(b, "reply", bodyOf(res), streamStart)
		}
	}
	b.ReportMetric(float64(memory.Sys-memory.HeapReleased)/(1<<20), "MiB")
}
