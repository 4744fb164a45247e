package gateway

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	streamStart = "event: message_start\ndata: {\"message\":{\"usage\":{\"input_tokens\":100,\"output_tokens\":1}}}\n\n"
	streamText  = "event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":\"sixteen letters.\"}}\n\n"
	streamEnd   = "event: message_delta\ndata: {\"usage\":{\"output_tokens\":9}}\n\n"
)

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func TestTheProviderGetsTheAgentsRequestWithOnlyTheCredentialChanged(t *testing.T) {
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		w.Header()["Content-Type"] = nil
		w.Header().Set("Request-Id", "7")
		r.Header.Del("User-Agent")
		r.Header.Del("Content-Length")
		_, _ = fmt.Fprintf(w, "%s %v %s", r.RequestURI, r.Header, body)
	})
	const start = "map[Accept-Encoding:[identity] "
	for _, tt := range []struct {
		path   string
		header http.Header
		want   string
	}{
		{"/anthropic/messages?beta=true", http.Header{"X-Api-Key": {"a"}, "Authorization": {"b"}, "Anthropic-Beta": {"x", "y"}, "Accept-Encoding": {"gzip"}},
			"/v1/messages?beta=true " + start + "Anthropic-Beta:[x y] X-Api-Key:[" + realKey + "]]"},
		{messages, http.Header{"Authorization": {"Bearer a"}, "Connection": {"Upgrade"}, "Upgrade": {"h2c"}},
			"/v1/messages " + start + "Authorization:[Bearer " + realKey + "]]"},
		{"/openai/responses", http.Header{"X-Http-Method-Override": {"GET"}, "X-Original-Url": {"/v1/files"}},
			"/v1/responses " + start + "Authorization:[Bearer " + realKey + "]]"},
		{"/gemini/v1beta/models/m:streamGenerateContent?key=a&alt=sse&%24httpMethod=GET", http.Header{},
			"/v1beta/models/m:streamGenerateContent?alt=sse " + start + "X-Goog-Api-Key:[" + realKey + "]]"},
		{"/openai/deployments/d/embeddings?api-version=1", http.Header{"Api-Key": {"a"}},
			"/v1/deployments/d/embeddings?api-version=1 " + start + "Api-Key:[" + realKey + "]]"},
		{"/own/files?key=a", http.Header{"Authorization": {"Bearer mine"}}, "/v1/files?key=a " + start + "Authorization:[Bearer mine]]"},
	} {
		res := l.send("POST", l.url("scout", tt.path), "{ \xff\r\n", tt.header)
		equal(t, tt.path, bodyOf(res), tt.want+" { \xff\r\n")
		equal(t, "reply's headers", fmt.Sprint(res.Header["Request-Id"], res.Header["Content-Type"]), "[7] []")
	}
}

func TestTheKeyReachesNoOtherHostRouteOrAgent(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another host got %s", r.URL) }))
	defer elsewhere.Close()
	other := elsewhere.Listener.Addr().String()
	var reached atomic.Int64
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if reached.Add(1); r.Host == other {
			t.Error("the agent chose the Host")
		}
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
	})
	for _, tt := range [][3]string{
		{"nobody", "POST", messages}, {"writer", "POST", "/openai/responses"}, {"writer", "POST", ""},
		{"writer", "POST", "/../" + secretOf("scout") + "/openai/responses"},
		{"scout", "POST", messages + "/batches"}, {"scout", "DELETE", messages}, {"scout", "GET", "/openai/files"},
		{"scout", "GET", "/openai/models/../files"}, {"scout", "GET", "/openai/models/%2e%2e%2ffiles"},
		{"scout", "GET", "/openai/models/%252e%252e/files"}, {"scout", "GET", "/openai/models/..;/files"},
		{"scout", "POST", "/anthropic//" + other + "/v1/messages"}, {"scout", "POST", "/anthropic/@" + other + "/v1/messages"},
	} {
		res := l.send(tt[1], l.url(tt[0], tt[2]), "", nil)
		if body := bodyOf(res); res.StatusCode != 404 || !strings.Contains(body, "drover gateway: ") {
			t.Errorf("%v: %d %s", tt, res.StatusCode, body)
		}
	}
	res := l.send("GET", l.url("scout", "/openai/responses"), "", http.Header{"Connection": {"Upgrade"}, "Upgrade": {"WebSocket"}})
	equal(t, bodyOf(res), res.StatusCode, 426)
	equal(t, "requests that passed", reached.Load(), 0)

	res = l.send("POST", l.url("scout", messages), "{}", http.Header{"Host": {other}, "X-Forwarded-Host": {other}})
	equal(t, "a redirect goes to the agent "+bodyOf(res), res.StatusCode, 307)
}

