package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/ops"
)

// Draft is an unfinished checkpoint. Its first pass copies the data while the agent runs. Its second pass, once the
// agent has stopped, copies only what has changed since. It belongs to one goroutine, which must Close it.
type Draft struct {
	keeper   *Keeper
	op       *ops.Op
	agent    string
	report   func(doing string)
	toPause  string // the container that is to be paused for the second pass, rather than stopped
	subject  Subject
	sources  []tree.Source
	worker   *worker  // nil until the first pass, or if nothing is covered
	tooLarge []string // a line on each source that is left out for its size
	wasStale bool     // Ready has said no
	saved    string   // the ID that it was given
}

// NewDraft returns a draft that has copied nothing. report says what it is doing.
func (k *Keeper) NewDraft(op *ops.Op, agent string, report func(doing string)) *Draft {
	return &Draft{keeper: k, op: op, agent: agent, report: report}
}

func progress(report func(string), doing string) func(tree.Progress) {
	report(doing)
	return func(p tree.Progress) {
		report(fmt.Sprintf("%s: %d files, %s", doing, p.Files, units.BytesSize(float64(p.Bytes))))
	}
}

// Ready reports whether the first pass has been made for that subject. If so, the draft is safe from other
// operations until Rest.
//
// It says no only once, since two changes could otherwise take the agent's worker from each other for ever. After that,
// Save makes both passes. That is a longer downtime, but a first pass under the lease would let the agent take up a task.
func (d *Draft) Ready(ctx context.Context, s Subject) (bool, error) {
	ready, err := d.hasFirstPass(ctx, s)
	if ready || err != nil {
		return ready, err
	}
	again := d.wasStale && d.sources != nil
	d.wasStale = true
	return again, nil
}

func (d *Draft) hasFirstPass(ctx context.Context, s Subject) (bool, error) {
	sources, err := d.keeper.sources(ctx, s)
	if err != nil {
		return false, err
	}
	if !reflect.DeepEqual(sources, d.sources) || !reflect.DeepEqual(s.Load, d.subject.Load) || d.worker != nil && !d.worker.resume() {
		d.endWorker()
		d.sources, d.tooLarge = sources, nil
	}
	d.subject = s
	return d.worker != nil || sources == nil && s.Load == nil, nil
}

