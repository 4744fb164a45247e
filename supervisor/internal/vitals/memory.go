package vitals

import (
	"context"
	"time"

	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	memoryEvery = 15 * time.Second
	overFor     = time.Minute     // so that a peak restarts nothing
	freshFor    = 5 * time.Minute // what an agent uses this soon after its start is no leak
)

// watchMemory marks an agent that stays above its max_memory, and takes that back if it falls below again. If a restart
// has not helped, the agent is left to a person.
func (w *Watcher) watchMemory(ctx context.Context, s subject) error {
	var overSince time.Time
	for {
		e, used, seen := w.sampleMemory(ctx, s)
		// An engine without the memory cgroup, as on a Raspberry Pi or under rootless Docker, reports zero.
		over := seen && (used > s.maxMemory || used == 0)
		if !over {
			overSince = time.Time{}
		} else if overSince.IsZero() {
			overSince = time.Now()
		}
		if seen {
			w.judgeMemory(e, used, overSince)
		}
		if err := tasks.Sleep(ctx, memoryEvery); err != nil {
			return err
		}
	}
}

// judgeMemory records what follows from a sample. overSince is zero if that was within the limit.
func (w *Watcher) judgeMemory(e roster.Entry, used int64, overSince time.Time) {
	over, unkept, grownUp := e.Vitals.OverMemory, e.Vitals.MemoryLimit, e.Named.StartedAt.Add(freshFor)
	restarted := over != (roster.Life{}) && over != e.Life()
	switch {
	case overSince.IsZero() && time.Now().After(grownUp):
		over, unkept = roster.Life{}, roster.UnkeptLimit{}
	case overSince.IsZero() && !restarted:
		over = roster.Life{}
	case overSince.IsZero(), time.Since(overSince) < overFor, unkept.Limit != 0 && (unkept.Fresh == 0) == (used == 0):
	case used == 0, restarted && overSince.Before(grownUp):
		unkept = roster.UnkeptLimit{Limit: e.Spec.Settings.MaxMemory, Fresh: used}
	case over != e.Life():
		w.Log.Warn().Str("agent", e.Spec.Name).Int64("bytes", used).Msg("above its max_memory; it is restarted once idle")
		over, unkept = e.Life(), roster.UnkeptLimit{}
	}
	if over != e.Vitals.OverMemory || unkept != e.Vitals.MemoryLimit {
		w.record(e, func(v *roster.Vitals) { v.OverMemory, v.MemoryLimit = over, unkept })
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
