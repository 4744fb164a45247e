package checkpoints

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
)

// labelDataOf names a worker's agent. It is not the agent's own label, so nothing takes the worker for the agent.
const labelDataOf = "drover.data-of"

const (
	folderInWorker = "/checkpoints"
	exitWait       = 10 * time.Second // for a worker to discard an unfinished tree
	longestRest    = 30 * time.Second // of a worker whose change waits
	lateWorker     = time.Minute      // the engine may still create a worker this long after the request
	stallAfter     = 15 * time.Minute // without a report of progress
)

var (
	errEvicted = api.Errorf(api.Cancelled, "another operation needed the agent's checkpoints; try again")
	errStalled = api.Errorf(api.CheckpointFailed, "the copying made no progress for %s; look at the disk", stallAfter)
)

// job says what a worker is for.
type job struct {
	agent     string
	sources   []tree.Source
	fresh     []string // the binds among them that the next container would create
	caps      []string
	writes    bool // it restores
	evictable bool // it only serves a reader, and anything else may end it
	yields    bool // it is not worth ending or waiting for a change's worker
}

// worker is the one container that may touch an agent's checkpoints at a time.
type worker struct {
	*tree.Client
	job
	keeper *Keeper
	mounts []tree.Mount // those of its sources that exist
	stream engine.WorkerStream
	ctx    context.Context
	cancel context.CancelCauseFunc
	closed chan struct{}

	// Under the keeper's mu.
	idle    bool // it waits between two calls, so whoever needs a worker may end it
	rests   int  // counts them
	evicted bool
	closing bool
}

