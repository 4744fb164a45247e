package tree

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// Serve is the worker's main loop. It answers a [Client] until in closes or ctx ends, and then stops the call at hand
// and discards an unfinished tree. After ctx has ended, a goroutine goes on reading until in closes.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	return (&worker{settle: settleTime}).serve(ctx, in, out)
}

// ServeAt is Serve outside a container, as with a fake engine. locate says where a path in a request really is.
func ServeAt(ctx context.Context, in io.Reader, out io.Writer, locate func(string) string) error {
	return (&worker{settle: settleTime, locate: locate}).serve(ctx, in, out)
}

// Around wraps each of a worker's calls, so that a test can delay, fail or split it.
// restore is nil unless the call is a restore; changes to it take effect in do.
type Around func(verb string, restore *RestoreRequest, do func() error) error

// ServeAround is ServeAt with a function around each call.
func ServeAround(ctx context.Context, in io.Reader, out io.Writer, locate func(string) string, around Around) error {
	return (&worker{settle: settleTime, locate: locate, around: around}).serve(ctx, in, out)
}

func (r *request) relocate(locate func(string) string) {
	if r.Dir = locate(r.Dir); r.Verb == verbFill {
		r.Fill.At = locate(r.Fill.At)
	}
	for _, mounts := range [][]Mount{r.Save.Mounts, r.Restore.Mounts, r.Diff.Mounts, r.Mounts} {
		for i := range mounts {
			mounts[i].At = locate(mounts[i].At)
		}
	}
}

// mounts returns the live data that a call works on.
func (r *request) mounts(d *draft) []Mount {
	if r.Verb == verbSecondPass {
		return d.req.Mounts
	}
	return slices.Concat(r.Save.Mounts, r.Restore.Mounts, r.Diff.Mounts, r.Mounts)
}

type worker struct {
	locate func(string) string
	around Around
	settle time.Duration
	draft  *draft
	upload *upload
	binds  binds
}

// job is a request, and the context that its cancellation ends.
type job struct {
	ctx context.Context
	request
}

func (w *worker) serve(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	jobs := make(chan job)
	go func() { stop(readJobs(ctx, in, jobs)) }()
	enc := gob.NewEncoder(out)
	send := func(r reply) {
		if ctx.Err() != nil {
			return
		}
		if err := enc.Encode(r); err != nil {
			stop(err)
		}
	}
	for {
		select {
		case j := <-jobs:
			r, err := w.answer(j, send)
			r.Last, r.Err = true, newWorkerError(err)
			send(r)
		case <-ctx.Done():
			err := context.Cause(ctx)
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) {
				err = nil
			}
			return errors.Join(err, w.discard())
		}
	}
}

func (w *worker) answer(j job, send func(reply)) (r reply, err error) {
	if w.locate != nil {
		j.relocate(w.locate)
	}
	if w.around == nil {
		return w.do(j, send)
	}
	var restore *RestoreRequest
	if j.Verb == verbRestore {
		restore = &j.Restore
	}
	err = w.around(string(j.Verb), restore, func() (err error) {
		r, err = w.do(j, send)
		return err
	})
	return r, err
}

func readJobs(ctx context.Context, in io.Reader, jobs chan<- job) error {
	var (
		dec     = gob.NewDecoder(in)
		current uint64
		cancel  = func() {}
	)
	for {
		var req request
		if err := dec.Decode(&req); err != nil {
			return err
		}
		if req.Verb == verbCancel {
			if req.Number == current {
				cancel()
			}
			continue
		}
		cancel() // the call before has ended
		jobCtx, cancelJob := context.WithCancel(ctx)
		current, cancel = req.Number, cancelJob
		select {
		case jobs <- job{jobCtx, req}:
		case <-ctx.Done():
			return nil
		}
	}
}

func (j job) importArchive(meter *meter, archive io.Reader) (Manifest, error) {
	return importArchive(meter, j.Dir, j.Import, archive)
}

var errNoFirstPass = errors.New("no first pass has finished")

