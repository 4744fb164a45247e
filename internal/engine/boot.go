package engine

import (
	"context"
	"fmt"

	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/client"
)

// Boot pings the engine and returns a marker of its present run. If two markers from one Docker differ, the
// engine restarted or was lost between them, even if no call failed: systemd's docker.socket queues calls
// while the engine is away. A marker is not for storing.
//
// The API offers no such marker, so this one combines two signs. The engine makes its default bridge network anew at
// each start, unless it has none or live-restore keeps it; and every restart breaks the stream of Events.
func (d *Docker) Boot(ctx context.Context) (string, error) {
	if _, err := d.Ping(ctx); err != nil {
		return "", err
	}
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (string, error) {
		bridge, err := cli.NetworkInspect(ctx, network.NetworkBridge, network.InspectOptions{})
		if err != nil && !hidden(err) {
			return "", err
		}
		return fmt.Sprintf("%s/%d", bridge.ID, d.breaks.Load()), nil
	})
}
