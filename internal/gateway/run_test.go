package gateway

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/gateway/standin"
)

// live is a gateway on loopback, with a mock provider and drover's socket.
type live struct {
	testing.TB
	dir, socket, address string
	provider             *httptest.Server
	config               Config
	client               *http.Transport
	log                  bytes.Buffer // read it after stopGateway
	link                 *Link
	links                chan *Link

	stopGateway, stopDrover func()
}

func startLive(t testing.TB, provider *httptest.Server) *live {
	sockets := must(os.MkdirTemp("", "gw")) // a test's own folder may be too long for a socket
	l := &live{
		TB: t, dir: t.TempDir(), socket: filepath.Join(sockets, "s"), provider: provider, config: twoAgents(provider.URL),
		client: &http.Transport{DisableCompression: true}, links: make(chan *Link),
	}
	l.startGateway()
	l.startDrover()
	t.Cleanup(func() {
		l.client.CloseIdleConnections()
		l.stopGateway()
		l.stopDrover()
		provider.Close()
		check(t, os.RemoveAll(sockets))
	})
	l.configure()
	return l
}

func serve(t testing.TB, provider http.HandlerFunc) *live {
	return startLive(t, httptest.NewServer(provider))
}

func (l *live) startGateway() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	l.address = listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- Run(ctx, Options{Dir: l.dir, Listener: listener, Dial: Dialer("unix://"+l.socket, "token"), Log: zerolog.New(zerolog.SyncWriter(&l.log))})
	}()
	l.stopGateway = sync.OnceFunc(func() {
		cancel()
		check(l, <-done)
	})
}

// startDrover returns once the gateway has dialled.
func (l *live) startDrover() {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/gateway/link" || r.Header.Get("Authorization") != "Bearer token" {
			l.Errorf("the gateway asked for %s with %v", r.URL, r.Header)
		}
		l.links <- NewLink(must(Accept(w, r)))
	})}
	listener := must(net.Listen("unix", l.socket))
	go func() { _ = server.Serve(listener) }()
	l.link = <-l.links
	l.stopDrover = sync.OnceFunc(func() {
		check(l, server.Close())
		check(l, l.link.Close())
	})
}

func (l *live) configure() { check(l, l.link.Configure(l.Context(), l.config)) }

func (l *live) url(agent, path string) string {
	return "http://" + l.address + "/" + secretOf(agent) + path
}

func (l *live) send(method, url, body string, header http.Header) *http.Response {
	req := must(http.NewRequest(method, url, strings.NewReader(body)))
	if header != nil {
		req.Header = header
		req.Host = header.Get("Host")
	}
	return must(l.client.RoundTrip(req))
}

// post returns the status and the body of the reply.
func (l *live) post(agent, path, body string) (int, string) {
	res := l.send("POST", l.url(agent, path), body, nil)
	return res.StatusCode, bodyOf(res)
}

func bodyOf(res *http.Response) string {
	defer func() { _ = res.Body.Close() }()
	return string(must(io.ReadAll(res.Body)))
}

// settled returns the agent's status once it has no request open.
func (l *live) settled(agent string) AgentStatus {
	for {
		if s := must(l.link.Status(l.Context())).Agents[agent]; causeOf(s) != RequestOpen {
			return s
		}
		<-l.link.Changed()
	}
}

func TestAgentsAreServedAndLimitedWithoutDroverAndAfterAReboot(t *testing.T) {
	l := startLive(t, httptest.NewServer(standin.Server{Key: realKey}))
	defer http.DefaultTransport.(*http.Transport).CloseIdleConnections()
	l.config.Agents[0].Budget.RequestsPerHour = 3
	l.configure()
	var tokens int
	ask := func() error {
		reply, err := standin.Ask(t.Context(), BaseURL(l.address, secretOf("scout"), "anthropic"), "placeholder",
			standin.Request{Messages: []standin.Message{{Role: "user"}}, Tools: []standin.Tool{{Name: "search"}}})
		tokens += reply.Usage.InputTokens + reply.Usage.OutputTokens
		return err
	}
	check(t, ask())
	l.stopDrover()
	check(t, ask())
	l.stopGateway()
	equal(t, "a stopped gateway is unhealthy", Health(t.Context(), l.address) != nil, true)
	l.startGateway()
	check(t, Health(t.Context(), l.address))
	check(t, ask())
	if err := ask(); err == nil || !strings.Contains(err.Error(), "has used 3 of its budget of 3 requests per hour") {
		t.Fatalf("past the budget: %v", err)
	}
	l.startDrover()
	s := l.settled("scout")
	equal(t, "counts", s.Day, Counts{Requests: 3, Tokens: int64(tokens)})
	equal(t, "tool", s.Busy.Tool, "search")
}

func TestCertificatesAndANewKeyComeWithTheConfiguration(t *testing.T) {
	provider := httptest.NewUnstartedServer(standin.Server{Key: "new"})
	provider.Config.ErrorLog = log.New(io.Discard, "", 0)
	provider.StartTLS()
	l := startLive(t, provider)
	const hello = `{"messages":[{"role":"user","content":"hello"}]}`
	if status, body := l.post("scout", messages, hello); status != 502 || !strings.Contains(body, "certificate") {
		t.Fatalf("without the certificate: %d %s", status, body)
	}
	equal(t, "cause", causeOf(l.settled("scout")), Retrying)

	path := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw}), 0o600))
	t.Setenv("SSL_CERT_FILE", path)
	l.config.CACerts = HostCACerts()
	l.configure()
	status, _ := l.post("scout", messages, hello)
	equal(t, "with the old key", status, 401)

	l.config.Agents[0].Providers[0].Key = "new\r\n" // as a file with Windows line ends gives it
	l.configure()
	status, _ = l.post("scout", messages, hello)
	equal(t, "with the new key", status, 200)
}

func TestOneAddressCannotTakeEveryConnection(t *testing.T) {
	track := limitConnections(1)
	connect := func(wantOpen bool) net.Conn {
		conn, _ := net.Pipe()
		track(conn, http.StateNew)
		equal(t, "left open", conn.SetDeadline(time.Time{}) == nil, wantOpen)
		return conn
	}
	first, second := connect(true), connect(false)
	track(second, http.StateClosed)
	track(first, http.StateClosed)
	connect(true)
}
