package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

const (
	patience = time.Minute
	secret   = "s3cr3t-topic"
)

// inbox is a receiver on loopback.
type inbox struct {
	*httptest.Server
	status atomic.Int32
	bodies chan string
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{bodies: make(chan string, 100)}
	in.status.Store(http.StatusOK)
	in.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method != http.MethodPost || r.ContentLength != int64(len(body)) {
			t.Errorf("%s with a Content-Length of %d for %d bytes", r.Method, r.ContentLength, len(body))
		}
		status := int(in.status.Load())
		if status == http.StatusOK {
			in.bodies <- string(body)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(in.Close)
	return in
}

func (in *inbox) hook() string { return in.URL + "/" + secret }
func (in *inbox) ntfy() string {
	return "ntfy://" + in.Listener.Addr().String() + "/" + secret + "?scheme=http"
}

func (in *inbox) next(t *testing.T) string {
	t.Helper()
	select {
	case body := <-in.bodies:
		return body
	case <-time.After(patience):
		t.Fatal("no notification came")
		return ""
	}
}

// expect reads webhook bodies, each written as its agent or else its action.
func (in *inbox) expect(t *testing.T, want ...string) {
	t.Helper()
	for _, name := range want {
		var e api.Entry
		if body := in.next(t); json.Unmarshal([]byte(body), &e) != nil || e.Agent != name && e.Action != name {
			t.Fatalf("got %s, want %s", body, name)
		}
	}
}

type fixture struct {
	t     *testing.T
	path  string
	db    *store.DB
	audit *audit.Log
	log   bytes.Buffer // read it only after stop
}

func setup(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, path: storetest.Path(t)}
	f.db = storetest.OpenAt(t, f.path)
	var err error
	if f.audit, err = audit.Open(f.db, audit.Options{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.audit.Close)
	return f
}

func (f *fixture) start(urls ...string) (n *Notifier, stop func()) {
	f.t.Helper()
	n, err := New(f.db, f.audit, zerolog.New(zerolog.SyncWriter(&f.log)), urls, "https://drover.example/")
	if err != nil {
		f.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	return n, stop
}

func alert(agent, text string) api.Entry {
	details := api.Details{Code: api.AttentionAlert, Message: text}
	return api.Entry{Actor: api.System, Action: api.ActionAttention, Agent: agent, Outcome: api.Raised, Details: details}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestEachIncidentArrivesOnceAndInOrder(t *testing.T) {
	f, in := setup(t), newInbox(t)
	f.audit.Record(alert("before-the-receiver-was-set", ""))
	f.start(in.hook(), in.hook(), "")
	f.audit.Record(alert("a", ""))
	f.audit.Record(api.Entry{Actor: "ann", Action: string(api.KindRestart), Agent: "routine", Outcome: string(api.Restarted)})
	f.audit.Record(alert("b", ""))
	in.expect(t, "a", "b")
	f.audit.Record(alert("c", ""))
	in.expect(t, "c")
}

func TestAnIncidentOutlastsAnOutageAndARestart(t *testing.T) {
	f, in := setup(t), newInbox(t)
	n, stop := f.start(in.hook())
	f.audit.Record(alert("a", ""))
	in.expect(t, "a")
	in.status.Store(http.StatusBadGateway)
	f.audit.Record(alert("b", ""))
	eventually(t, "the receiver shows as dead", func() bool { return !n.Status()[0].OK })
	stop()
	f.audit.Record(alert("c", ""))
	n, _ = f.start(in.hook())
	eventually(t, "the receiver shows as dead", func() bool { return strings.Contains(n.Status()[0].Error, "502") })
	in.status.Store(http.StatusOK)
	in.expect(t, "b", "c")
	if status := n.Status()[0]; !status.OK || status.Since != nil {
		t.Errorf("after the outage: %+v", status)
	}
}

func TestAReceiverThatReturnsAfterItWasRemovedIsNotFlooded(t *testing.T) {
	f, in := setup(t), newInbox(t)
	for _, urls := range [][]string{{in.hook()}, nil} {
		_, stop := f.start(urls...)
		stop()
	}
	f.audit.Record(alert("missed", ""))
	f.start(in.hook())
	f.audit.Record(alert("new", ""))
	in.expect(t, "new")
}

func TestAStoreInTroubleIsToldAtOnceAndOnce(t *testing.T) {
	f, in := setup(t), newInbox(t)
	f.start(in.hook())
	for range 2 {
		mend := storetest.Break(t, f.path)
		f.audit.Record(alert("meanwhile", ""))
		in.expect(t, api.ActionStore)
		mend()
		in.expect(t, "meanwhile")
		f.audit.Record(alert("after", ""))
		in.expect(t, "after")
	}
}

func TestDeadReceiversDelayNoOtherAndShowWithoutTheirURLs(t *testing.T) {
	f, good, gone, moved := setup(t), newInbox(t), newInbox(t), newInbox(t)
	gone.Close()
	moved.status.Store(http.StatusFound)
	release := make(chan struct{})
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer silent.Close()
	defer close(release)

	n, stop := f.start(gone.hook(), gone.ntfy(), "generic+"+gone.hook(), moved.hook(), silent.URL, good.hook())
	f.audit.Record(alert("a", ""))
	f.audit.Record(alert("b", ""))
	good.expect(t, "a", "b")
	for i, cause := range []string{"connection refused", "connection refused", "did not accept", "302"} {
		eventually(t, cause+" shows", func() bool { return strings.Contains(n.Status()[i].Error, cause) })
	}
	stop()
	if shown := fmt.Sprint(n.Status(), f.log.String()); strings.Contains(shown, secret) || strings.Contains(shown, "127.0.0.1") || !strings.Contains(shown, "2 (ntfy)") {
		t.Errorf("shown: %s", shown)
	}
}

func TestTheTestReachesEveryReceiverAndReportsEach(t *testing.T) {
	f, good, bad := setup(t), newInbox(t), newInbox(t)
	bad.status.Store(http.StatusUnauthorized)
	n, _ := f.start(good.hook(), bad.hook())
	if got := n.Test(t.Context()); !got[0].OK || got[1].OK || !strings.Contains(got[1].Error, "401") {
		t.Errorf("got %+v", got)
	}
	good.expect(t, actionTest)
}

func TestAServiceGetsASentenceWithALink(t *testing.T) {
	f, in, hook := setup(t), newInbox(t), newInbox(t)
	f.start(in.ntfy(), hook.hook())
	const text = "<b>login</b>\r\nX-Priority: 5 \x1b[2J\u202e"
	f.audit.Record(alert("scout", text))
	want := "drover: scout needs attention (alert): <b>login</b> X-Priority: 5 \\x1b[2J\\u202e\nhttps://drover.example/#/agents/scout"
	if got := in.next(t); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	var e api.Entry
	if body := hook.next(t); json.Unmarshal([]byte(body), &e) != nil || e.Details.Message != text || e.Hash == "" || strings.ContainsAny(body, "\x1b<") {
		t.Errorf("the webhook got %q", body)
	}
}

func TestABadURLIsRefusedByItsPlaceAlone(t *testing.T) {
	f := setup(t)
	for _, bad := range []string{secret, "https:///" + secret, "nosuch://" + secret, "telegram://" + secret, "slack://" + secret, "http://[" + secret} {
		_, err := New(f.db, f.audit, zerolog.Nop(), []string{"logger://", bad}, "")
		if api.CodeOf(err) != api.Invalid || !strings.Contains(err.Error(), "number 2") || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: %v", bad, err)
		}
	}
}
