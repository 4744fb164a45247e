package ports

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestOnlyIncomingConnectionsFromOutsideAreCallers(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the table is that of a little-endian host")
	}
	s, err := parse(`  sl  local_address rem_address   st tx_queue rx_queue
   0: 00000000:1538 00000000:0000 0A 00000000:00000000
   1: 0B00007F:A001 00000000:0000 0A 00000000:00000000
   2: 020012AC:1538 030012AC:C001 01 00000000:00000000
   3: 020012AC:1538 030012AC:C002 01 00000000:00000000
   4: 020012AC:1538 040012AC:C001 06 00000000:00000000
   5: 020012AC:C003 050012AC:01BB 01 00000000:00000000
   6: 0100007F:1538 0100007F:C004 01 00000000:00000000
   0: 00000000000000000000000001000000:1F90 00000000000000000000000000000000:0000 0A 00000000:00000000
   1: 0000000000000000FFFF0000020012AC:1538 0000000000000000FFFF0000090012AC:C001 01 00000000:00000000
`)
	if got := fmt.Sprint(s); err != nil || got != "{[0.0.0.0:5432 [::1]:8080] [172.18.0.3 172.18.0.9]}" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAWorkerAsksItsOwnPortsAndFollowsNoRedirect(t *testing.T) {
	redirect := http.RedirectHandler("/again", http.StatusFound)
	plain, secure := httptest.NewServer(redirect), httptest.NewTLSServer(redirect)
	defer plain.Close()
	defer secure.Close()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = silent.Close() })
	ours, theirs := net.Pipe()
	ended := make(chan error)
	go func() { ended <- Serve(t.Context(), Own{}, theirs, theirs) }()
	client := NewClient(ours)

	sight, err := client.Look(time.Minute, plain.URL, secure.URL)
	if err != nil || sight.Statuses[plain.URL] != http.StatusFound || sight.Statuses[secure.URL] != http.StatusFound {
		t.Errorf("got %v, %v", sight.Statuses, err)
	}
	url := "http://" + silent.Addr().String()
	sight, err = client.Look(10*time.Millisecond, url)
	if open, outside := sight.Open(silent.Addr().(*net.TCPAddr).Port); err != nil || !open || outside || sight.Statuses[url] != 0 {
		t.Errorf("a silent port on loopback: open %v, outside %v, %v, %v", open, outside, sight.Statuses, err)
	}
	if err := errors.Join(ours.Close(), <-ended); err != nil {
		t.Error(err)
	}
}
