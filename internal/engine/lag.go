package engine

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

// lagging remembers the containers about which a listing may be out of date. Docker 20.10 announces a
// death, and returns from a stop, before it updates the table that listings are read from: one made on
// a `die` event says "running" every time, and no later event follows to put that right.
type lagging struct {
	mu    sync.Mutex
	since map[string]time.Time
}

func (l *lagging) note(action, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch action {
	case "die", "pause", "unpause":
		if l.since == nil {
			l.since = map[string]time.Time{}
		}
		l.since[id] = time.Now()
	case "start", "destroy":
		delete(l.since, id)
	}
}

func (l *lagging) suspects() map[string]time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.since, func(_ string, at time.Time) bool { return time.Since(at) > callTimeout })
	return maps.Clone(l.since)
}

// catchUp corrects a listing by inspection, which waits for the engine to finish with the container.
func (d *Docker) catchUp(ctx context.Context, list []Summary, suspects map[string]time.Time) error {
	for i, s := range list {
		if _, suspect := suspects[s.ID]; !suspect || s.Status != Running && s.Status != Paused {
			continue
		}
		c, err := d.Inspect(ctx, s.ID)
		if errors.Is(err, ErrNotFound) {
			c.Status = Removing
		} else if err != nil {
			return err
		}
		list[i].Status, list[i].Health = c.Status, c.Health // not the name, which must stay unique in the listing
	}
	return nil
}
