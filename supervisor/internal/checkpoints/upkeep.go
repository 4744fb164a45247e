package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	upkeepPause   = time.Second     // between rounds, so that a burst of changes costs one
	strayRetry    = 5 * time.Second // after a stray worker could not be ended
	scheduleRetry = time.Hour       // after a scheduled checkpoint has failed, unless its interval is shorter
)

// Start begins to end stray workers, tend checkpoints and take scheduled checkpoints.
func (k *Keeper) Start() {
	due := map[string]dueTime{}
	k.Tasks.Loop(upkeepPause, func(ctx context.Context, next *tasks.Next) {
		next.On(k.Roster.Changed(), k.Queue.Changed(), k.changed.Next())
		if k.folderIsAbsent() && k.CheckFolder() != nil {
			next.In(folderRetry)
		}
		if k.Roster.Status().OK {
			by := k.endAllStrays(ctx, time.Now().Add(time.Hour))
			k.startDueUpkeep()
			next.In(time.Until(k.submitScheduled(due, by)))
		}
	})
}

func (k *Keeper) scheduleUpkeep(agent, operation string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.upkeepDue[agent] = operation
}

// endAllStrays ends the stray workers. It returns when to look again, which is no later than by.
func (k *Keeper) endAllStrays(ctx context.Context, by time.Time) time.Time {
	k.mu.Lock()
	for agent, at := range k.recheck {
		switch {
		case !time.Now().Before(at) && k.workers[agent] == nil:
			k.strays[agent] = true
			delete(k.recheck, agent)
		case time.Now().Before(at) && at.Before(by):
			by = at
		}
	}
	strays := slices.Collect(maps.Keys(k.strays))
	k.mu.Unlock()
	for _, agent := range strays {
		if err := k.EndStrayWorkers(ctx, agent); err != nil && ctx.Err() == nil {
			k.Log.Warn().Err(err).Str("agent", agent).Msg("its checkpoint worker cannot be ended yet")
			by = time.Now().Add(strayRetry) // the agent may be paused, and nothing else may happen to wake the loop
		}
	}
	return by
}

// startDueUpkeep tends each agent on a goroutine of its own, so that one agent's worker holds up no other's schedule.
func (k *Keeper) startDueUpkeep() {
	k.mu.Lock()
	due := maps.Clone(k.upkeepDue)
	k.mu.Unlock()
	for agent, operation := range due {
		// A request that waits may be for the very checkpoint that retention would drop.
		if k.Runner.Op(operation) != nil || k.Locks.Claimed(locks.StartKey(agent)) || k.Queue.Snapshot().Delays(agent, queue.Retention) || !k.beginTending(agent) {
			continue
		}
		k.Tasks.Go(func(ctx context.Context) {
			err := k.tend(ctx, agent)
			k.mu.Lock()
			defer k.mu.Unlock()
			delete(k.tending, agent)
			if _, isDue := k.upkeepDue[agent]; errors.Is(err, errEvicted) && !isDue {
				k.upkeepDue[agent] = ""
			} else if err != nil && ctx.Err() == nil {
				k.Log.Error().Err(err).Str("agent", agent).Msg("its checkpoints cannot be tended")
			}
			k.changed.Notify()
		})
	}
}

// beginTending refuses while the agent has a worker, since that may be a change's, with a first pass to lose.
func (k *Keeper) beginTending(agent string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tending[agent] || k.workers[agent] != nil {
		return false
	}
	k.tending[agent] = true
	delete(k.upkeepDue, agent)
	return true
}

// tend removes unfinished trees and the checkpoints that retention drops, and fills in checksums. It starts a worker only
// if there is any of that to do.
func (k *Keeper) tend(ctx context.Context, agent string) error {
	list := k.List(agent)
	k.showLosses(ctx, agent, list)
	needsSums := func(m tree.Manifest) bool { return tree.NeedsSums(k.Folder(agent), m.ID) }
	if len(k.expired(agent)) == 0 && !tree.HasUnfinished(k.Folder(agent)) && !slices.ContainsFunc(list, needsSums) {
		return nil
	}
	return k.withWorker(ctx, job{agent: agent, caps: tree.CapsToRemove, evictable: true}, func(ctx context.Context, w *worker, show func(tree.Progress)) error {
		for _, id := range k.expired(agent) {
			if err := w.remove(ctx, api.System, id); err != nil {
				return err
			}
		}
		err := w.Sweep(ctx)
		for _, m := range list {
			if needsSums(m) {
				err = errors.Join(err, w.FillSums(ctx, m.ID, show))
			}
		}
		return err
	})
}

