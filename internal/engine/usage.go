package engine

import (
	"context"
	"encoding/json"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
)

// Usage takes one sample. It is all zero, but for its time, if the container does not run.
func (d *Docker) Usage(ctx context.Context, id string) (Usage, error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (Usage, error) {
		reply, err := cli.ContainerStatsOneShot(ctx, id)
		if err != nil {
			return Usage{}, err
		}
		defer reply.Body.Close() //nolint:errcheck // only read
		var stats container.StatsResponse
		err = json.NewDecoder(reply.Body).Decode(&stats)
		return usageOf(stats), err
	})
}

func usageOf(stats container.StatsResponse) Usage {
	memory := stats.MemoryStats
	u := Usage{Time: stats.Read, CPU: time.Duration(stats.CPUStats.CPUUsage.TotalUsage), Memory: memory.Usage, MemoryLimit: memory.Limit}
	if u.Time.IsZero() {
		u.Time = time.Now()
	}
	cache, v1 := memory.Stats["total_inactive_file"]
	if !v1 {
		cache = memory.Stats["inactive_file"]
	}
	if cache < u.Memory {
		u.Memory -= cache
	}
	return u
}