func TestAReplyCutAtAnyBytePassesAsItCame(t *testing.T) {
	const reply = streamStart + streamText + streamEnd
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		flush(w, reply[:must(strconv.Atoi(string(must(io.ReadAll(r.Body)))))])
		panic(http.ErrAbortHandler)
	})
	for cut := 1; cut <= len(reply); cut++ {
		res := l.send("POST", l.url("scout", messages), strconv.Itoa(cut), nil)
		got, err := io.ReadAll(res.Body)
		check(t, res.Body.Close())
		if string(got) != reply[:cut] || err == nil {
			t.Fatalf("cut at %d: got %q and %v", cut, got, err)
		}
	}
	s := l.settled("scout")
	equal(t, "requests", s.Hour.Requests, int64(len(reply)))
	equal(t, "cause", causeOf(s), Retrying)
}

func TestEachByteOfAReplyArrivesBeforeTheNextIsSent(t *testing.T) {
	const reply = streamStart + "data: {\"x\":[}\xff\"\n\n" + streamText + streamEnd
	arrived := make(chan bool)
	l := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for i := range len(reply) {
			flush(w, reply[i:i+1])
			<-arrived
		}
	})
	res := l.send("POST", l.url("scout", messages), "", nil)
	got := make([]byte, len(reply))
	for i := range got {
		must(io.ReadFull(res.Body, got[i:i+1]))
		if i == len(got)-1 { // an agent may act on the last event while the stream is open
			equal(t, "counts", must(l.link.Status(t.Context())).Agents["scout"].Hour, Counts{Requests: 1, Tokens: 109})
		}
		arrived <- true
	}
	equal(t, "reply", string(got)+bodyOf(res), reply)
}

func TestAClientThatLeavesIsChargedAnEstimate(t *testing.T) {
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		flush(w, streamStart+streamText)
		<-r.Context().Done()
	})
	res := l.send("POST", l.url("scout", messages), `{"max_tokens":500}`, nil)
	must(io.ReadFull(res.Body, make([]byte, len(streamStart+streamText))))
	check(t, res.Body.Close())
	s := l.settled("scout")
	equal(t, "counts", s.Hour, Counts{Requests: 1, Tokens: 600, Estimated: true})
	equal(t, "cause", causeOf(s) == Retrying, false)
}

func TestAHundredMegabytesPassBothWaysInBoundedMemory(t *testing.T) {
	const size = 100 << 20
	huge := func() io.Reader {
		piece := bytes.Repeat([]byte("a long text "), 1<<12)
		parts := []io.Reader{strings.NewReader(`{"content":[{"text":"`)}
		for range size/len(piece) + 1 {
			parts = append(parts, bytes.NewReader(piece))
		}
		return struct{ io.Reader }{io.MultiReader(append(parts, strings.NewReader(`"}],"usage":{"output_tokens":7}}`))...)}
	}
	digest := func(r io.Reader) string {
		h := sha256.New()
		must(io.Copy(h, r))
		return string(h.Sum(nil))
	}
	want := digest(huge())
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if digest(r.Body) != want {
			t.Error("the request was changed")
		}
		must(io.Copy(w, huge()))
	})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	res := must(l.client.RoundTrip(must(http.NewRequest("POST", l.url("scout", messages), huge()))))
	equal(t, "the reply is unchanged", digest(res.Body) == want, true)
	check(t, res.Body.Close())
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/10 {
		t.Errorf("client, gateway and provider allocated %d bytes", allocated)
	}
	equal(t, "counts", l.settled("scout").Hour, Counts{Requests: 1, Tokens: 7})
}

