package gateway

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
)

func TestNoPartOfARefusalCarriesTheKey(t *testing.T) {
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Www-Authenticate", `Bearer error="`+realKey+`"`)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Content-Encoding", r.URL.RawQuery)
		w.Header().Set("Trailer", "Why")
		w.WriteHeader(http.StatusUnauthorized)
		body := io.Writer(w)
		if packer := map[string]io.WriteCloser{"gzip": gzip.NewWriter(w), "deflate": zlib.NewWriter(w)}[r.URL.RawQuery]; packer != nil {
			defer func() { check(t, packer.Close()) }()
			body = packer
		}
		must(io.WriteString(body, `{"error":{"message":"wrong key: `+realKey+`"}}`))
		w.Header().Set("Why", realKey)
	})
	for encoding, want := range map[string]string{"identity": "wrong key: ***", "gzip": "wrong key: ***", "deflate": "wrong key: ***", "br": "cannot read"} {
		for _, path := range []string{messages, messages + "/count_tokens"} {
			var seen string
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
				seen = fmt.Sprint(h)
				return nil
			}})
			res := must(l.client.RoundTrip(must(http.NewRequestWithContext(ctx, "POST", l.url("scout", path+"?"+encoding), nil))))
			seen += bodyOf(res)
			seen += fmt.Sprint(res.Header, res.Trailer)
			if res.StatusCode != http.StatusUnauthorized || strings.Contains(seen, realKey) || !strings.Contains(seen, want) {
				t.Errorf("%s: %d %s", encoding, res.StatusCode, seen)
			}
		}
	}
}
