package cli

import (
	"context"
	"time"

	"github.com/drover/drover/internal/cli/client"
)

// maxOutage is how long a command that waits gives drover to come back.
const maxOutage = 5 * time.Minute

// retry repeats a request that is safe to repeat, through a restart of drover.
func retry[T any](ctx context.Context, a *app, request func() (T, error)) (T, error) {
	var lost time.Time
	for {
		reply, err := request()
		if !client.Temporary(err) {
			return reply, err
		}
		if lost.IsZero() {
			lost = time.Now()
			a.notef("%v; trying again for up to %s", err, span(maxOutage))
		}
		if time.Since(lost) > maxOutage || !client.Sleep(ctx, client.RetryEvery) {
			return reply, err
		}
	}
}
