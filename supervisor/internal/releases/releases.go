// Package releases asks registries what is newer than the images that agents run, and picks what an upgrade may
// take. It pulls nothing and changes no agent. Its own records say when it first saw each digest.
package releases

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	answerValidFor = 15 * time.Minute // for so long, List repeats a registry's answer
	checkers       = 4
)

// Registry opens the repository of an image.
type Registry func(ctx context.Context, image string, logins api.Credentials) (Repository, error)

// Repository is the part of registry.Repository that this package uses.
type Repository interface {
	Tags(ctx context.Context) ([]string, error)
	Digest(ctx context.Context, tag string) (string, error)
	Compare(ctx context.Context, tag, platform string, local registry.Local) (registry.Target, error)
}

// RealRegistry asks the image's own registry, with the login that a pull would use.
func RealRegistry() Registry {
	client := registry.New(engine.LoginFor)
	return func(ctx context.Context, image string, logins api.Credentials) (Repository, error) {
		return client.Open(ctx, image, logins)
	}
}

// Engine is what releases ask of Docker.
type Engine interface {
	Ping(ctx context.Context) (engine.Info, error)
	ImageFor(ctx context.Context, ref, platform string) (engine.Image, error)
}

// Finder finds releases.
type Finder struct {
	core.Core
	Engine   Engine
	Registry Registry
	listing  chan struct{} // held by the one List that asks

	mu          sync.Mutex
	answers     map[question]answer
	rateLimited map[string]rateLimit // by repository
}

// question is what agents that can share one answer have in common.
type question struct {
	tag     roster.Tag
	image   string // the ID that they run
	pulled  string // the digest that it was pulled as, which the engine forgets once its tag has moved
	follows registry.Step
	minAge  time.Duration
	betas   bool // it takes releases above the stable one
}

// answer is what a registry said to a question.
type answer struct {
	at         time.Time
	source     string
	local      []string // the digests of the image that runs
	moved      bool
	newer      []registry.Release // that it could take, newest first
	lost       map[string]bool    // digests that the registry no longer has
	unfit      []string           // why each release that is not in newer is left out; each completes "it does not take"
	uncompared string
	skipped    string
	err        error
}

// rateLimit is a registry's request not to be asked again before some time.
type rateLimit struct {
	until time.Time
	err   error
}

// New returns a Finder that has asked nothing yet.
func New(c core.Core, eng Engine, registry Registry) *Finder {
	return &Finder{Core: c, Engine: eng, Registry: registry, listing: make(chan struct{}, 1), answers: map[question]answer{}, rateLimited: map[string]rateLimit{}}
}

func questionOf(e roster.Entry) question {
	settings := e.Spec.Settings
	q := question{tag: roster.TagOf(e.Spec), follows: registry.Step(settings.Follow), minAge: time.Duration(settings.MinAge), betas: settings.Prereleases}
	if e.Good != nil {
		q.image, q.pulled = e.Good.Image, e.Good.Digest
	}
	return q
}

func neverPulled(e roster.Entry) bool { return e.Spec.PullPolicy == "never" }

// List returns a row for every agent. One registry's failure is the error of its rows.
func (f *Finder) List(ctx context.Context, q api.ReleaseQuery) ([]api.Releases, error) {
	if err := f.Roster.NeedEngine(); err != nil {
		return nil, err
	}
	select {
	case f.listing <- struct{}{}:
		defer func() { <-f.listing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	agents, since := f.Roster.All(), time.Now()
	if !q.Refresh {
		since = since.Add(-answerValidFor)
	}
	answers := f.askAll(ctx, agents, nil, since)
	rows := []api.Releases{}
	err := f.Store.View(func(tx *store.Tx) error {
		for _, e := range agents {
			c, err := newChoice(tx, f.Roster, e, answers[questionOf(e)], false)
			if err != nil {
				return err
			}
			rows = append(rows, c.row())
		}
		return nil
	})
	return rows, cmp.Or(context.Cause(ctx), err)
}

// Picks asks the registries afresh, and returns the picks of those agents that have `follow` or `min_age`.
// With ask.Retry, a rejected release is not skipped. The notes tell a person which releases are left out, and why.
func (f *Finder) Picks(ctx context.Context, agents []roster.Entry, logins api.Credentials, ask plan.Ask) (_ map[string]plan.Pick, notes []string, _ error) {
	agents = slices.DeleteFunc(slices.Clone(agents), func(e roster.Entry) bool {
		return e.Spec.Settings.Follow == "" && e.Spec.Settings.MinAge == 0 || e.Spec.Settings.Pinned || neverPulled(e)
	})
	answers, picks := f.askAll(ctx, agents, logins, time.Now()), map[string]plan.Pick{}
	err := f.Store.View(func(tx *store.Tx) error {
		for _, e := range agents {
			c, err := newChoice(tx, f.Roster, e, answers[questionOf(e)], ask.Retry)
			if err != nil {
				return err
			}
			if ask.Scheduled && e.Spec.Settings.AutoUpgrade {
				c = c.withinMajor()
			}
			pick, made := c.pick()
			if made {
				picks[e.Spec.Name] = pick
			}
			notes = append(append(notes, c.passedOver(pick)...), c.outOfReach()...)
			if c.uncompared != "" && e.Spec.Settings.Follow != "" {
				notes = append(notes, e.Spec.Name+" follows no release: "+c.uncompared)
			}
		}
		return nil
	})
	return picks, notes, cmp.Or(context.Cause(ctx), err)
}

// askAll asks each question once, unless it has been answered since then.
func (f *Finder) askAll(ctx context.Context, agents []roster.Entry, logins api.Credentials, since time.Time) map[question]answer {
	answers, open := map[question]answer{}, map[question]bool{}
	f.mu.Lock()
	maps.DeleteFunc(f.answers, func(_ question, a answer) bool { return time.Since(a.at) > answerValidFor })
	for _, e := range agents {
		if a, known := f.answers[questionOf(e)]; known && a.at.After(since) {
			answers[questionOf(e)] = a
		} else {
			open[questionOf(e)] = true
		}
	}
	f.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(checkers)
	for q := range open {
		group.Go(func() error {
			a := answer{at: time.Now()}
			a.err = f.ask(ctx, q, logins, &a)
			f.mu.Lock()
			defer f.mu.Unlock()
			answers[q] = a
			if ctx.Err() == nil {
				f.answers[q] = a
			}
			return nil
		})
	}
	_ = group.Wait() // each failure is in its answer
	return answers
}
