// Package hold keeps a lease or a busy hold, through the API, for as long as a command runs.
package hold

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/cli/client"
)

// Notef prints one line for the user: what is being waited for, or a warning.
type Notef func(format string, args ...any)

// retryRelease repeats a release for a few seconds, which covers a restart of drover. Longer is not needed,
// because a lease that is not released expires.
func retryRelease(ctx context.Context, release func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for {
		err := release(ctx)
		if !errors.Is(err, client.ErrUnreachable) || !client.Sleep(ctx, client.RetryEvery) {
			return err
		}
	}
}