// showLosses raises an attention when a checkpoint has found the agent's data gone. It ends when the data is back, or when
// a person has restored some, or has taken another checkpoint of it as it is.
func (k *Keeper) showLosses(ctx context.Context, agent string, list []tree.Manifest) {
	e, known := k.Roster.Get(agent)
	if !known || len(list) == 0 {
		return
	}
	losses := tree.Losses(list)
	if slices.ContainsFunc(losses, func(loss tree.Loss) bool { return loss.IsAbsent }) {
		covered, err := k.sources(ctx, Subject{Entry: e, Next: e.Spec})
		if err != nil {
			return
		}
		losses = slices.DeleteFunc(losses, func(loss tree.Loss) bool {
			return !slices.ContainsFunc(covered, func(s tree.Source) bool { return s.Target == loss.Target })
		})
	}
	newest, i := list[0], slices.IndexFunc(losses, func(loss tree.Loss) bool { return loss.IsNew })
	switch {
	case len(losses) == 0, newest.Reason == tree.ReasonDisplaced && newest.Kept, i < 0 && newest.Reason == tree.ReasonManual && !newest.Imported:
		k.Roster.ClearAttention(e, api.AttentionDataEmptied)
	case i >= 0:
		k.Roster.RaiseOnce(e, attention.DataEmptied(agent, losses[i].Target, losses[i].LastCopy))
	}
}

// expired returns the checkpoints that retention drops. A group's goes only once it would for every member that has a part.
func (k *Keeper) expired(agent string) []string {
	if agent == backupFolder { // no backup is under way, or there would be a worker
		ids, _ := tree.IDs(k.Folder(agent)) // the next backup reports the error
		return ids
	}
	return slices.DeleteFunc(k.expiredAlone(agent), func(id string) bool {
		m, _ := k.Get(agent, id) // without it, it is the agent's alone
		return slices.ContainsFunc(m.Group, func(member string) bool {
			_, gone := k.Get(member, id)
			return k.needed(member)[id] || gone == nil && member != agent && !slices.Contains(k.expiredAlone(member), id)
		})
	})
}

func (k *Keeper) expiredAlone(agent string) []string {
	e, known := k.Roster.Get(agent)
	if !known { // a removed agent keeps its checkpoints
		return nil
	}
	retention := tree.Retention{Now: time.Now(), Keep: Subject{Entry: e, Next: e.Spec}.settings().Kept(), Spare: k.needed(agent)}
	if e.Good != nil {
		retention.ImageID = e.Good.Image
	}
	return retention.Expired(k.List(agent))
}

// needed returns the checkpoints that are in use, that the agent's last result names, that `rollback --data` goes back to,
// or that are from before a release whose writes were not rewound.
func (k *Keeper) needed(agent string) map[string]bool {
	needed := k.inUse(agent)
	if e, known := k.Roster.Get(agent); known {
		for _, revision := range e.Revisions() {
			needed[revision.Checkpoint] = true
		}
		needed[cmp.Or(e.Moved, &roster.Move{}).Checkpoint] = true
		for _, id := range history.Unrewound(e.Agent) {
			needed[id] = true
		}
	}
	return needed
}

// dueTime is when an agent's next scheduled checkpoint is due, for one interval.
type dueTime struct {
	every time.Duration
	at    time.Time
}

// submitScheduled submits the checkpoints that are due, and returns when to look again, which is no later than by. It
// counts from the newest one on disk, so a restart of drover neither skips nor repeats one.
func (k *Keeper) submitScheduled(due map[string]dueTime, by time.Time) time.Time {
	scheduled := map[string]bool{}
	for _, e := range k.Roster.All() {
		name, settings := e.Spec.Name, e.Spec.Settings.Checkpoint
		if settings == nil || settings.Every == 0 {
			k.Roster.ClearAttention(e, api.AttentionCheckpointFailed)
			continue
		}
		every, _ := settings.Interval()
		scheduled[name] = true
		if !e.Running() || e.Paused() || e.Changing || e.Named.ID != e.Container {
			continue
		}
		if due[name].every != every || !time.Now().Before(due[name].at) || time.Until(due[name].at) > every {
			due[name] = dueTime{every, k.lastScheduled(name).Add(every)}
		}
		if !time.Now().Before(due[name].at) && !k.Queue.Snapshot().Delays(name, queue.Checkpoint) {
			due[name] = dueTime{every, time.Now().Add(min(every, scheduleRetry))}
			if _, err := k.Submit(ops.System, name, ""); err != nil {
				k.Log.Warn().Err(err).Str("agent", name).Msg("its scheduled checkpoint could not be started")
			}
		}
		if at := due[name].at; at.After(time.Now()) && at.Before(by) {
			by = at
		}
	}
	maps.DeleteFunc(due, func(name string, _ dueTime) bool { return !scheduled[name] })
	return by
}

// lastScheduled counts those of the agent's group too. It passes over those that are dated in the future, which a wrong clock has left.
func (k *Keeper) lastScheduled(agent string) time.Time {
	list, _ := k.Described(agent) // the checkpoint that follows reports that
	for _, m := range list {
		if m.Reason == string(tree.ReasonSchedule) && !m.CreatedAt.After(time.Now()) {
			return m.CreatedAt
		}
	}
	return time.Time{}
}
