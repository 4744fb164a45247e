package rollover

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// stagedTexts holds, by agent, the bootstrap of a roll that is restarting it.
const stagedTexts = store.Bucket[staged]("supervisor.staged_bootstraps")

const (
	checkStagedEvery = time.Second
	stopMargin       = 5 * time.Second // how long after its grace a stop may still take effect
)

// staged is a bootstrap that is stored before its agent's stop, so that a crash cannot lose both the context and the
// handover. Any life but the old one can collect it. Once the old life is seen to have ended, it becomes an ordinary
// bootstrap. If that life goes on, it is dropped.
type staged struct {
	Text      []byte      `json:"text"`
	Old       roster.Life `json:"old"`
	Operation string      `json:"operation"`
}

// stillRunning returns the container that is in that life, or nil if the life has ended.
func stillRunning(e roster.Entry, life roster.Life) *engine.Container {
	for _, c := range e.Own() {
		if roster.LifeOf(c) == life && (c.Status == engine.Running || c.Status == engine.Paused) {
			return c
		}
	}
	return nil
}

// endStaging ends the staging of that operation's text, unless it was collected. With offer it stays collectable.
func endStaging(tx *store.Tx, agent, operation string, offer bool) error {
	text, found, err := stagedTexts.Get(tx, agent)
	if !found || text.Operation != operation {
		return err
	}
	if offer {
		err = bootstraps.Put(tx, agent, text.Text)
	}
	return errors.Join(err, stagedTexts.Delete(tx, agent))
}

// isFresh reports whether the caller is a later life than old. It asks the engine, since an agent may call
// before the roster has heard of its start.
func (r *Roller) isFresh(ctx context.Context, c api.Caller, old roster.Life) (bool, error) {
	if c.Container != old.Container {
		return true, nil
	}
	now, err := r.Engine.Inspect(ctx, c.Container)
	return err == nil && roster.LifeOf(&now) != old, err
}

// watchStaged offers or drops the staged texts of rolls that ended without knowing whether their stop took effect.
func (r *Roller) watchStaged(ctx context.Context) {
	seenRunning := map[string]time.Time{} // by operation: since when the engine has said that the old life runs
	for {
		more, left := r.stagedOne.Next(), map[string]staged{}
		err := r.Store.View(func(tx *store.Tx) error {
			return stagedTexts.Scan(tx, store.Range{}, func(agent string, text staged) bool {
				left[agent] = text
				return true
			})
		})
		before := maps.Clone(seenRunning)
		clear(seenRunning)
		for agent, text := range left {
			if r.Runner.Op(text.Operation) != nil || !r.Roster.Status().OK {
				continue
			}
			e, lookErr := r.Roster.Look(ctx, agent)
			if lookErr != nil {
				continue
			}
			old := stillRunning(e, text.Old)
			since, seen := before[text.Operation]
			if !seen || e.Parked != nil { // the recovery of the swap will still stop it
				since = time.Now()
			}
			if old != nil && time.Since(since) < old.StopTimeout+stopMargin {
				seenRunning[text.Operation] = since
				continue
			}
			// If this fails the text stays staged, and the next round tries again.
			_, _ = r.Store.UpdateOrHold(func(tx *store.Tx) error { return endStaging(tx, agent, text.Operation, old == nil) })
		}
		var again <-chan time.Time
		if err != nil || len(left) > 0 {
			again = time.After(checkStagedEvery)
		}
		select {
		case <-more:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}
