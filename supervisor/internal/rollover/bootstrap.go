package rollover

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// bootstraps holds, by agent, the text that waits for a fresh copy of it. Delivering it deletes it.
const bootstraps = store.Bucket[[]byte]("supervisor.bootstraps")

// Forget drops the text that waits for an agent which is being removed.
func Forget(tx *store.Tx, agent string) error {
	return errors.Join(bootstraps.Delete(tx, agent), stagedTexts.Delete(tx, agent))
}

// resetWait bounds how long Bootstrap waits for a reset command, since that command may itself be the caller.
const resetWait = 10 * time.Second

// Bootstrap hands the calling agent the text that waits for it, once.
func (r *Roller) Bootstrap(ctx context.Context, c api.Caller) (text string, found bool, err error) {
	if done, resetting := r.resetting.Load(c.Agent); resetting {
		select {
		case <-done.(chan struct{}):
		case <-time.After(resetWait):
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil { // the reset may have ended the collector
		return "", false, context.Cause(ctx)
	}
	// The engine is asked for the caller's life, since an agent may call before the roster has heard of its start.
	var caller roster.Life
	var early staged
	err = r.Store.View(func(tx *store.Tx) (err error) {
		early, found, err = stagedTexts.Get(tx, c.Agent)
		return err
	})
	if found {
		var now engine.Container
		now, err = r.Engine.Inspect(ctx, c.Container)
		if caller = roster.LifeOf(&now); err != nil && c.Container != early.Old.Container { // another container is a later life for sure
			caller, err = roster.Life{Container: c.Container}, nil
		}
	}
	if err != nil {
		return "", false, err
	}
	_, err = r.Store.UpdateOrHold(func(tx *store.Tx) error {
		early, isStaged, err := stagedTexts.Get(tx, c.Agent)
		if err != nil {
			return err
		}
		if isStaged && caller != (roster.Life{}) && caller != early.Old {
			text, found, early.Old = string(early.Text), true, caller
			return errors.Join(stagedTexts.Put(tx, c.Agent, early), bootstraps.Delete(tx, c.Agent))
		}
		stored, waiting, err := bootstraps.Get(tx, c.Agent)
		text, found = string(stored), waiting
		if !waiting {
			return err
		}
		tx.After(r.Roster.Notify)
		return bootstraps.Delete(tx, c.Agent)
	})
	return text, found, err
}