func TestAProviderMayAnswerBeforeTheRequestHasEnded(t *testing.T) {
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		flush(w, "early ")
		flush(w, string(must(io.ReadAll(r.Body))))
	})
	body, more := io.Pipe()
	go func() { must(io.WriteString(more, "first ")) }()
	res := must(l.client.RoundTrip(must(http.NewRequest("POST", l.url("scout", messages), body))))
	must(io.WriteString(more, "last"))
	check(t, more.Close())
	equal(t, "reply", bodyOf(res), "early first last")
}

func TestAnAgentThatFloodsStarvesNoOther(t *testing.T) {
	release := make(chan bool)
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		flush(w, streamStart)
		if r.ContentLength == 0 {
			<-release
		}
		flush(w, streamEnd)
	})
	var open []*http.Response
	for range maxOpenRequests {
		open = append(open, l.send("POST", l.url("scout", messages), "", nil))
	}
	status, _ := l.post("scout", messages, strings.Repeat(" ", 4<<20))
	equal(t, "one more of its own", status, 429)
	status, _ = l.post("writer", messages, "{}")
	equal(t, "another agent's", status, 200)
	close(release)
	for _, res := range open {
		equal(t, "an open stream", bodyOf(res), streamStart+streamEnd)
	}
	equal(t, "counts", l.settled("scout").Hour, Counts{Requests: maxOpenRequests, Tokens: 109 * maxOpenRequests})
}

func TestNoKeySecretOrBodyIsLogged(t *testing.T) {
	const private = "private-words"
	garbage := make([]byte, 1000)
	must(rand.NewChaCha8([32]byte{}).Read(garbage))
	replies := []string{
		private + " " + realKey + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\n" + private + " " + realKey + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + private + "\r\n",
		"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: " + private + "\r\n\r\n",
		"HTTP/1.1 401 No\r\n\r\n" + `{"error":{"message":"` + private + realKey + `"}}`,
		"HTTP/1.1 200 OK\r\n\r\n" + string(garbage),
	}
	var turn atomic.Int64
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		must(io.ReadAll(r.Body))
		conn, _, _ := http.NewResponseController(w).Hijack()
		must(io.WriteString(conn, replies[turn.Add(1)-1]))
		_ = conn.Close()
	})
	l.config.Agents[0].Budget.RequestsPerHour = int64(len(replies))
	l.configure()
	for i := range len(replies) + 1 {
		req := must(http.NewRequest("POST", l.url("scout", messages+"?"+private), strings.NewReader(`{"model":"`+private+`"}`)))
		res, err := l.client.RoundTrip(req)
		if err != nil {
			continue // broken off before its headers were passed on
		}
		body, _ := io.ReadAll(res.Body)
		check(t, res.Body.Close())
		if res.StatusCode == 502 && bytes.Contains(body, []byte(realKey)) || i == len(replies)-1 && !bytes.Equal(body, garbage) {
			t.Errorf("reply %d: %q", i, body)
		}
	}
	l.stopGateway()
	logged := l.log.String()
	for text, want := range map[string]bool{
		realKey: false, private: false, secretOf("scout"): false, "no reply from the provider": true, "dead_key": true, "over budget": true,
	} {
		if strings.Contains(logged, text) != want {
			t.Errorf("%q in the log is not %v:\n%s", text, want, logged)
		}
	}
}
