package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
)

// gauges are read from drover's /metrics. Resident memory includes the pages of the mapped database, which
// grows until its retention limits are reached; the heap does not.
var gauges = []struct {
	name, metric string
	unit         float64
}{
	{"resident, MiB", "drover_process_resident_memory_bytes", mebibyte},
	{"heap, MiB", "drover_go_memstats_heap_inuse_bytes", mebibyte},
	{"goroutines", "drover_go_goroutines", 1},
	{"descriptors", "drover_process_open_fds", 1},
}

// soakRow keeps drover busy, and compares the thirds of that time: a ratio of 1 is flat.
func (b *bench) soakRow(ctx context.Context) error {
	return b.supervised(ctx, b.agents, dockerDefault, func(d *drover, f *fleet) error {
		group, ctx := errgroup.WithContext(ctx)
		end := time.Now().Add(b.soak)
		repeat := func(count *atomic.Int64, gap time.Duration, work func() error) {
			group.Go(func() error {
				for ; time.Now().Before(end); count.Add(1) {
					if err := errors.Join(work(), pause(ctx, gap)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		var restarts, leases, streams atomic.Int64
		repeat(&restarts, time.Second, func() error { return d.run(ctx, "restart", "--all") })
		for range 8 {
			repeat(&leases, 20*time.Millisecond, func() error { return httpCycle(d.client)(ctx, rand.Text()) })
		}
		logs := fmt.Sprintf("/agents/%s-%s-1/logs?follow=true", f.name, f.services[0])
		for _, path := range []string{"/events", "/events", logs, logs} {
			repeat(&streams, 20*time.Millisecond, func() error { return d.abandon(ctx, path) })
		}

		thirds := []*contender{{name: "first third"}, {name: "second third"}, {name: "last third"}}
		group.Go(func() error {
			const samples = 60
			for i := range samples {
				if err := pause(ctx, b.soak/(samples+1)); err != nil {
					return err
				}
				values, err := d.readGauges(ctx)
				if err != nil {
					return err
				}
				third := thirds[i*len(thirds)/samples]
				third.results = append(third.results, values)
			}
			return nil
		})
		if err := group.Wait(); err != nil {
			return err
		}
		fmt.Printf("%d fleet restarts, %d leases, %d streams\n", restarts.Load(), leases.Load(), streams.Load())
		var measures []measure
		for _, g := range gauges {
			measures = append(measures, measure{name: g.name})
		}
		return report(measures, thirds...)
	})
}

// abandon reads a stream for a second and hangs up.
func (d *drover) abandon(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := d.get(ctx, api.Prefix+path, io.Discard); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

func (d *drover) readGauges(ctx context.Context) (values []float64, err error) {
	var text bytes.Buffer
	if err := d.get(ctx, "/metrics", &text); err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&text)
	if err != nil {
		return nil, err
	}
	for _, g := range gauges {
		family := families[g.metric]
		if family == nil {
			return nil, fmt.Errorf("/metrics has no %s", g.metric)
		}
		values = append(values, family.GetMetric()[0].GetGauge().GetValue()/g.unit)
	}
	return values, nil
}
