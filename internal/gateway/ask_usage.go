package gateway

import (
	"bytes"
	"io"
	"net/http"

	"github.com/drover/drover/internal/gateway/wire"
)

// RoundTrip sends the call to its provider. A chat stream reports its usage only if asked, so the gateway asks where
// the agent has not. Some providers refuse that, and then get the request as the agent wrote it.
func (c *call) RoundTrip(out *http.Request) (*http.Response, error) {
	defer c.request.release()
	asked, body := c.request.asked(), []byte(nil)
	model := c.route.Model + "/" + asked.Model
	if _, refuses := c.to.refusesAsking.Load(model); c.route.Chat && asked.Stream && !asked.WantsUsage && !refuses {
		body = wire.AskForUsage(c.request.whole)
	}
	if body == nil {
		c.request.whole = nil
		return c.to.transport.RoundTrip(out)
	}
	asking := out.Clone(out.Context())
	asking.Body, asking.ContentLength, asking.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	res, err := c.to.transport.RoundTrip(asking)
	if err != nil || res.StatusCode != http.StatusBadRequest && res.StatusCode != http.StatusUnprocessableEntity {
		c.askedForUsage = true
		c.request.ahead = bytes.Buffer{}
		return res, err
	}
	_ = res.Body.Close() // only read
	if res, err = c.to.transport.RoundTrip(out); err == nil && res.StatusCode == http.StatusOK {
		c.to.refusesAsking.Store(model, true)
	}
	return res, err
}
