package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

const leaseTTL = time.Minute

// cycle acquires a free key and releases it: two synced operations.
type cycle func(ctx context.Context, key string) error

var errRefused = errors.New("a free key was refused, or its release was")

func (b *bench) leasesRow(ctx context.Context) (err error) {
	d, err := b.startDrover(ctx)
	if err != nil {
		return err
	}
	defer d.stop()
	contenders := []*contender{b.locking("drover", httpCycle(d.client))}
	for _, p := range peers {
		s, err := p.start(b, ctx)
		if err != nil {
			return err
		}
		defer s.stop()
		connected, hangUp := context.WithCancel(ctx)
		defer hangUp()
		c, err := p.connect(connected, s.address)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		contenders = append(contenders, b.locking(p.name, c))
	}
	return b.compare(ctx, []measure{{"1 client, ops/s", true}, {"64 clients, ops/s", true}}, contenders...)
}

func (b *bench) locking(name string, c cycle) *contender {
	return &contender{name: name, round: func(ctx context.Context) (rates []float64, err error) {
		for _, clients := range []int{1, 64} {
			if _, err := throughput(ctx, c, clients, b.burst/10); err != nil { // opens the connections
				return nil, err
			}
			rate, err := throughput(ctx, c, clients, b.burst)
			if err != nil {
				return nil, err
			}
			rates = append(rates, rate)
		}
		return rates, nil
	}}
}

// throughput gives the operations per second of clients that each cycle a key of their own.
func throughput(ctx context.Context, c cycle, clients int, length time.Duration) (float64, error) {
	var operations atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for range clients {
		group.Go(func() error {
			for key := rand.Text(); time.Since(began) < length; operations.Add(2) {
				if err := c(ctx, key); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return float64(operations.Load()) / time.Since(began).Seconds(), err
}

func httpCycle(c *client.Client) cycle {
	return func(ctx context.Context, key string) error {
		lease, err := c.Acquire(ctx, api.AcquireRequest{Key: key, TTL: api.Duration(leaseTTL)})
		if err != nil {
			return err
		}
		reply, err := c.Release(ctx, api.ReleaseRequest{Key: key, Token: lease.Token})
		if err == nil && !reply.Released {
			return errRefused
		}
		return err
	}
}
