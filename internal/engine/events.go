package engine

import (
	"context"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
)

// drover subscribes only to these, because each health check would add three exec events of no use.
var watchedActions = []string{
	"create", "start", "kill", "die", "stop", "oom", "destroy", "rename", "pause", "unpause", "health_status",
	"pull", "tag", "untag", "delete", "load", "import",
}

// Events returns once it has subscribed. It calls handle for each event, from one goroutine; handle
// must not block, since the engine drops events for a slow reader. done gets one error when the stream ends.
func (d *Docker) Events(ctx context.Context, handle func(Event)) (done <-chan error, err error) {
	cli, err := d.conn(ctx)
	if err != nil {
		return nil, err
	}
	filter := filters.NewArgs(filters.Arg("type", "container"), filters.Arg("type", "image"))
	for _, action := range watchedActions {
		filter.Add("event", action)
	}

	// The client returns alike from a subscription and from a failed one, whose error comes a moment later.
	var answered atomic.Bool
	stream, cancel := context.WithCancel(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotFirstResponseByte: func() { answered.Store(true) },
	}))
	patience := time.AfterFunc(callTimeout, cancel)
	messages, failed := cli.Events(stream, events.ListOptions{Filters: filter})
	patience.Stop()
	end := func(err error) error {
		cancel()
		if ctx.Err() != nil {
			return Interrupted(ctx)
		}
		d.breaks.Add(1)
		d.forget()
		return classify(err)
	}
	if !answered.Load() {
		return nil, end(<-failed)
	}

	ended := make(chan error, 1)
	go func() {
		for {
			select {
			case m := <-messages:
				d.lag.note(string(m.Action), m.Actor.ID)
				handle(eventOf(m))
			case err := <-failed:
				ended <- end(err)
				return
			}
		}
	}()
	return ended, nil
}

func eventOf(m events.Message) Event {
	action, _, _ := strings.Cut(string(m.Action), ":") // "health_status: healthy"
	e := Event{
		Image: m.Type == events.ImageEventType, Action: action,
		ID: m.Actor.ID, Name: m.Actor.Attributes["name"], Time: time.Unix(0, m.TimeNano),
	}
	// The attributes hold the container's labels too, so each is read only where the engine sets it.
	switch m.Action {
	case events.ActionKill:
		e.Signal, _ = strconv.Atoi(m.Actor.Attributes["signal"])
	case events.ActionDie:
		e.Exit, _ = strconv.Atoi(m.Actor.Attributes["exitCode"])
	}
	return e
}
