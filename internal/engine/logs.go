package engine

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/drover/drover/internal/api"
)

// logsTimeout leaves a slow reader time for a whole log.
const logsTimeout = 10 * time.Minute

// Logs writes a container's output, both streams, to w. With Follow it returns when the container stops or ctx ends.
func (d *Docker) Logs(ctx context.Context, id string, q api.LogQuery, w io.Writer) error {
	c, err := d.inspect(ctx, id) // old engines do not say whether the stream is framed
	if err != nil {
		return err
	}
	cli, err := d.conn(ctx)
	if err != nil {
		return err
	}
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Follow: q.Follow, Timestamps: q.Timestamps, Tail: "all"}
	if q.Tail >= 0 {
		options.Tail = strconv.Itoa(q.Tail)
	}
	if !q.Since.IsZero() {
		options.Since = fmt.Sprintf("%d.%09d", max(q.Since.Unix(), 0), q.Since.Nanosecond())
	}
	if !q.Follow {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, logsTimeout)
		defer cancel()
	}
	stream, err := cli.ContainerLogs(ctx, id, options)
	if cerrdefs.IsConflict(err) { // it is being removed
		return refusal(err)
	}
	if err != nil {
		return classify(err)
	}
	defer stream.Close() //nolint:errcheck // only read
	if c.Config.Tty {
		_, err = io.Copy(w, stream)
	} else {
		_, err = stdcopy.StdCopy(w, w, stream)
	}
	if err != nil && ctx.Err() != nil {
		return Interrupted(ctx)
	}
	return classify(err)
}
