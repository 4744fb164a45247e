package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"

	"github.com/drover/drover/internal/engine/selfbin"
)

const workerRepo = "drover-worker"

// WorkerImage names the image that workers of this very binary run.
func WorkerImage() (string, error) {
	digest, err := selfbin.Digest()
	if err != nil {
		return "", fmt.Errorf("cannot run drover's own binary in a container: %w", err)
	}
	return workerRepo + ":" + digest[:shortID], nil
}

// provideWorkerImage makes the image unless another call just has, and removes those of other binaries.
func (d *Docker) provideWorkerImage(ctx context.Context, ref string) error {
	select {
	case d.importing <- struct{}{}:
		defer func() { <-d.importing }()
	case <-ctx.Done():
		return Interrupted(ctx)
	}
	if _, err := d.Image(ctx, ref); !errors.Is(err, ErrNotFound) {
		return err
	}
	binary := strings.TrimPrefix(ref, workerRepo+":")
	if err := d.importSelf(ctx, ref, WorkerLabel+"="+binary); err != nil {
		return err
	}

	err := tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		all, err := cli.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("label", WorkerLabel))})
		for _, old := range all {
			if old.Labels[WorkerLabel] != binary { // the engine keeps one that a container still needs
				_, kept := cli.ImageRemove(ctx, old.ID, image.RemoveOptions{PruneChildren: true})
				err = errors.Join(err, kept)
			}
		}
		return err
	})
	if err != nil {
		d.log.Debug().Err(err).Msg("an old worker image stays for now")
	}
	return nil
}
