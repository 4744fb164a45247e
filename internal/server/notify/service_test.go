package notify

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/rs/zerolog"
)

// elsewhere is the loopback address that stands in for every other host. A test that sets it must not be parallel.
var elsewhere atomic.Value

// TestMain keeps every test on loopback. No name resolves, and the services' fixed hosts are redirected.
func TestMain(m *testing.M) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		_ = os.Unsetenv(name)
	}
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("tests resolve no names")
	}}
	elsewhere.Store("127.0.0.1:0")
	transport := http.DefaultTransport.(*http.Transport)
	transport.TLSClientConfig, transport.DisableKeepAlives = &tls.Config{InsecureSkipVerify: true}, true
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			address = elsewhere.Load().(string)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	m.Run()
}

const (
	uuid         = "11111111-2222-3333-4444-555555555555"
	hex32        = "0123456789abcdef0123456789abcdef"
	telegramChat = "telegram://12345:token@telegram?chats="
)

// serviceURLs has each way in which a service sends. PLAIN stands for the address of a server without TLS.
var serviceURLs = []string{
	"bark://:key@bark.invalid",
	"discord://token@12345",
	"generic://hooks.invalid/path",
	"googlechat://chat.invalid/v1/spaces/x/messages?key=k&token=t",
	"gotify://PLAIN/Aaa.bbb.ccc.ddd?disabletls=yes",
	"hangouts://chat.invalid/v1/spaces/x/messages?key=k&token=t",
	"ifttt://key/?events=one",
	"join://:key@join/?devices=one",
	"lark://open.larksuite.com/token",
	"matrix://:token@matrix.invalid/?rooms=!room:matrix.invalid",
	"matrix://user:password@matrix.invalid/",
	"mattermost://PLAIN/token?disabletls=yes",
	"notifiarr://key",
	"ntfy://PLAIN/topic?scheme=http",
	"opsgenie://opsgenie.invalid/key",
	"pagerduty://pagerduty.invalid/" + hex32,
	"pushbullet://" + hex32 + "ab/device",
	"pushover://:token@user",
	"rocketchat://rocket.invalid/one/two",
	"signal://signal.invalid:8080/+1234567890/+1234567891",
	"slack://hook:AAAAAAAAA-BBBBBBBBB-123456789123456789123456@webhook",
	"slack://xoxb:123456789012-1234567890123-4mt0t4l1YL3g1T5L4cK70k3N@C0123456789",
	"smtp://PLAIN/?from=a@example.invalid&to=b@example.invalid",
	"teams://" + uuid + "@" + uuid + "/" + hex32 + "/" + uuid + "/extra?host=example.webhook.office.com",
	telegramChat + "1",
	"wecom://" + uuid,
	"zulip://bot%40example.invalid:key@zulip.invalid?stream=one",
}

func TestEveryServiceIsTried(t *testing.T) {
	for _, name := range new(router.ServiceRouter).ListServices() {
		if name != "logger" && !slices.ContainsFunc(serviceURLs, func(address string) bool { return strings.HasPrefix(address, name+"://") }) {
			t.Errorf("serviceURLs lacks %s", name)
		}
	}
}

// sendOnce makes one try, and returns its error. The receiver must show as failing.
func sendOnce(t *testing.T, address string) (*receiver, error) {
	t.Helper()
	r, err := newReceiver(1, address, "")
	if err != nil {
		t.Fatal(err)
	}
	if err = r.attempt(t.Context(), notice{Entry: alert("ann", "a")}, zerolog.Nop()); err == nil || r.status().OK {
		t.Fatalf("it counts as delivered: %v, %+v", err, r.status())
	}
	return r, err
}

func TestAServiceThatCannotBeReachedIsTriedUntilItCan(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	closed := server.Listener.Addr().String()
	elsewhere.Store(closed)
	for _, address := range serviceURLs {
		t.Run(address[:strings.Index(address, ":")], func(t *testing.T) {
			if r, err := sendOnce(t, strings.Replace(address, "PLAIN", closed, 1)); !r.safeToRepeat(err) {
				t.Errorf("it would be given up after: %v", err)
			}
		})
	}
}

func TestAServiceThatAnswersWithAnErrorHasFailed(t *testing.T) {
	for _, address := range serviceURLs {
		name := address[:strings.Index(address, ":")]
		for _, status := range []int{http.StatusInternalServerError, http.StatusNotFound} {
			if name == "discord" && status == http.StatusInternalServerError {
				continue // it tries again by itself, for longer than sendTimeout
			}
			for _, body := range []string{"", "{}", "<html>down</html>"} {
				t.Run(fmt.Sprint(name, " ", status, " ", body), func(t *testing.T) {
					var asked atomic.Bool
					server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
						w.WriteHeader(status)
						_, _ = io.WriteString(w, body)
					}))
					defer server.Close()
					server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
						if asked.Store(true); name == "smtp" && state == http.StateNew {
							_, _ = fmt.Fprintf(conn, "%d %s\r\n", status, body)
						}
					}
					if strings.Contains(address, "PLAIN") {
						server.Start()
					} else {
						server.StartTLS()
					}
					elsewhere.Store(server.Listener.Addr().String())
					if _, err := sendOnce(t, strings.Replace(address, "PLAIN", server.Listener.Addr().String(), 1)); !asked.Load() {
						t.Errorf("it failed before it was asked: %v", err)
					}
				})
			}
		}
	}
}

func TestTelegramGetsAnIncidentAfterAnOutageOnceInEachChat(t *testing.T) {
	var down atomic.Bool
	got := make(chan telegramMessage, 10)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m telegramMessage
		switch err := json.NewDecoder(r.Body).Decode(&m); {
		case err != nil || r.Host+r.URL.Path != "api.telegram.org/bot12345:token/sendMessage":
			t.Errorf("%s%s: %v", r.Host, r.URL, err)
		case m.Chat == "gone":
			w.WriteHeader(http.StatusForbidden)
		case m.Chat == "2" && down.Load():
			w.WriteHeader(http.StatusBadGateway)
		default:
			got <- m
		}
	}))
	defer server.Close()
	elsewhere.Store(server.Listener.Addr().String())
	r, err := newReceiver(1, telegramChat+"gone,1:7,2&title=a<b&notification=no&parsemode=Markdown", "")
	if err != nil {
		t.Fatal(err)
	}
	for _, outage := range []bool{true, true, false, false} {
		down.Store(outage)
		if err := r.send(t.Context(), notice{Entry: alert("ann", "<i>")}); err == nil || r.safeToRepeat(err) != outage {
			t.Errorf("with an outage (%t): %v", outage, err)
		}
	}
	close(got)
	want := telegramMessage{Chat: "1", Thread: 7, Text: "<b>a&lt;b</b>\ndrover: ann needs attention (alert): &lt;i&gt;", ParseMode: "HTML", Silent: true}
	for range 2 {
		if m := <-got; m != want {
			t.Errorf("got %+v, want %+v", m, want)
		}
		want.Chat, want.Thread = "2", 0
	}
	if m, more := <-got; more {
		t.Errorf("it was repeated: %+v", m)
	}
}
