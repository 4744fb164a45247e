package main

import (
	"context"
	"fmt"
	"time"

	"github.com/docker/docker/api/types/events"
)

// settle lets the engine finish with a fleet's set-up before anything is measured.
const settle = 2 * time.Second

// upgradeRow gives every turn a fleet of its own, so that no contender pays for another's health checks.
func (b *bench) upgradeRow(ctx context.Context, interval time.Duration) error {
	if err := b.findCompose(ctx); err != nil {
		return err
	}
	return b.compare(ctx, []measure{{name: "wall, s"}, {name: "median downtime, s"}, {name: "cores busy before"}, {name: "during"}},
		&contender{name: "drover upgrade", round: func(ctx context.Context) (values []float64, err error) {
			err = b.supervised(ctx, b.agents, interval, func(d *drover, f *fleet) (err error) {
				values, err = f.timeUpgrade(ctx, func() error { return d.run(ctx, "upgrade") })
				return err
			})
			return values, err
		}},
		&contender{name: "compose up -d --wait", round: func(ctx context.Context) (values []float64, err error) {
			err = b.composed(ctx, interval, func(f *fleet) (err error) {
				values, err = f.timeUpgrade(ctx, func() error { return f.composeUp(ctx, "--wait") })
				return err
			})
			return values, err
		}},
		&contender{name: "bare engine calls", round: func(ctx context.Context) (values []float64, err error) {
			err = b.bare(ctx, b.agents, interval, func(f *fleet) (err error) {
				values, err = f.timeUpgrade(ctx, func() error { return f.bareUpgrade(ctx) })
				return err
			})
			return values, err
		}})
}

// timeUpgrade moves the tag and runs upgrade. It gives the seconds that this took, the median of those from an agent's
// old container's death to its new one's start, and the cores that were busy before and during it.
// It fails unless every agent was replaced.
func (f *fleet) timeUpgrade(ctx context.Context, upgrade func() error) ([]float64, error) {
	if err := f.release(ctx); err != nil {
		return nil, err
	}
	watch, cancel := context.WithCancel(ctx)
	defer cancel()
	filter := f.filter()
	filter.Add("event", string(events.ActionDie))
	filter.Add("event", string(events.ActionStart))
	stream, broken := f.docker.Events(watch, events.ListOptions{Filters: filter})
	down := newDowntimes()
	watched := make(chan error, 1)
	go func() {
		var err error
		for err == nil && len(down.seconds) < len(f.services) {
			select {
			case event := <-stream:
				down.see(event)
			case err = <-broken:
			}
		}
		watched <- err
	}()

	if err := pause(ctx, settle); err != nil {
		return nil, err
	}
	_, before, err := load(func() error { return pause(ctx, settle) }) // the settled fleet, at rest
	if err != nil {
		return nil, err
	}
	wall, during, err := load(upgrade)
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(time.Minute, cancel).Stop()
	if err := <-watched; err != nil {
		return nil, fmt.Errorf("%d agents of %d were seen to be replaced: %w", len(down.seconds), len(f.services), err)
	}
	return []float64{wall, median(down.seconds), before, during}, nil
}

// downtimes pairs each service's death with the start of another container for it.
type downtimes struct {
	deaths  map[string]events.Message
	seconds []float64
}

func newDowntimes() *downtimes { return &downtimes{deaths: map[string]events.Message{}} }

func (d *downtimes) see(event events.Message) {
	service := event.Actor.Attributes[serviceLabel]
	death, died := d.deaths[service]
	switch {
	case event.Action == events.ActionDie && !died:
		d.deaths[service] = event
	case event.Action == events.ActionStart && died && event.Actor.ID != death.Actor.ID:
		d.seconds = append(d.seconds, time.Duration(event.TimeNano-death.TimeNano).Seconds())
		delete(d.deaths, service)
	}
}
