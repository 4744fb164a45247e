package engine

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/client"

	"github.com/drover/drover/internal/engine/selfbin"
)

// gatewayLabel on an image names the binary that it holds.
const gatewayLabel = "drover.gateway"

// ProvideGatewayImage makes ref name an image of this very binary, unless it does already.
func (d *Docker) ProvideGatewayImage(ctx context.Context, ref string) error {
	digest, err := selfbin.Digest()
	if err != nil {
		return fmt.Errorf("cannot run drover's own binary in a container, as `models` needs: %w", err)
	}
	select {
	case d.importing <- struct{}{}:
		defer func() { <-d.importing }()
	case <-ctx.Done():
		return Interrupted(ctx)
	}
	if image, err := d.Image(ctx, ref); image.Labels[gatewayLabel] == digest || err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	return d.importSelf(ctx, ref, gatewayLabel+"="+digest)
}

// importSelf makes an image that runs drover's own binary.
func (d *Docker) importSelf(ctx context.Context, ref, label string) error {
	layer, w := io.Pipe()
	defer layer.Close() //nolint:errcheck // it never fails
	go func() { w.CloseWithError(selfbin.Layer(w)) }()
	if err := d.Import(ctx, ref, layer, "LABEL "+label, "ENV LD_LIBRARY_PATH=/lib", `ENTRYPOINT ["/drover"]`); err != nil {
		return fmt.Errorf("making the image %s: %w", ref, err)
	}
	return nil
}

// Join puts a container, running or not, on one more network, where it answers to alias. It can be repeated.
func (d *Docker) Join(ctx context.Context, id, name, alias string) error {
	return tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		if _, err := cli.NetworkInspect(ctx, name, network.InspectOptions{}); err != nil {
			return err // for a stopped container the engine would tell only at its start
		}
		c, err := cli.ContainerInspect(ctx, id)
		if err != nil || c.NetworkSettings.Networks[name] != nil && (!c.State.Running || attached(c)[name] != nil) {
			return err
		}
		return cli.NetworkConnect(ctx, name, id, &network.EndpointSettings{Aliases: []string{alias}})
	})
}

// Leave takes a container off a network.
func (d *Docker) Leave(ctx context.Context, id, name string) error {
	return tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		return cli.NetworkDisconnect(ctx, name, id, false)
	})
}
