package cli

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

const (
	retryEvery = 250 * time.Millisecond
	outageMax  = 5 * time.Minute // how long a command that waits gives drover to come back
)

// passing reports whether the same request may succeed once drover is back in order.
func passing(err error) bool {
	return errors.Is(err, client.ErrUnreachable) || api.CodeOf(err) == api.StoreUnavailable
}

// persist repeats a request that is safe to repeat, through a restart of drover.
func persist[T any](ctx context.Context, a *app, request func() (T, error)) (T, error) {
	var lost time.Time
	for {
		reply, err := request()
		if !passing(err) {
			return reply, err
		}
		if lost.IsZero() {
			lost = time.Now()
			a.notef("%v; trying again for up to %s", err, span(outageMax))
		}
		if time.Since(lost) > outageMax || !pause(ctx, retryEvery) {
			return reply, err
		}
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// lastWord tries a release for a few seconds: long enough for a restart of drover, and no longer,
// since a lease that is not released expires.
func lastWord(ctx context.Context, release func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for {
		err := release(ctx)
		if !errors.Is(err, client.ErrUnreachable) || !pause(ctx, retryEvery) {
			return err
		}
	}
}
