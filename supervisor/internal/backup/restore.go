package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// restoreRetry is how often drover tries again, unasked, what has failed of a restore.
const restoreRetry = time.Minute

// restore is what the server has yet to do with a staged archive. It is shared, so never changed in place.
type restore struct {
	Folder string            `json:"folder"`           // in the data directory
	Sums   map[string]uint64 `json:"sums"`             // of its files, by section
	Mounts []archive.Mount   `json:"mounts,omitempty"` // to be filled; a folder comes before what is in it
	Filled []string          `json:"filled,omitempty"` // the paths that have been filled, or found to hold data
	Kept   []string          `json:"kept,omitempty"`   // in words, the mounts that were left as they are
	Tagged map[string]bool   `json:"tagged,omitempty"` // the agents that have yet to get their images, and whether with the tags
}

func (b *Backups) pending() restore {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.restore
}

func (b *Backups) isRestoring() bool { return len(b.pending().Mounts) > 0 }

// update needs no durable write: a fill that is repeated finds its own data, and leaves it.
func (b *Backups) update(change func(*restore)) {
	b.writing.Lock()
	defer b.writing.Unlock()
	r := b.pending()
	r.Mounts, r.Filled, r.Kept, r.Tagged = slices.Clone(r.Mounts), slices.Clone(r.Filled), slices.Clone(r.Kept), maps.Clone(r.Tagged)
	change(&r)
	b.mu.Lock()
	b.restore = r
	b.mu.Unlock()
	b.hold(func(tx *store.Tx) error { return restores.Put(tx, restoreKey, r) })
}

func (b *Backups) describeRestore() (lines []string) {
	for _, m := range b.restore.Mounts {
		if err := b.failures[m.Section]; err != nil {
			lines = append(lines, err.Error())
		} else {
			lines = append(lines, m.String()+" is yet to be filled")
		}
	}
	for _, agent := range slices.Sorted(maps.Keys(b.restore.Tagged)) {
		if err := b.failures[imageOf(agent)]; err != nil {
			lines = append(lines, err.Error())
		}
	}
	return append(lines, b.restore.Kept...)
}

func imageOf(agent string) string { return "the image of " + agent }

func (b *Backups) startRestore() {
	if r := b.pending(); len(r.Mounts) == 0 && len(r.Kept) > 0 { // they have been shown since the boot before
		b.update(func(r *restore) { r.Kept = nil })
	}
	var retry time.Time
	b.Tasks.Loop(time.Second, func(ctx context.Context, next *tasks.Next) {
		changed := b.Roster.Changed()
		if r := b.pending(); len(r.Mounts)+len(r.Tagged) > 0 && b.Roster.Status().OK && next.Due(retry) {
			_ = b.withTurn(ctx, func() error { // what has failed is in the status
				b.fillMounts(ctx, func(archive.Mount) bool { return true })
				return nil
			})
			for agent := range r.Tagged {
				_ = b.withTurn(ctx, func() error { b.provideImage(ctx, agent); return nil }) // likewise
			}
			retry = time.Now().Add(restoreRetry)
			next.By(retry)
		}
		r := b.pending()
		if b.forgetOwedStarts() || len(r.Mounts)+len(r.Tagged) > 0 {
			next.On(changed)
		}
		if len(r.Mounts)+len(r.Tagged) == 0 {
			r.Folder = ""
		}
		if err := removeStaged(b.data.DataDir, r.Folder); err != nil && b.data.DataDir != "" {
			b.Log.Warn().Err(err).Msg("what a restore has left in the data directory cannot be removed")
		}
	})
}

// forgetOwedStarts ends what Amend began, for each agent that has a container again. It reports whether any has none yet.
func (b *Backups) forgetOwedStarts() (waiting bool) {
	for _, e := range b.Roster.All() {
		if e.StoppedByDrover != roster.LifeOf(nil) {
			continue
		}
		if !e.Up() && (e.Named == nil || e.Named.StartedAt.IsZero()) {
			waiting = true
			continue
		}
		b.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
			if a.StoppedByDrover == roster.LifeOf(nil) {
				swap.Stopping(a, &engine.Container{})
			}
			return nil
		})
	}
	return waiting
}

