package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/drover/drover/internal/api"
)

// statusError is an answer other than 2xx.
type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("it answered %d %s", int(s), http.StatusText(int(s)))
}

// mayYetAccept is false if the webhook refused this very entry, which would then keep all later ones from it.
func mayYetAccept(err error) bool {
	status, _ := errors.AsType[statusError](err)
	return status != http.StatusBadRequest && status != http.StatusRequestEntityTooLarge && status != http.StatusUnprocessableEntity
}

// webhook posts the audit entry itself, with what its notice adds.
func webhook(u *url.URL) (sender, error) {
	if u.Host == "" {
		return nil, errors.New("has no host")
	}
	return func(ctx context.Context, n notice) error {
		return post(ctx, u.String(), struct {
			api.Entry
			Changes  []string    `json:"changes,omitempty"`
			Printed  string      `json:"printed,omitempty"`
			FirstTry *api.Entry  `json:"first_try,omitempty"`
			Report   *api.Report `json:"report,omitempty"`
		}{n.Entry, n.changes, n.printed, n.firstTry, n.report})
	}, nil
}

// Following a redirect would turn the POST into a GET, whose success would hide the loss.
var poster = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// post sends a value as JSON, and fails unless the answer is 2xx.
func post(ctx context.Context, address string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Close = true // notifications are rare
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "drover")
	resp, err := poster.Do(req)
	if err != nil {
		return err
	}
	_ = resp.Body.Close() // the status is the whole answer
	if resp.StatusCode/100 != 2 {
		return statusError(resp.StatusCode)
	}
	return nil
}
