package rollover

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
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
// handover. Any life but Old can collect it, and then becomes Old itself: that container may yet fail its gate, and the
// one that comes back needs the text too. Once Old is seen to have ended, it becomes an ordinary bootstrap. If Old goes
// on, it is dropped.
type staged struct {
	Text      []byte      `json:"text"`
	Old       roster.Life `json:"old"`
	Operation string      `json:"operation"`
}

// stillRunning returns the container that is in that life, or nil if the life has ended. A life without a start
// stands for any of its container's.
func stillRunning(e roster.Entry, life roster.Life) *engine.Container {
	for _, c := range e.Own() {
		if (roster.LifeOf(c) == life || life == roster.Life{Container: c.ID}) && (c.Status == engine.Running || c.Status == engine.Paused) {
			return c
		}
	}
	return nil
}

// endStaging ends the staging of that operation's text.
func endStaging(tx *store.Tx, e roster.Entry, operation string) error {
	text, found, err := stagedTexts.Get(tx, e.Spec.Name)
	if !found || text.Operation != operation {
		return err
	}
	if stillRunning(e, text.Old) == nil {
		err = bootstraps.Put(tx, e.Spec.Name, text.Text)
	}
	return errors.Join(err, stagedTexts.Delete(tx, e.Spec.Name))
}

// watchStaged offers or drops the staged texts of rolls that ended without knowing whether their stop took effect.
func (r *Roller) watchStaged() {
	seenRunning := map[string]time.Time{} // by operation: since when the engine has said that the old life runs
	r.Tasks.Loop(0, func(ctx context.Context, next *tasks.Next) {
		next.On(r.stagedOne.Next())
		left, before := map[string]staged{}, maps.Clone(seenRunning)
		clear(seenRunning)
		err := r.Store.View(func(tx *store.Tx) error {
			return stagedTexts.Scan(tx, store.Range{}, func(agent string, text staged) bool {
				left[agent] = text
				return true
			})
		})
		if err != nil || len(left) > 0 {
			next.In(checkStagedEvery)
		}
		for agent, text := range left {
			if r.Runner.Op(text.Operation) != nil || !r.Roster.Status().OK {
				continue
			}
			e, err := r.Roster.Look(ctx, agent)
			if err != nil || e.Agent == nil {
				continue
			}
			since, seen := before[text.Operation]
			if !seen || e.Parked != nil { // the recovery of the swap will still stop it
				since = time.Now()
			}
			if old := stillRunning(e, text.Old); old != nil && time.Since(since) < old.StopTimeout+stopMargin {
				seenRunning[text.Operation] = since
				continue
			}
			// If this fails the text stays staged, and the next round tries again.
			_, _ = r.Store.UpdateOrHold(func(tx *store.Tx) error { return endStaging(tx, e, text.Operation) })
		}
	})
}
