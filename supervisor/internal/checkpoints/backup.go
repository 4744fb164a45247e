package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// backupFolder holds the copies of a backup while it is written. It has a worker as an agent's folder has, so no change
// waits for a backup's reader, or ends its worker. No agent can have this name.
const backupFolder = ".backup"

// BackupPauseLimit is how long a backup pauses an agent, at most. It is longer than PauseLimit, since nothing can be
// excluded from a backup to make it fit.
const BackupPauseLimit = time.Minute

// Mounts returns what an agent's container mounts or, without one, would get again.
func Mounts(e roster.Entry) []spec.Mounted {
	s := Subject{Entry: e, Next: e.Spec}
	return s.present().CompleteMounts(s.mounts())
}

// Host returns drover's own folders as the engine sees them, and the driver options of each volume.
func (k *Keeper) Host(ctx context.Context) (own []string, volumes map[string]map[string]string, err error) {
	h, err := k.host(ctx, Subject{})
	return h.protected, h.volumes, err
}

// FleetCapabilities are those of a worker that copies any agent's data.
func (k *Keeper) FleetCapabilities() []string {
	for _, e := range k.Roster.All() {
		w := worker{job: job{agent: e.Spec.Name, caps: tree.CapsToCopy}, keeper: k}
		if caps := w.capabilities(); len(caps) > len(tree.CapsToCopy) {
			return caps
		}
	}
	return tree.CapsToCopy
}

// ExpectNewFolder tells the drover of a data directory that a checkpoint folder without its ID is a new host's, and no
// absent disk. One that remembers its folder goes on doing so.
func ExpectNewFolder(dataDir string) error {
	memo := filepath.Join(dataDir, memoName)
	if _, err := os.Stat(memo); err == nil {
		return nil
	}
	if err := writeSynced(memo, "none yet"); err != nil {
		return err
	}
	return store.GiveToDirOwner(memo)
}

// Copier makes the copies of one backup. They link to the agents' checkpoints where they can, and go with Close.
type Copier struct{ w *worker }

