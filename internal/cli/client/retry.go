package client

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
)

// RetryEvery is the pause between two attempts at a request.
const RetryEvery = 250 * time.Millisecond

// Temporary reports whether the same request may succeed once drover is working again.
func Temporary(err error) bool {
	return errors.Is(err, ErrUnreachable) || api.CodeOf(err) == api.StoreUnavailable
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
