package gateway

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/drover/drover/internal/gateway/wire"
)

var errUnreadable = errors.New("it is compressed in a way that the gateway did not ask for and cannot read")

// relay prepares a provider's reply to be read, counted and censored on its way to the agent.
func (c *call) relay(res *http.Response) error {
	if res.StatusCode == http.StatusSwitchingProtocols {
		return errors.New("the provider changed protocols unasked")
	}
	c.status = res.StatusCode
	c.closeIfUnread(res.Header)
	if err := decompress(res); err != nil && c.to.censor != nil {
		return err // it could hold the key
	}
	if c.reply != nil {
		res.Body = replyBody{res.Body, c}
	}
	if c.askedForUsage && c.status == http.StatusOK {
		res.Body, res.ContentLength = wire.WithoutUsageEvent(res.Body), -1
		res.Header.Del("Content-Length")
	}
	if c.to.censor != nil {
		res.Body = c.to.censor.Body(res.Body, res.StatusCode)
	}
	return nil
}

// decompress undoes a compression that the provider used although it was asked not to.
func decompress(res *http.Response) (err error) {
	var plain io.Reader
	switch encoding := strings.ToLower(strings.Join(res.Header.Values("Content-Encoding"), ",")); {
	case encoding == "gzip", encoding == "x-gzip":
		plain, err = gzip.NewReader(res.Body)
	case encoding == "deflate":
		plain, err = zlib.NewReader(res.Body)
	case encoding == "br", encoding == "zstd", encoding == "compress", strings.Contains(encoding, ","):
		return errUnreadable
	default:
		return nil
	}
	if err != nil {
		return errUnreadable
	}
	res.Body = struct {
		io.Reader
		io.Closer
	}{plain, res.Body}
	res.ContentLength = -1
	res.Header.Del("Content-Encoding")
	res.Header.Del("Content-Length")
	return nil
}

// censoredWriter hides a key in each set of headers, those of 1xx replies included.
type censoredWriter struct {
	http.ResponseWriter
	censor *wire.Censor
}

func (w censoredWriter) WriteHeader(status int) {
	w.censor.Header(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

func (w censoredWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
