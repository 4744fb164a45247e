package roster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
)

const (
	cleanupPause = time.Second      // between rounds, so that a run's many changes cost one
	cleanupRetry = 10 * time.Minute // for an image that someone else's container still needs
)

// RemoveOldImages starts a loop that removes images once no agent runs them or keeps them for rollback.
func (r *Roster) RemoveOldImages(group *tasks.Group) {
	tried := map[string]time.Time{}
	group.Loop(cleanupPause, func(ctx context.Context, next *tasks.Next) {
		next.On(r.Changed())
		next.In(cleanupRetry)
		maps.DeleteFunc(tried, func(_ string, at time.Time) bool { return time.Since(at) > cleanupRetry })
		for _, tag := range r.unneeded() {
			if _, lately := tried[tag]; lately || !r.Status().OK {
				continue
			}
			if done, err := r.removeTag(ctx, tag); !done {
				tried[tag] = time.Now()
				r.log.Debug().Err(err).Str("image", tag).Msg("an old image stays for now")
			}
		}
	})
}

// unneeded returns the tags that drover has made or pulled, of images that no agent runs, keeps for rollback or is about
// to move to. A tag that a file names stays, as does that of the last release to fail.
func (r *Roster) unneeded() (tags []string) {
	spent, removals := readAll(r, pulledTags), readAll(r, removedServices)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.changing) > 0 {
		return nil
	}
	needed := map[string]bool{} // by ID, and by tag
	for _, s := range r.tracked {
		needed[r.tags[TagOf(s.agent.Spec)].id] = true
		for _, rev := range s.agent.Revisions() {
			needed[rev.Image] = true
		}
		for _, c := range s.seen.Own() {
			needed[c.ImageID] = true
		}
		for _, named := range s.agent.specs() {
			needed[named.Image], needed[named.FileImage] = true, true
		}
		if failure := s.agent.Failure; failure != nil {
			needed[failure.Image] = true
		}
	}
	for _, last := range removals {
		needed[last.Ref] = true
		needed[last.Image] = needed[last.Image] || time.Now().Before(last.KeptUntil)
	}
	for tag, id := range r.kept {
		if !needed[id] {
			tags = append(tags, tag)
		}
	}
	maps.DeleteFunc(spent, func(ref string, p pulled) bool {
		return needed[ref] || needed[p.Image] || p.Spent.IsZero() || p.Spent.After(time.Now())
	})
	if len(spent) > 0 { // parsing every spelling takes time, so it comes last
		for name := range needed {
			delete(spent, engine.NormalRef(name))
		}
	}
	return slices.AppendSeq(tags, maps.Keys(spent))
}

// removeTag drops one of those tags, and the image with it unless someone else needs that.
func (r *Roster) removeTag(ctx context.Context, tag string) (done bool, err error) {
	r.mu.Lock()
	id := r.kept[tag]
	delete(r.kept, tag)
	r.mu.Unlock()
	if p, isPulled := readAll(r, pulledTags)[tag]; isPulled {
		return r.removePulled(ctx, tag, p)
	}
	return r.forget(ctx, tag, id)
}

func (r *Roster) forget(ctx context.Context, tag, id string) (removed bool, err error) {
	removed, err = r.engine.Forget(ctx, tag)
	if removed {
		r.audit.Record(api.Entry{
			Actor: api.System, Action: api.ActionImageRemove, Outcome: string(api.Removed), Details: api.Details{Image: id},
		})
	}
	return removed, err
}
