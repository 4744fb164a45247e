package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

// PauseLimit is how long an agent is paused for a checkpoint, at most.
const PauseLimit = 5 * time.Second

var errPauseTooLong = api.Errorf(api.CheckpointFailed,
	"its data changes too fast to be saved within a pause of %s; exclude what changes most, or take the checkpoint while it is stopped", PauseLimit)

// pauseLink is the path of a symbolic link to the ID of the container that drover has paused. After a crash it tells
// drover's pause from a person's. The worker's container could not, since a prune removes it. The link needs no sync,
// since no pause outlasts a reboot.
func (k *Keeper) pauseLink(agent string) string { return filepath.Join(k.Folder(agent), "paused") }

// pausedSecondPasses makes the second passes while all the agents are paused. A worker may have died since the first,
// or a bind been replaced. The agents then run on while new ones make that again.
func pausedSecondPasses(ctx context.Context, drafts []*Draft) error {
	err := whilePaused(ctx, drafts, drafts)
	if !needsNewWorker(err) {
		return err
	}
	if err := eachWithData(drafts, func(d *Draft) error { return d.copy(ctx) }); err != nil {
		return err
	}
	return whilePaused(ctx, drafts, drafts)
}

// whilePaused pauses the first of rest, and goes on with the others. Once all are paused, it makes the second passes.
func whilePaused(ctx context.Context, rest, all []*Draft) (err error) {
	if len(rest) == 0 {
		return eachWithData(all, func(d *Draft) error { return d.secondPass(ctx) })
	}
	d, k := rest[0], rest[0].keeper
	if d.toPause == "" {
		return whilePaused(ctx, rest[1:], all)
	}
	defer k.Roster.Change(d.agent)() // so that the pause is not mistaken for a person's
	if err := cmp.Or(os.MkdirAll(k.Folder(d.agent), 0o700), os.Symlink(d.toPause, k.pauseLink(d.agent))); err != nil {
		return k.withAdvice(ctx, d.agent, err)
	}
	defer func() {
		err = errors.Join(err, k.untilUnpaused(d.agent, k.unpause(context.Background(), d.agent, d.toPause)))
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, PauseLimit, errPauseTooLong)
	defer cancel()
	if err := k.Engine.Pause(context.Background(), d.toPause); err != nil {
		// An agent between two crashes has no process to pause. Its data is then as safe as after the crash.
		if now, _ := k.Engine.Inspect(ctx, d.toPause); now.ID == "" || now.Status == engine.Running {
			return err
		}
	}
	return whilePaused(ctx, rest[1:], all)
}

// untilUnpaused has upkeep end the pauses of that folder, if ending them has failed. It returns that failure.
func (k *Keeper) untilUnpaused(folder string, failure error) error {
	if failure != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.strays[folder] = true
		k.changed.Notify()
	}
	return failure
}

func (k *Keeper) unpause(ctx context.Context, agent, container string) error {
	if err := k.Engine.Unpause(ctx, container); err != nil {
		return err
	}
	return os.Remove(k.pauseLink(agent))
}

// endPause ends a pause that was cut off.
func (k *Keeper) endPause(ctx context.Context, agent string) error {
	container, err := os.Readlink(k.pauseLink(agent))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	seen, _ := k.Engine.Inspect(ctx, container) // only for the record: the pause may still be on its way
	if err = k.unpause(ctx, agent, container); err == nil && seen.Status == engine.Paused {
		k.record(api.System, agent, "", api.DataUnpaused, "")
	}
	return err
}