func (w *worker) do(j job, send func(reply)) (r reply, err error) {
	meter := &meter{ctx: j.ctx, report: func(p Progress) { send(reply{Progress: &p}) }}
	if w.draft == nil && (j.Verb == verbSecondPass || j.Verb == verbCommit) {
		return r, errNoFirstPass
	}
	if err := w.binds.check(j.mounts(w.draft)); err != nil {
		return r, err
	}
	switch j.Verb {
	case verbEstimate:
		r.Estimate, err = estimate(meter, j.Dir, j.Save)
	case verbFirstPass:
		err = w.firstPass(meter, j.Dir, j.Save, false)
	case verbSecondPass:
		err = w.draft.pass(meter, false, true)
	case verbCommit:
		r.Manifest, err = w.commit(j.ctx, j.Info)
	case verbDiscard:
		err = w.discard()
	case verbSave:
		r.Manifest, err = w.save(meter, j.Dir, j.Save, j.Info)
	case verbRestore:
		r.Restore, err = restore(meter, j.Dir, j.Restore)
	case verbDiff:
		r.Diff, err = diff(meter, j.Dir, j.Diff)
	case verbExport:
		err = export(meter, j.Dir, j.ID, dataWriter{j.ctx, send})
	case verbImport:
		w.upload.abandon()
		w.upload = startUpload(j.importArchive)
	case verbPack:
		err = pack(j.ctx, j.Dir, j.Pack, send)
	case verbFill:
		w.upload.abandon()
		w.upload = startUpload(j.Fill.unpack)
	case verbImportPiece:
		if w.upload == nil {
			return r, errors.New("no import has begun")
		}
		r.Manifest, err = w.upload.add(j.ctx, j.Piece)
	case verbFillSums:
		err = fillSums(meter, j.Dir, j.ID)
	case verbVerify:
		r.Verify, err = verify(meter, j.Dir, j.ID)
	case verbSync:
		err = syncMounts(j.Mounts)
	case verbChangedSince:
		r.Time, err = changeSince(meter, j.Mounts, j.Since)
	case verbLastWrite:
		r.Time, err = lastWrite(meter, j.Mounts)
	case verbRemove:
		err = removeCheckpoint(meter, j.Dir, j.ID)
	case verbSweep:
		var inUse string
		if w.draft != nil {
			inUse = w.draft.path
		}
		err = sweep(j.ctx, j.Dir, inUse)
	default:
		err = fmt.Errorf("the worker does not know the call %q", j.Verb)
	}
	return r, err
}

func (w *worker) firstPass(meter *meter, dir string, req SaveRequest, final bool) error {
	w.draft = nil
	err := sweep(meter.ctx, dir, "")
	if err == nil {
		w.draft, err = newDraft(dir, req, w.settle)
	}
	if err == nil {
		err = w.draft.pass(meter, true, final)
	}
	if err == nil && !final && !req.Scratch {
		err = syncFileSystem(dir) // now, so that the commit has little left to write while the agent is down
	}
	if err != nil {
		return errors.Join(err, w.discard())
	}
	return nil
}

func (w *worker) commit(ctx context.Context, info Info) (Manifest, error) {
	m, err := w.draft.commit(ctx, info)
	if err == nil {
		w.draft = nil
	}
	return m, err
}

func (w *worker) save(meter *meter, dir string, req SaveRequest, info Info) (Manifest, error) {
	if info.OnceKey != "" {
		list, _ := List(dir) // a damaged checkpoint is no reason to lose the data
		for _, m := range list {
			if m.OnceKey == info.OnceKey {
				return m, syncFolder(dir) // the worker that made it may have died before this
			}
		}
	}
	if err := w.firstPass(meter, dir, req, true); err != nil {
		return Manifest{}, err
	}
	m, err := w.commit(meter.ctx, info)
	return m, errors.Join(err, w.discard())
}

// discard cannot be cancelled, since it is how a cancelled call cleans up.
func (w *worker) discard() error {
	w.upload.abandon()
	w.upload = nil
	d := w.draft
	if d == nil {
		return nil
	}
	w.draft = nil
	return removePath(context.Background(), d.path)
}

// dataWriter sends an export to the client.
type dataWriter struct {
	ctx  context.Context
	send func(reply)
}

func (w dataWriter) Write(data []byte) (int, error) {
	w.send(reply{Data: data})
	return len(data), w.ctx.Err()
}
