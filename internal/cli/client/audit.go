package client

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/api"
)

// Audit reads one page of the audit log.
func (c *Client) Audit(ctx context.Context, q api.AuditQuery) (api.List[api.Entry], error) {
	order := ""
	if q.Descending {
		order = "desc"
	}
	params := query("after", q.After, "limit", q.Limit, "order", order,
		"agent", q.Agent, "action", q.Action, "actor", q.Actor, "operation", q.Operation, "since", q.Since)
	return call[api.List[api.Entry]](ctx, c, http.MethodGet, "/audit"+params, nil)
}

// ExportAudit writes the whole audit log to w as JSON Lines.
func (c *Client) ExportAudit(ctx context.Context, w io.Writer) error {
	return c.copy(ctx, http.MethodGet, api.Prefix+"/audit/export", nil, w)
}

// VerifyAudit has the server check its chain.
func (c *Client) VerifyAudit(ctx context.Context) (api.Verification, error) {
	return call[api.Verification](ctx, c, http.MethodGet, "/audit/verify", nil)
}

// Events calls handle for each audit entry whose seq is greater than after, as it is written. It returns only
// with an error: handle's, the context's, or ErrUnreachable once the stream has ended.
func (c *Client) Events(ctx context.Context, after uint64, handle func(api.Entry) error) error {
	header := http.Header{"Last-Event-Id": {strconv.FormatUint(after, 10)}}
	return c.stream(ctx, http.MethodGet, api.Prefix+"/events", nil, header, func(r io.Reader) error {
		lines := bufio.NewReader(r)
		var event string
		for {
			line, err := lines.ReadString('\n')
			if err == io.EOF {
				return c.lost(ctx, err)
			} else if err != nil {
				return err
			}
			field, value, _ := strings.Cut(line, ":")
			switch {
			case field == "event":
				event = strings.TrimSpace(value)
			case field == "data" && event == "audit":
				var entry api.Entry
				if err := json.Unmarshal([]byte(value), &entry); err != nil {
					return err
				}
				if err := handle(entry); err != nil {
					return err
				}
			}
		}
	})
}
