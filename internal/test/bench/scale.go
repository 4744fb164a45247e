package main

import (
	"context"
	"fmt"
)

// scaleRow's ratios are growth: 10 is in step with the fleet, and 1 for the time per agent.
func (b *bench) scaleRow(ctx context.Context) error {
	sized := func(agents int) *contender {
		return &contender{name: fmt.Sprint(agents, " agents"), round: func(ctx context.Context) (values []float64, err error) {
			err = b.supervised(ctx, agents, dockerDefault, func(d *drover, f *fleet) error {
				d.stop()
				boot, err := seconds(func() error { return d.boot(ctx, agents) })
				if err != nil {
					return err
				}
				list, err := b.latency(func() error { return d.list(ctx) })
				if err != nil {
					return err
				}
				upgrade, err := f.timeUpgrade(ctx, func() error { return d.run(ctx, "upgrade") })
				if err == nil {
					values = []float64{boot * 1000, list, upgrade[0] / float64(agents)}
				}
				return err
			})
			if err != nil {
				return nil, err
			}
			err = b.bare(ctx, agents, dockerDefault, func(f *fleet) error {
				upgrade, err := f.timeUpgrade(ctx, func() error { return f.bareUpgrade(ctx) })
				if err == nil {
					values = append(values, upgrade[0]/float64(agents))
				}
				return err
			})
			return values, err
		}}
	}
	return b.compare(ctx, []measure{{name: "boot, ms"}, {name: "GET /agents, ms"}, {name: "upgrade, s per agent"}, {name: "as bare calls"}},
		sized(b.agents), sized(10*b.agents))
}
