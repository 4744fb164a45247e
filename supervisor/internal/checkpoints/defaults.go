package checkpoints

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/internal/worker/tree"
)

// The limits of a checkpoint that no setting has asked for.
var largeMount int64 = 5 << 30 // a larger one is left out, unless it is a database's

const mostToSpare = 10 << 30 // a tenth of the disk stays free, or this much

// copiesAtOnce is how many first passes run at a time.
const copiesAtOnce = 4

// ErrNoWorker means that this host can run no checkpoint worker at all.
var ErrNoWorker = errors.New("no checkpoint worker can run on this host")

// byDefault reports whether the data is saved for a change although no setting asks for that.
func (s Subject) byDefault() bool {
	return s.ForChange && s.present().Settings.Checkpoint == nil && s.Next.Settings.Checkpoint == nil
}

func (s Subject) isDatabase() bool { return s.Next.Known(s.Variables()...).Kind == known.Database }

// withoutComposeFiles keeps a default checkpoint from rewinding what a person has edited for this very change.
func (s Subject) withoutComposeFiles(h host, sources []tree.Source, skipped []spec.Skipped) (rest []tree.Source, _ []spec.Skipped) {
	if !s.byDefault() {
		return sources, skipped
	}
	for _, source := range sources {
		whole := false
		for _, file := range s.Next.Origin.Files() {
			if inside, holds := strings.CutPrefix(h.realPath(file)+"/", source.Name+"/"); holds && inside == "" {
				whole = true
			} else if holds {
				source.Exclude = append(source.Exclude, tree.Literal(path.Join(source.Target, inside)))
			}
		}
		if whole {
			skipped = append(skipped, spec.Skipped{Path: source.Target, Source: source.Name, Reason: "Compose reads it"})
		} else {
			rest = append(rest, source)
		}
	}
	return rest, skipped
}

// limit estimates a default checkpoint before anything is copied. It leaves out the large mounts, and fails if the rest
// cannot fit even with all that the last checkpoint has of it.
func (d *Draft) limit(ctx context.Context, req *tree.SaveRequest) error {
	var estimate tree.Estimate
	err := d.worker.do(ctx, nil, func(ctx context.Context, show func(tree.Progress)) (err error) {
		estimate, err = d.worker.Estimate(ctx, *req, show)
		return err
	})
	var needed int64
	older := d.keeper.List(d.agent)
	req.Mounts, d.tooLarge = nil, nil
	for _, m := range d.worker.mounts {
		size := estimate.Bytes[m.Name]
		if size > largeMount && !d.subject.isDatabase() {
			d.tooLarge = append(d.tooLarge, fmt.Sprintf("%s is not saved, since it holds %s; `checkpoint: true` saves it all the same", m.Target, units.BytesSize(float64(size))))
			continue
		}
		req.Mounts, needed = append(req.Mounts, m), needed+max(0, size-lastSize(older, m.Name))
	}
	if err != nil || d.subject.Load != nil {
		return err
	}
	if req.Reserve = max(tree.DefaultReserve, min(estimate.Disk/10, mostToSpare)); needed > estimate.Free-req.Reserve {
		return d.keeper.withAdvice(ctx, d.agent, fmt.Errorf("%w: the checkpoint needs about %s, and of the %s that are free, %s must stay free", tree.ErrNoRoom,
			units.BytesSize(float64(needed)), units.BytesSize(float64(estimate.Free)), units.BytesSize(float64(req.Reserve))))
	}
	return nil
}

// lastSize is how much the newest checkpoint of a source holds of it.
func lastSize(newestFirst []tree.Manifest, name string) int64 {
	for _, m := range newestFirst {
		if i := slices.IndexFunc(m.Sources, func(s tree.Source) bool { return s.Name == name && s.Content != nil }); i >= 0 {
			return m.Sources[i].Content.Bytes
		}
	}
	return 0
}

// LacksLargeMount reports whether a mount is left out for its size.
func (d *Draft) LacksLargeMount() bool { return d.tooLarge != nil }

// Notes names the mounts that are left out for their size. It accepts nil.
func (d *Draft) Notes() []string {
	if d == nil {
		return nil
	}
	return d.tooLarge
}

// unlessNoWorkerRuns tells, after a default checkpoint's worker has failed to run, whether one without mounts fails too.
func (d *Draft) unlessNoWorkerRuns(ctx context.Context, yields bool, failure error) error {
	didNotRun := func(err error) bool {
		_, refused := errors.AsType[notStarted](err)
		return refused || errors.Is(err, tree.ErrWorkerGone)
	}
	if !didNotRun(failure) || !d.subject.byDefault() || d.subject.Load != nil {
		return failure
	}
	j := job{agent: d.agent, caps: tree.CapsToCopy, evictable: yields, yields: yields}
	err := d.keeper.withWorker(ctx, j, func(ctx context.Context, w *worker, _ func(tree.Progress)) error { return w.Sweep(ctx) })
	if didNotRun(err) {
		return errors.Join(ErrNoWorker, err)
	}
	return failure
}

// notStarted is a definite refusal to start a worker, which more room would not mend.
type notStarted struct{ error }

func (n notStarted) Unwrap() error { return n.error }