// FirstPass makes the draft Ready. Lack of room, max_size and a load that cannot work all fail here, with nothing stopped.
func (d *Draft) FirstPass(ctx context.Context, s Subject) error {
	if ready, err := d.hasFirstPass(ctx, s); ready || err != nil {
		return err
	}
	if d.sources == nil {
		return errNothingCovered(d.agent)
	}
	select {
	case d.keeper.copying <- struct{}{}:
		defer func() { <-d.keeper.copying }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := d.copy(ctx)
	if errors.Is(err, tree.ErrReplaced) {
		err = d.copy(ctx)
	}
	return d.unlessNoWorkerRuns(ctx, false, err)
}

// copy makes the first pass, with a new worker.
func (d *Draft) copy(ctx context.Context) error {
	d.endWorker()
	s := d.subject
	show := progress(d.report, "copying the data of "+d.agent)
	if err := d.keeper.Engine.Prepare(ctx, s.Next); err != nil { // or the worker would make its volumes, without their labels
		return err
	}
	j := job{agent: d.agent, sources: d.sources, fresh: s.freshBinds(), caps: tree.CapsToCopy}
	if s.Load != nil {
		j.caps, j.writes = tree.CapsToRestore, true
	}
	w, err := d.keeper.start(ctx, j)
	if err != nil {
		return err
	}
	d.worker = w
	req := tree.SaveRequest{Mounts: w.mounts, Exclude: s.settings().Exclude, MaxSize: s.settings().MaxSize, WillStop: d.toPause == "" && s.Up()}
	if s.Load != nil {
		from, _ := d.keeper.Get(d.agent, s.Load.ID) // the load reports that
		req.Reserve, req.Exclude = tree.LastReserve, slices.Concat(req.Exclude, slices.DeleteFunc(from.Exclude, func(pattern string) bool {
			return !slices.Contains(s.Next.Known().Models, pattern)
		}))
		_, err = w.load(ctx, s, tree.RestoreRequest{DryRun: true}, show)
	}
	if err == nil && s.byDefault() {
		err = d.limit(ctx, &req)
	}
	if err == nil {
		err = w.do(ctx, show, func(ctx context.Context, show func(tree.Progress)) error { return w.FirstPass(ctx, req, show) })
	}
	if err != nil {
		d.endWorker()
	}
	return err
}

// Rest lets other operations take the agent's worker. If one does, the first pass has to be made again. It accepts nil.
func (d *Draft) Rest() {
	if d != nil && d.worker != nil {
		d.worker.rest()
	}
}

// Close drops what has not been saved, and fills in the checksums that there was no time for while the agent was down.
// It accepts nil.
func (d *Draft) Close() {
	if d == nil {
		return
	}
	if w := d.worker; w != nil && d.saved != "" && tree.NeedsSums(d.keeper.Folder(d.agent), d.saved) && w.resume() {
		w.rest() // any other operation may end it, and upkeep then does this instead
		_ = w.do(d.op.Context(), nil, func(ctx context.Context, show func(tree.Progress)) error { return w.FillSums(ctx, d.saved, show) })
	}
	d.endWorker()
}

func (d *Draft) endWorker() {
	if d.worker != nil {
		d.worker.close()
		d.worker = nil
	}
}

// HasData reports whether there is anything to save.
func (d *Draft) HasData() bool { return len(d.sources) > len(d.tooLarge) || d.subject.Load != nil }

// SavedAs reports whether the draft has become that checkpoint. It accepts nil.
func (d *Draft) SavedAs(id string) bool { return d != nil && d.saved == id && id != "" }

// Wait says that the draft's change waits for something else. If that takes long, its worker ends. It accepts nil.
func (d *Draft) Wait() {
	if d != nil && d.worker != nil {
		d.worker.endAfterRest()
	}
}

func (d *Draft) info() tree.Info {
	info := infoOf(d.subject.Entry, tree.ReasonChange)
	info.ByDefault = d.subject.byDefault()
	if d.subject.Load != nil || slices.ContainsFunc(d.subject.Mates, func(mate Subject) bool { return mate.Load != nil }) {
		info.Reason, info.Kept, info.ByDefault = tree.ReasonDisplaced, d.subject.Good != nil, false
	}
	return info
}

// finish makes the second pass. A long drain may have passed since the first, and the worker may have died or a bind
// been replaced. A new worker then makes both passes.
func (d *Draft) finish(ctx context.Context, secondPass func(context.Context) error) error {
	if d.worker != nil {
		if err := secondPass(ctx); !needsNewWorker(err) {
			return err
		}
	}
	if err := d.copy(ctx); err != nil {
		return err
	}
	return secondPass(ctx)
}

func (d *Draft) secondPass(ctx context.Context) error {
	return d.worker.do(ctx, progress(d.report, "saving the data of "+d.agent), d.worker.SecondPass)
}

func (d *Draft) commit(ctx context.Context, info tree.Info) error {
	var saved tree.Manifest
	err := d.worker.do(ctx, nil, func(ctx context.Context, _ func(tree.Progress)) (err error) {
		saved, err = d.worker.Commit(ctx, info)
		return err
	})
	d.keeper.scheduleUpkeep(d.agent, d.op.ID)
	d.saved = saved.ID
	return err
}

// Load writes the subject's checkpoint over the data, which has just been saved.
func (d *Draft) Load(saved string) (api.Restored, error) {
	s := d.subject
	req := tree.RestoreRequest{Held: []string{saved}, Displaced: d.info()}
	ctx, show := context.Background(), progress(d.report, "restoring the data of "+d.agent)
	restored, err := d.worker.load(ctx, s, req, show)
	if errors.Is(err, tree.ErrReplaced) {
		again := d.worker.job
		d.endWorker()
		if d.worker, err = d.keeper.start(ctx, again); err == nil {
			restored, err = d.worker.load(ctx, s, req, show)
		}
	}
	restored.Displaced = saved
	if err == nil {
		d.keeper.record(d.op.Record().Actor, d.agent, d.op.ID, api.DataRestored, s.Load.ID)
	}
	return restored, err
}

// Loads returns the checkpoint that Load writes, or "".
func (d *Draft) Loads() string { return cmp.Or(d.subject.Load, &Load{}).ID }
