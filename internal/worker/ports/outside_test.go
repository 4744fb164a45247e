package ports

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strconv"
	"testing"
)

func TestOnlyASuccessFromOutsideSparesTheWorker(t *testing.T) {
	cgroup, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		t.Skip("it needs Linux")
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
	}))
	defer server.Close()
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	own := Outside{Container: string(cgroup), PID: os.Getpid(), Published: map[int]netip.AddrPort{int(address.Port()): address}}
	unpublished, another := own, own
	unpublished.Published, another.Container = nil, "0123456789abcdef"

	for name, c := range map[string]struct {
		from   Outside
		url    string
		enough bool
		status int
	}{
		"a success":                   {own, server.URL + "/200", true, 200},
		"a closed port":               {own, "http://localhost:1/", true, 0},
		"a redirect":                  {own, server.URL + "/302", false, 0},
		"a refusal":                   {own, server.URL + "/403", false, 0},
		"an error":                    {own, server.URL + "/500", false, 0},
		"an unpublished port":         {unpublished, server.URL + "/200", false, 0},
		"another container's process": {another, server.URL + "/200", false, 0},
	} {
		sight, enough := c.from.Look(t.Context(), c.url)
		if open, _ := sight.Open(int(address.Port())); enough != c.enough || open != c.enough || sight.Statuses[c.url] != c.status {
			t.Errorf("%s: enough %v, open %v, %v", name, enough, open, sight.Statuses)
		}
	}
}