// start waits until the agent has no other worker. It ends one that is idle rather than wait for it: that one's
// owner may be waiting for the caller.
func (k *Keeper) start(ctx context.Context, j job) (*worker, error) {
	w := &worker{job: j, keeper: k, closed: make(chan struct{})}
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
	for {
		changed := k.changed.Next()
		k.mu.Lock()
		other := k.workers[j.agent]
		if other != nil && !other.evictable && j.yields {
			k.mu.Unlock()
			return nil, ErrInUse
		}
		evicts := other != nil && (other.idle || other.evictable && !j.evictable)
		switch {
		case other == nil:
			k.workers[j.agent], k.strays[j.agent] = w, true
		case evicts:
			other.evicted = true
		}
		k.mu.Unlock()
		if other == nil {
			break
		}
		if evicts && other.evictable {
			other.cancel(errEvicted) // its reader then closes it
		} else if evicts {
			other.close()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	stop := context.AfterFunc(ctx, func() { w.cancel(context.Cause(ctx)) })
	defer stop()
	if err := w.launch(); err != nil {
		err = k.withAdvice(w.ctx, j.agent, err)
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *worker) launch() error {
	k := w.keeper
	if err := k.openFolder(true); err != nil {
		return err
	}
	if err := os.MkdirAll(k.Folder(w.agent), 0o700); err != nil {
		return err
	}
	if err := k.EndStrayWorkers(w.ctx, w.agent); err != nil {
		return err
	}
	sources := slices.Clone(w.sources)
	for {
		var err error
		w.stream, err = k.Engine.StartWorker(w.ctx, w.blueprint(sources))
		if err == nil {
			w.Client = tree.NewClient(w.stream, w.dir())
			return nil
		}
		// Only the engine can tell whether a host's path or a volume exists. One that does not has no data.
		absent, known := errors.AsType[*engine.MissingSourceError](err)
		missing := slices.IndexFunc(sources, func(s tree.Source) bool { return known && s.Name == absent.Source })
		switch {
		case errors.Is(err, engine.ErrUnknown), errors.Is(err, engine.ErrDiskFull):
			return err
		case missing < 0:
			return notStarted{err}
		}
		sources = slices.Delete(sources, missing, missing+1)
	}
}

// dir is where the worker sees its folder. A backup's sees those of all agents too, to link to their checkpoints.
func (w *worker) dir() string {
	if w.agent == backupFolder {
		return folderInWorker + "/" + backupFolder
	}
	return folderInWorker
}

func (w *worker) blueprint(sources []tree.Source) engine.Worker {
	b := engine.Worker{
		Args: []string{tree.Command}, Capabilities: w.capabilities(),
		Labels: map[string]string{roster.LabelInstance: w.keeper.Store.Instance(), labelDataOf: w.agent},
		Mounts: []engine.WorkerMount{{OwnPath: w.keeper.Folder(w.agent), Target: folderInWorker, Writable: true}},
	}
	if w.agent == backupFolder {
		b.Mounts[0].OwnPath = w.keeper.Dir
	}
	w.mounts = nil
	for i, source := range sources {
		m := mountOf(source)
		m.Target, m.Writable, m.Create = fmt.Sprintf("/sources/%d", i), w.writes, slices.Contains(w.fresh, source.Name)
		b.Mounts, w.mounts = append(b.Mounts, m), append(w.mounts, tree.Mount{Source: source, At: m.Target})
	}
	return b
}

// capabilities adds the one that shows trusted.* attributes, for an agent that can set them. To any other they are as
// hidden as to its worker, and belong to the host.
func (w *worker) capabilities() []string {
	e, known := w.keeper.Roster.Get(w.agent)
	canSet := func(s spec.Spec) bool {
		return s.Privileged || slices.ContainsFunc(s.CapAdd, func(name string) bool {
			name = strings.TrimPrefix(strings.ToUpper(name), "CAP_")
			return name == "ALL" || name == tree.CapForTrusted
		})
	}
	if known && (canSet(e.Spec) || e.Good != nil && canSet(e.Good.Spec)) {
		return append(slices.Clip(w.caps), tree.CapForTrusted)
	}
	return w.caps
}

// do makes one call. It ends with ctx, with the worker, or when the worker has reported nothing for too long.
func (w *worker) do(ctx context.Context, report func(tree.Progress), call func(context.Context, func(tree.Progress)) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(w.ctx, func() { cancel(context.Cause(w.ctx)) })()
	stall := time.AfterFunc(stallAfter, func() { cancel(errStalled) })
	defer stall.Stop()
	return w.keeper.withAdvice(ctx, w.agent, call(ctx, func(p tree.Progress) {
		stall.Reset(stallAfter)
		if report != nil {
			report(p)
		}
	}))
}

// needsNewWorker reports whether a call that failed may work with another worker.
func needsNewWorker(err error) bool {
	return errors.Is(err, tree.ErrWorkerGone) || errors.Is(err, tree.ErrReplaced)
}

// rest lets others end the worker.
func (w *worker) rest() {
	w.keeper.mu.Lock()
	defer w.keeper.mu.Unlock()
	w.idle, w.rests = true, w.rests+1
	w.keeper.changed.Notify()
}

// endAfterRest ends a resting worker if that rest lasts long.
func (w *worker) endAfterRest() {
	k := w.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	rest := w.rests
	k.Tasks.Go(func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-w.closed:
		case <-time.After(longestRest):
			k.mu.Lock()
			over := w.idle && w.rests == rest
			w.evicted = w.evicted || over
			k.mu.Unlock()
			if over {
				w.close()
			}
		}
	})
}

// resume ends a rest, and reports whether the worker is still there.
func (w *worker) resume() bool {
	w.keeper.mu.Lock()
	defer w.keeper.mu.Unlock()
	w.idle = false
	return !w.evicted
}

// close returns once the worker is gone, or has been marked as a stray. It may be called more than once.
func (w *worker) close() {
	k, gone := w.keeper, false
	k.mu.Lock()
	begun := w.closing
	w.closing = true
	k.mu.Unlock()
	if begun {
		<-w.closed
		return
	}
	defer close(w.closed)
	if w.stream != nil {
		ctx, cancel := context.WithTimeout(w.ctx, exitWait)
		if w.stream.CloseWrite() == nil {
			_ = w.stream.Wait(ctx) // it is killed next, whatever comes of this
		}
		cancel()
		gone = k.Engine.RemoveWorker(context.Background(), w.stream.ID()) == nil
		_ = w.stream.Close() // nothing more is read or written
	}
	w.cancel(errEvicted)
	k.mu.Lock()
	defer k.mu.Unlock()
	w.evicted = true
	delete(k.workers, w.agent)
	if !gone {
		k.strays[w.agent], k.recheck[w.agent] = true, time.Now().Add(lateWorker)
	}
	k.changed.Notify()
}

// EndStrayWorkers is the first step of every recovery: a worker that a dead drover left must not save or restore
// while the agent runs. It also ends a pause that was made for one.
// It costs nothing unless there may be one.
func (k *Keeper) EndStrayWorkers(ctx context.Context, agent string) (err error) {
	for {
		changed := k.changed.Next()
		k.mu.Lock()
		stray, busy := k.strays[agent], k.clearing[agent]
		if stray && !busy {
			k.clearing[agent] = true
		}
		k.mu.Unlock()
		if !stray {
			return nil
		}
		if !busy {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.clearing, agent)
		if err == nil {
			delete(k.strays, agent)
		}
		k.changed.Notify()
	}()
	found, err := k.Engine.Workers(ctx, map[string]string{roster.LabelInstance: k.Store.Instance(), labelDataOf: agent})
	if err != nil {
		return err
	}
	for _, stray := range found {
		k.scheduleUpkeep(agent, "")
		if err := k.Engine.RemoveWorker(ctx, stray.ID); err != nil {
			return fmt.Errorf("end a checkpoint worker of %s: %w", agent, err)
		}
	}
	if k.CheckFolder() != nil { // its pause is read once it is back
		return nil
	}
	if agent == backupFolder {
		return k.endBackupPauses(ctx)
	}
	k.showFolder(agent)
	return k.endPause(ctx, agent)
}
