package vitals

import (
	"context"
	"time"

	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	memoryEvery = 15 * time.Second
	overFor     = time.Minute // so that a peak restarts nothing
)

// watchMemory marks an agent that stays above its max_memory, and takes that back if it falls below again.
func (w *Watcher) watchMemory(ctx context.Context, s subject) error {
	var overSince time.Time
	for {
		e, used, seen := w.sampleMemory(ctx, s)
		over := seen && used > s.maxMemory
		if !over {
			overSince = time.Time{}
		} else if overSince.IsZero() {
			overSince = time.Now()
		}
		switch {
		case over && !e.OverMemory() && time.Since(overSince) >= overFor:
			w.Log.Warn().Str("agent", s.name).Int64("bytes", used).Msg("above its max_memory; it is restarted once idle")
			w.record(e, func(v *roster.Vitals) { v.OverMemory = s.life })
		case seen && !over && e.OverMemory():
			w.record(e, func(v *roster.Vitals) { v.OverMemory = roster.Life{} })
		}
		if err := tasks.Sleep(ctx, memoryEvery); err != nil {
			return err
		}
	}
}

func (w *Watcher) sampleMemory(ctx context.Context, s subject) (e roster.Entry, bytes int64, seen bool) {
	e, ok := w.look(s)
	if !ok {
		return e, 0, false
	}
	usage, err := w.Engine.Usage(ctx, s.life.Container)
	return e, int64(usage.Memory), err == nil
}
