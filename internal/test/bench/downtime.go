package main

import (
	"time"

	"github.com/docker/docker/api/types/events"
)

// outage is one agent's replacement, on the engine's clock.
type outage struct {
	old                      string // the container's ID
	signalled, died, started time.Time
}

// downtimes follows each service from its container's stop signal to the start of another container for it.
type downtimes struct {
	open  map[string]*outage
	ended []outage
}

func newDowntimes() *downtimes { return &downtimes{open: map[string]*outage{}} }

func (d *downtimes) see(event events.Message) {
	service, at := event.Actor.Attributes[serviceLabel], time.Unix(0, event.TimeNano)
	o := d.open[service]
	switch {
	case o == nil && (event.Action == events.ActionKill || event.Action == events.ActionDie):
		d.open[service] = &outage{old: event.Actor.ID, signalled: at, died: at}
	case o != nil && event.Action == events.ActionDie:
		o.died = at
	case o != nil && event.Action == events.ActionStart && event.Actor.ID != o.old:
		o.started = at
		d.ended = append(d.ended, *o)
		delete(d.open, service)
	}
}

// seconds is each agent's downtime: from its old container's death to its new one's start.
func (d *downtimes) seconds() (seconds []float64) {
	for _, o := range d.ended {
		seconds = append(seconds, o.started.Sub(o.died).Seconds())
	}
	return seconds
}

// mostAtOnce is the most agents that were out of use at one moment: told to stop, and not yet ready again.
func (d *downtimes) mostAtOnce(readyAfter time.Duration) (most int) {
	for _, one := range d.ended {
		out := 0
		for _, other := range d.ended {
			if !other.signalled.After(one.signalled) && other.started.Add(readyAfter).After(one.signalled) {
				out++
			}
		}
		most = max(most, out)
	}
	return most
}