func (b *Backups) withTurn(ctx context.Context, do func() error) error {
	select {
	case b.filling <- struct{}{}:
		defer func() { <-b.filling }()
		return do()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Provide comes before anything that may start an agent. After a restore it fails unless the agent's mounts have been
// filled; with giveUp they stay as they are instead. It fills all others first, since a start makes folders on the host.
// It also gets the agent's image, but leaves it to the start to miss that.
func (b *Backups) Provide(ctx context.Context, agent string, giveUp bool, say func(string)) error {
	if r := b.pending(); len(r.Mounts) == 0 && !hasKey(r.Tagged, agent) {
		return nil
	}
	say("restoring the data and the images of the backup")
	e, known := b.Roster.Get(agent)
	known = known && e.Good != nil // a new agent may mount anything
	return b.withTurn(ctx, func() error {
		needs := func(m archive.Mount) bool { return !known || slices.Contains(m.Agents, agent) }
		b.fillMounts(ctx, func(m archive.Mount) bool { return b.failure(m.Section) == nil || needs(m) })
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for _, m := range b.pending().Mounts {
			if giveUp && slices.Contains(m.Agents, agent) {
				b.settle(m, "`start --accept-data` gave it up")
			} else if needs(m) {
				return api.Errorf(api.RestoreFailed, "%v. drover tries again each minute; `drover start --accept-data %s` goes on without it", b.failure(m.Section), m.Agents[0])
			}
		}
		b.provideImage(ctx, agent)
		return nil
	})
}

func hasKey(m map[string]bool, key string) bool {
	_, has := m[key]
	return has
}

func (b *Backups) failure(key string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failures[key]
}

// fail notes why a part of the restore has failed, and tells a person the first time.
func (b *Backups) fail(ctx context.Context, key string, err error) {
	if ctx.Err() != nil {
		return
	}
	b.mu.Lock()
	first := b.failures[key] == nil
	b.failures[key] = err
	b.mu.Unlock()
	if first {
		b.Log.Error().Err(err).Msg("the restore is unfinished")
		b.Audit.Record(api.Entry{Actor: api.System, Action: api.ActionRestore, Outcome: string(api.Failed), Details: api.Details{Message: err.Error()}})
	}
}

func (b *Backups) fillMounts(ctx context.Context, wanted func(archive.Mount) bool) {
	for _, m := range b.pending().Mounts {
		if !wanted(m) || ctx.Err() != nil {
			continue
		}
		switch err := b.fill(ctx, m); {
		case errors.Is(err, tree.ErrExists):
			b.settle(m, "it holds data")
		case errors.Is(err, errInUse):
			b.settle(m, err.Error())
		case err != nil:
			b.fail(ctx, m.Section, fmt.Errorf("%s cannot be filled from the backup: %w", m, err))
		default:
			b.settle(m, "")
		}
	}
}

// settle ends the work on a mount, which has been filled unless there is a reason why it was left as it is.
func (b *Backups) settle(m archive.Mount, whyLeft string) {
	entry := api.Entry{Actor: api.System, Action: api.ActionRestore, Outcome: api.RestoreFilled, Details: api.Details{Message: m.String()}}
	if whyLeft != "" {
		entry.Outcome, entry.Details.Message = api.RestoreKept, fmt.Sprintf("%s was left as it is, and not filled from the backup: %s", m, whyLeft)
		if !m.Written { // nobody is notified of a config file that is there already
			entry.Outcome = string(api.Unchanged)
		}
		b.Log.Warn().Msg(entry.Details.Message)
	}
	b.update(func(r *restore) {
		r.Mounts = slices.DeleteFunc(r.Mounts, func(other archive.Mount) bool { return other.Section == m.Section })
		if m.OnHost() {
			r.Filled = append(r.Filled, m.Name)
		}
		if whyLeft != "" {
			r.Kept = append(r.Kept, entry.Details.Message)
		}
	})
	b.Audit.Record(entry)
	_ = os.Remove(filepath.Join(b.data.DataDir, b.pending().Folder, m.Section)) // it makes room for the next; the rest goes at the end
}

var errInUse = errors.New("a container that mounts it is running")

func (b *Backups) fill(ctx context.Context, m archive.Mount) error {
	for _, agent := range m.Agents {
		if e, err := b.Roster.Look(ctx, agent); err != nil {
			return err
		} else if e.Up() || e.Foreign != nil && e.Foreign.Up() {
			return errInUse
		}
	}
	r := b.pending()
	mount, names, err := r.wayTo(m)
	if err != nil {
		return err
	}
	volume := spec.Spec{}
	if !m.OnHost() {
		definition := m.Definition
		definition.Name, definition.External = m.Name, false
		volume.Project, volume.Definitions.Volumes = m.Project, map[string]spec.VolumeDefinition{m.Key: definition}
	}
	return b.readSection(r, m.Section, func(entries io.Reader) error {
		return b.data.Fill(ctx, volume, mount, tree.FillRequest{Section: m.Section, Below: names, IsFile: m.IsFile, LinkTo: m.LinkTo}, entries)
	})
}

// wayTo returns what a worker must mount to fill m, and the names that lead from there to m. The engine follows links in
// the path of a bind, so it is given no path that leads through what the backup has filled.
func (r restore) wayTo(m archive.Mount) (mount engine.WorkerMount, names []string, err error) {
	if !m.OnHost() {
		return engine.WorkerMount{Volume: m.Name}, nil, nil
	}
	for _, outer := range r.Mounts {
		if rest, inside := below(outer.Name, m.Name); inside && rest != "" { // which would then count as holding data
			return mount, nil, fmt.Errorf("%s, which holds it, comes first", outer)
		}
	}
	top := m.Name
	if m.IsFile || m.LinkTo != "" {
		top = path.Dir(top)
	}
	for _, outer := range r.Filled {
		if _, inside := below(outer, top); inside {
			top = outer
		}
	}
	rest, _ := below(top, m.Name)
	return engine.WorkerMount{HostPath: top, Create: true}, strings.FieldsFunc(rest, func(r rune) bool { return r == '/' }), nil
}

// provideImage loads or pulls the image that an agent ran, unless it has had that since the restore.
func (b *Backups) provideImage(ctx context.Context, agent string) {
	r := b.pending()
	if !hasKey(r.Tagged, agent) {
		return
	}
	if e, known := b.Roster.Get(agent); known && e.Good != nil && !e.Spec.IsGateway() {
		if err := b.getImage(ctx, r, agent, *e.Good); err != nil {
			b.fail(ctx, imageOf(agent), fmt.Errorf("the image %s of %s cannot be had: %w", e.Good.Spec.Image, agent, err))
			return
		}
	}
	b.update(func(r *restore) { delete(r.Tagged, agent) })
}

func (b *Backups) getImage(ctx context.Context, r restore, agent string, good roster.Revision) error {
	image, err := b.engine.Image(ctx, good.Image)
	section := archive.ImageSection(good.Image)
	switch _, saved := r.Sums[section]; {
	case !errors.Is(err, engine.ErrNotFound):
	case saved:
		err = b.readSection(r, section, func(entries io.Reader) (err error) {
			image.ID, err = b.loadImage(ctx, entries)
			return err
		})
	case good.Digest != "":
		pinned := good.Spec
		pinned.Image = good.Digest
		if err = b.engine.Pull(ctx, pinned, nil, nil); err == nil {
			image, err = b.engine.Image(ctx, good.Digest)
		}
	default: // the backup named it as left out, and a start says so too
		return nil
	}
	if err != nil {
		return err
	}
	if image.ID != good.Image {
		b.Roster.Update(agent, func(tx *store.Tx, a *roster.Agent) error { return history.RenameImage(tx, a, good.Image, image.ID) })
	}
	// Without its tag, the next apply would pull whatever that names by now.
	tagged, err := b.Roster.Resolve(ctx, roster.TagOf(good.Spec))
	if err == nil && tagged.ID == "" && r.Tagged[agent] && !strings.Contains(good.Spec.Image, "sha256:") {
		if err = b.engine.Tag(ctx, image.ID, good.Spec.Image); err == nil {
			_, err = b.Roster.Resolve(ctx, roster.TagOf(good.Spec))
		}
	}
	if err == nil {
		_, err = b.Roster.Keep(ctx, good.Spec, image.ID)
	}
	return err
}

func (b *Backups) loadImage(ctx context.Context, entries io.Reader) (string, error) {
	saved, into := io.Pipe()
	var writing sync.WaitGroup
	defer writing.Wait()
	defer saved.Close()                                                               //nolint:errcheck // it never fails
	writing.Go(func() { _ = into.CloseWithError(archive.WriteImage(into, entries)) }) // it never fails
	return b.engine.LoadImage(ctx, saved)
}
