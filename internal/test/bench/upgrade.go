package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
)

// settle lets the engine finish with a fleet's set-up before anything is measured.
const settle = 2 * time.Second

func upgradeRow(kind agentKind) func(*bench, context.Context) error {
	return func(b *bench, ctx context.Context) error { return b.compareUpgrades(ctx, kind) }
}

// compareUpgrades gives every turn a fleet of its own, so that no contender pays for another's health checks.
func (b *bench) compareUpgrades(ctx context.Context, kind agentKind) error {
	if err := b.findCompose(ctx); err != nil {
		return err
	}
	return b.compare(ctx, upgradeMeasures, b.droverUpgrades("drover upgrade", kind), b.composeUpgrades(kind, "--wait"),
		&contender{name: "bare engine calls", round: func(ctx context.Context) (values []float64, err error) {
			err = b.bare(ctx, b.agents, kind, func(f *fleet) (err error) {
				values, err = f.timeUpgrade(ctx, func() error { return f.bareUpgrade(ctx) })
				return err
			})
			return values, err
		}})
}

// defaultsRow shows what the checkpoint, the comparison of ports and the probation cost.
func (b *bench) defaultsRow(ctx context.Context) error {
	if _, err := b.composeVersion(ctx); err != nil {
		return err
	}
	kind, off := agentKind{hasData: true}, agentKind{hasData: true, settings: "checkpoint: false, compare: false, probation: 0s"}
	return b.compare(ctx, upgradeMeasures, b.droverUpgrades("drover upgrade", kind), b.droverUpgrades("with the defaults off", off), b.composeUpgrades(kind))
}

var upgradeMeasures = []measure{{name: "wall, s"}, {name: "median downtime, s"}, {name: "fewest up", rate: true}, {name: "cores busy before"}, {name: "during"}}

func (b *bench) droverUpgrades(name string, kind agentKind) *contender {
	return &contender{name: name, round: func(ctx context.Context) (values []float64, err error) {
		err = b.supervised(ctx, b.agents, kind, func(d *drover, f *fleet) (err error) {
			values, err = f.timeUpgrade(ctx, func() error { return d.run(ctx, "upgrade") })
			return err
		})
		return values, err
	}}
}

func (b *bench) composeUpgrades(kind agentKind, flags ...string) *contender {
	return &contender{name: strings.Join(append([]string{"compose up -d"}, flags...), " "), round: func(ctx context.Context) (values []float64, err error) {
		err = b.composed(ctx, kind, func(f *fleet) (err error) {
			values, err = f.timeUpgrade(ctx, func() error { return f.composeUp(ctx, flags...) })
			return err
		})
		return values, err
	}}
}

// timeUpgrade moves the tag and runs upgrade. It gives the seconds that this took, the agents' median downtime, the fewest
// agents that were up at once, and the cores that were busy before and during it. It fails unless every agent was replaced.
func (f *fleet) timeUpgrade(ctx context.Context, upgrade func() error) ([]float64, error) {
	if err := f.release(ctx); err != nil {
		return nil, err
	}
	watch, cancel := context.WithCancel(ctx)
	defer cancel()
	filter := f.filter()
	filter.Add("event", string(events.ActionKill))
	filter.Add("event", string(events.ActionDie))
	filter.Add("event", string(events.ActionStart))
	stream, broken := f.docker.Events(watch, events.ListOptions{Filters: filter})
	down := newDowntimes()
	watched := make(chan error, 1)
	go func() {
		var err error
		for err == nil && len(down.ended) < len(f.services) {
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
		return nil, fmt.Errorf("%d agents of %d were seen to be replaced: %w", len(down.ended), len(f.services), err)
	}
	return []float64{wall, median(down.seconds()), float64(len(f.services) - down.mostAtOnce(f.kind.readyAfter)), before, during}, nil
}
