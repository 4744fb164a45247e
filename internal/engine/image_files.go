package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"
)

// loadTimeout bounds the loading of one image.
const loadTimeout = time.Hour

// SaveImage opens what `docker save` writes of an image, without its tags. It ends with ctx.
func (d *Docker) SaveImage(ctx context.Context, id string) (io.ReadCloser, error) {
	cli, err := d.conn(ctx)
	if err != nil {
		return nil, err
	}
	saved, err := cli.ImageSave(ctx, []string{id})
	return saved, classifyFor(ctx, err)
}

// LoadImage loads what SaveImage gave, and returns the image's ID. That depends on the engine's image store.
func (d *Docker) LoadImage(ctx context.Context, saved io.Reader) (id string, err error) {
	return ask(ctx, d, loadTimeout, func(ctx context.Context, cli *client.Client) (string, error) {
		loaded, err := cli.ImageLoad(ctx, saved, client.ImageLoadWithQuiet(true))
		if err != nil {
			return "", err
		}
		var said strings.Builder
		if err := errors.Join(jsonmessage.DisplayJSONMessagesStream(loaded.Body, &said, 0, false, nil), loaded.Body.Close()); err != nil {
			return "", err
		}
		_, id, found := strings.Cut(said.String(), "Loaded image ID: ")
		if !found {
			return "", fmt.Errorf("the engine loaded no image: %.200s", said.String())
		}
		id, _, _ = strings.Cut(id, "\n")
		return id, nil
	})
}
