package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/prometheus/procfs"
)

// checkpointScaleRow has one round, since making the files takes most of its time. Its ratios are growth.
func (b *bench) checkpointScaleRow(ctx context.Context) error {
	var sizes []*contender
	for _, files := range []int{b.files, 10 * b.files} {
		values, err := b.checkpointFiles(ctx, files)
		if err != nil {
			return err
		}
		sizes = append(sizes, &contender{name: fmt.Sprint(files, " files"), results: [][]float64{values}})
	}
	return report([]measure{{name: "first checkpoint, s"}, {name: "worker's peak, MiB"}, {name: "second, s"}, {name: "worker's peak, MiB"}}, sizes...)
}

func (b *bench) checkpointFiles(ctx context.Context, files int) (values []float64, err error) {
	data, err := os.MkdirTemp(b.dir, "files-")
	if err != nil {
		return nil, err
	}
	defer also(&err, func() error { return os.RemoveAll(data) })
	if err := writeNotes(ctx, data, files, 1, 100); err != nil {
		return nil, err
	}
	err = b.withKeeper(ctx, data, true, func(k *keeper) error {
		for range 2 {
			// Both sizes start cold. Some kernels drop idle pages, and would do so only in the longer turn.
			syscall.Sync()
			if err := os.WriteFile("/proc/sys/vm/drop_caches", []byte("1"), 0); err != nil {
				return err
			}
			watch, cancel := context.WithCancel(ctx)
			peak := make(chan float64, 1)
			go func() { peak <- k.workerPeak(watch) }()
			took, err := seconds(func() error { return k.save(ctx) })
			cancel()
			bytes := <-peak
			if err == nil && bytes == 0 {
				err = errors.New("the worker's process was not seen")
			}
			if err != nil {
				return err
			}
			values = append(values, took, bytes/(1<<20))
		}
		return nil
	})
	return values, err
}

// workerPeak gives the most resident memory that a worker of the agent's has had until ctx ends, in bytes.
func (k *keeper) workerPeak(ctx context.Context) (peak float64) {
	started, broken := k.fleet.docker.Events(ctx, events.ListOptions{Filters: filters.NewArgs(
		filters.Arg("label", "drover.data-of="+k.agent), filters.Arg("event", string(events.ActionStart)),
	)})
	for pid := 0; ; {
		select {
		case event := <-started:
			if worker, err := k.fleet.docker.ContainerInspect(ctx, event.Actor.ID); err == nil {
				pid = worker.State.Pid
			}
		case <-time.After(5 * time.Millisecond):
		case <-broken: //nolint:errcheck // the end of ctx arrives here as an error
			return peak
		}
		if proc, err := procfs.NewProc(pid); err == nil {
			status, _ := proc.NewStatus() // it may just have ended
			peak = max(peak, float64(status.VmHWM))
		}
	}
}
