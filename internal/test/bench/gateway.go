package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
)

const openStreams = 200

// gatewayRow times the model gateway beside other ways to the same provider, and reads each one's memory.
func (b *bench) gatewayRow(ctx context.Context) error {
	m := newMockModel()
	provider := httptest.NewServer(m)
	defer provider.Close()
	var proxies []hop
	for _, start := range []func(context.Context, string) (hop, error){b.startGateway, b.startBareProxy, b.startNginx} {
		h, err := start(ctx, provider.Listener.Addr().String())
		if err != nil {
			return err
		}
		defer h.server.stop()
		proxies = append(proxies, h)
	}
	memory, err := atRest(ctx, proxies, b.burst)
	if err != nil {
		return err
	}
	if err := b.addedTime(ctx, m, append(slices.Clone(proxies), hop{name: "direct", url: provider.URL})); err != nil {
		return err
	}
	for i, h := range proxies {
		delays, err := m.stream(ctx, h.url, openStreams, 50*time.Millisecond, b.burst)
		if err != nil {
			return fmt.Errorf("%s: %w", h.name, err)
		}
		status, err := h.server.status()
		if err != nil {
			return err
		}
		memory[i].results[0] = append(memory[i].results[0], float64(status.VmHWM)/mebibyte, slices.Max(delays)/1000)
	}
	fmt.Println()
	return report([]measure{{name: "at rest, MiB"}, {name: "at rest, % of a core"},
		{name: fmt.Sprintf("%d streams, peak MiB", openStreams)}, {name: "their slowest event, ms"}}, memory...)
}

// atRest gives each proxy's memory before its first request, and the CPU that it uses meanwhile.
func atRest(ctx context.Context, proxies []hop, window time.Duration) (lines []*contender, err error) {
	before := make([]procfs.ProcStat, len(proxies))
	for i, h := range proxies {
		if before[i], err = h.server.stat(); err != nil {
			return nil, err
		}
	}
	if err := pause(ctx, window); err != nil {
		return nil, err
	}
	for i, h := range proxies {
		stat, err := h.server.stat()
		if err != nil {
			return nil, err
		}
		cpu := 100 * (stat.CPUTime() - before[i].CPUTime()) / window.Seconds()
		lines = append(lines, &contender{name: h.name, results: [][]float64{{float64(stat.ResidentMemory()) / mebibyte, cpu}}})
	}
	return lines, nil
}

// addedTime prints each hop's times, and what it adds to those of the last hop, which is the direct call.
func (b *bench) addedTime(ctx context.Context, m *mockModel, hops []hop) error {
	var contenders []*contender
	for _, h := range hops {
		contenders = append(contenders, &contender{name: h.name, round: func(ctx context.Context) ([]float64, error) {
			var firstBytes []float64
			for end := time.Now().Add(b.burst / 3); len(firstBytes) == 0 || time.Now().Before(end); {
				began := time.Now()
				if _, err := m.call(ctx, h.url, 0, func() { firstBytes = append(firstBytes, microseconds(time.Since(began))) }); err != nil {
					return nil, err
				}
			}
			delays, err := m.stream(ctx, h.url, 1, time.Millisecond, b.burst/3)
			if err != nil {
				return nil, err
			}
			return []float64{median(firstBytes), median(delays)}, nil
		}})
	}
	if err := b.compare(ctx, []measure{{name: "first byte, µs"}, {name: "each event, µs"}}, contenders...); err != nil {
		return err
	}
	proxies, direct := contenders[:len(hops)-1], contenders[len(hops)-1]
	for _, c := range proxies {
		for round, result := range c.results {
			for i := range result {
				result[i] -= direct.results[round][i]
			}
		}
	}
	fmt.Println()
	return report([]measure{{name: "added to the first byte, µs"}, {name: "added to each event, µs"}}, proxies...)
}

// stream keeps so many replies open together for a time, and gives the delays of all their events.
func (m *mockModel) stream(ctx context.Context, base string, streams int, pace, length time.Duration) ([]float64, error) {
	m.ending.Store(false)
	var open atomic.Int64
	delays := make([][]float64, streams)
	calls, ctx := errgroup.WithContext(ctx)
	for i := range streams {
		calls.Go(func() (err error) {
			delays[i], err = m.call(ctx, base, pace, func() {
				if open.Add(1) == int64(streams) {
					time.AfterFunc(length, func() { m.ending.Store(true) })
				}
			})
			if err == nil && len(delays[i]) == 0 {
				return errors.New("a stream had no event: -burst is too short")
			}
			return err
		})
	}
	err := calls.Wait()
	return slices.Concat(delays...), err
}
