package server

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/engine"
)

// refusePodman fails only if Podman answers at once. An engine that is down or slow must not stop a boot, and the
// client refuses Podman later too.
func refusePodman(docker *engine.Docker) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if _, err := docker.Ping(ctx); errors.Is(err, engine.ErrPodman) {
		return err
	}
	return nil
}