// NewCopier waits until no other backup is under way.
func (k *Keeper) NewCopier(ctx context.Context, sources []tree.Source) (*Copier, error) {
	w, err := k.start(ctx, job{agent: backupFolder, sources: sources, caps: k.FleetCapabilities()})
	if err != nil {
		return nil, err
	}
	c := &Copier{w}
	err = w.do(ctx, nil, func(ctx context.Context, _ func(tree.Progress)) error {
		ids, err := tree.IDs(k.Folder(backupFolder))
		for _, id := range ids { // of the backup before, if upkeep has not got to them
			err = errors.Join(err, w.Remove(ctx, id))
		}
		return err
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close leaves the copies for upkeep to remove. The backup need not wait for its worker's end.
func (c *Copier) Close() {
	k := c.w.keeper
	k.scheduleUpkeep(backupFolder, "")
	k.Tasks.Go(func(context.Context) { c.w.close() })
	if k.Tasks.Context().Err() != nil { // that may have started nothing
		c.w.close()
	}
}

// Copy copies the sources with those names as they are at one moment, for which it pauses the agents, whose names are in
// order. It returns those as they were then. A source that holds no data is not in the manifest.
func (c *Copier) Copy(ctx context.Context, names, agents []string) (m tree.Manifest, seen []roster.Entry, err error) {
	w, k := c.w, c.w.keeper
	req := tree.SaveRequest{Scratch: true, LinkTo: agents}
	req.Mounts = slices.DeleteFunc(slices.Clone(w.mounts), func(m tree.Mount) bool { return !slices.Contains(names, m.Name) })
	if len(req.Mounts) == 0 {
		seen, err = k.WhileSettled(ctx, agents, func([]roster.Entry) error { return nil })
		return m, seen, err
	}
	if err := w.do(ctx, nil, func(ctx context.Context, show func(tree.Progress)) error { return w.FirstPass(ctx, req, show) }); err != nil {
		return m, nil, err
	}
	if seen, err = k.WhileSettled(ctx, agents, func(seen []roster.Entry) error { return c.pausedSecondPass(ctx, seen) }); err != nil {
		return m, nil, err
	}
	err = w.do(ctx, nil, func(ctx context.Context, _ func(tree.Progress)) (err error) {
		m, err = w.Commit(ctx, tree.Info{})
		return err
	})
	return m, seen, err
}

// WhileSettled calls do with the start locks of the agents, whose names are in order, unless a change of one is unfinished.
func (k *Keeper) WhileSettled(ctx context.Context, agents []string, do func([]roster.Entry) error) (seen []roster.Entry, err error) {
	for _, agent := range agents {
		claim := k.Locks.Queue(locks.StartKey(agent), api.ActionBackup)
		defer claim.Release()
		if err := claim.Lock(ctx); err != nil {
			return nil, err
		}
	}
	for _, agent := range agents {
		switch e, err := k.Roster.Look(ctx, agent); {
		case err != nil:
			return nil, err
		case e.Agent == nil: // removed meanwhile
		case e.Record != nil || e.HeldBack() || e.Parked != nil || e.Temp != nil:
			return nil, api.Errorf(api.CheckpointFailed, "a change of %s is unfinished, so its data may be half written; see `drover show %[1]s`", agent)
		default:
			seen = append(seen, e)
		}
	}
	return seen, do(seen)
}

func (c *Copier) pausedSecondPass(ctx context.Context, seen []roster.Entry) (err error) {
	w, k := c.w, c.w.keeper
	running := slices.DeleteFunc(slices.Clone(seen), func(e roster.Entry) bool { return !e.Up() || e.Paused() })
	if len(running) == 0 {
		return w.do(ctx, nil, w.SecondPass)
	}
	for _, e := range running {
		defer k.Roster.Change(e.Spec.Name)() // so that the pause is not mistaken for a person's
	}
	defer func() {
		err = errors.Join(err, k.untilUnpaused(backupFolder, k.endBackupPauses(context.Background())))
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, BackupPauseLimit, api.Errorf(api.CheckpointFailed,
		"the data of %s changes too fast to be copied within a pause of %s", running[0].Spec.Name, BackupPauseLimit))
	defer cancel()
	for _, e := range running {
		if err := os.Symlink(e.Named.ID, k.pauseLink(backupFolder)+"-"+e.Spec.Name); err != nil {
			return k.withAdvice(ctx, e.Spec.Name, err)
		}
		if err := k.Engine.Pause(context.Background(), e.Named.ID); err != nil {
			if now, _ := k.Engine.Inspect(ctx, e.Named.ID); now.ID == "" || now.Status == engine.Running { // or it is between two crashes
				return err
			}
		}
	}
	return w.do(ctx, nil, w.SecondPass)
}

// endBackupPauses ends a backup's pauses. Their links are not in the agents' folders, where any new worker would end them.
func (k *Keeper) endBackupPauses(ctx context.Context) error {
	entries, err := os.ReadDir(k.Folder(backupFolder))
	for _, entry := range entries {
		link := filepath.Join(k.Folder(backupFolder), entry.Name())
		if container, notLink := os.Readlink(link); notLink != nil {
			continue
		} else if failed := k.Engine.Unpause(ctx, container); failed != nil {
			err = errors.Join(err, failed)
		} else {
			err = errors.Join(err, os.Remove(link))
		}
	}
	return err
}

// Pack writes the copy of one source as tar entries.
func (c *Copier) Pack(ctx context.Context, req tree.PackRequest, out io.Writer) error {
	req.Pipe = ".tmp-0" // which a sweep removes
	var pipe *os.File
	if path := filepath.Join(c.w.keeper.Folder(backupFolder), req.Pipe); syscall.Mkfifo(path, 0o600) == nil { // it only saves time
		defer os.Remove(path) //nolint:errcheck // see above
		pipe, _ = os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	}
	defer pipe.Close() //nolint:errcheck // read-only, and it may be nil
	return c.w.do(ctx, nil, func(ctx context.Context, show func(tree.Progress)) error {
		defer context.AfterFunc(ctx, func() { _ = pipe.Close() })() // it ends the copy below
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		out := reportingWriter{out, show}
		err := c.w.Pack(ctx, req, out, func() {
			if _, err := io.CopyBuffer(out, struct{ io.Reader }{pipe}, make([]byte, 1<<20)); err != nil {
				cancel(err)
			}
		})
		return cmp.Or(context.Cause(ctx), err)
	})
}

// reportingWriter counts each write as progress.
type reportingWriter struct {
	io.Writer
	show func(tree.Progress)
}

func (w reportingWriter) Write(p []byte) (int, error) {
	w.show(tree.Progress{})
	return w.Writer.Write(p)
}

// fillLabel marks the workers that fill mounts, in place of an agent's name.
const fillLabel = ".restore"

// Fill makes the volumes that a spec defines, and fills a place in the mount with what a backup has packed. It needs
// no checkpoint folder. Its caller makes one call at a time.
func (k *Keeper) Fill(ctx context.Context, volumes spec.Spec, mount engine.WorkerMount, req tree.FillRequest, entries io.Reader) (err error) {
	labels := map[string]string{roster.LabelInstance: k.Store.Instance(), labelDataOf: fillLabel}
	endWorkers := func(ctx context.Context) error {
		found, err := k.Engine.Workers(ctx, labels)
		for _, w := range found {
			err = errors.Join(err, k.Engine.RemoveWorker(ctx, w.ID))
		}
		return err
	}
	if err := endWorkers(ctx); err != nil { // of a drover that was killed
		return err
	}
	if err := k.Engine.Prepare(ctx, volumes); err != nil {
		return err
	}
	req.At, mount.Target, mount.Writable = "/mount", "/mount", true
	// An agent may start as soon as the fill has ended, so that is only once its worker is gone.
	defer func() { err = cmp.Or(endWorkers(context.WithoutCancel(ctx)), err) }()
	stream, err := k.Engine.StartWorker(ctx, engine.Worker{
		Args: []string{tree.Command}, Capabilities: k.FleetCapabilities(), Labels: labels, Mounts: []engine.WorkerMount{mount},
	})
	if err != nil {
		return err
	}
	defer stream.Close() //nolint:errcheck // it never fails
	return tree.NewClient(stream, folderInWorker).Fill(ctx, req, entries)
}
