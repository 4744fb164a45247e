package change

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// ErrApart means that a group's members turn out not to change as one. Each then goes its own way.
var ErrApart = errors.New("the members change one by one")

// Group is the changes of a group's members, which go through each phase together: it prepares all, quiesces all and
// commits all. It belongs to one goroutine, which must Close it.
type Group struct {
	group.Group
	members []*Change // in the order of the group's
	asked   []Request // what each was asked, before the others took it along

	load    *checkpoints.Load // what is restored, if anything
	loaders []string          // the members that have a part of that

	triedAgain bool
	blocker    *Change           // the member at which a phase has failed
	ended      map[*Change]error // once there is a verdict
}

// NewGroup joins the changes of a group's members, given in its order.
func NewGroup(of group.Group, members []*Change) *Group {
	g := &Group{Group: of, members: members}
	for _, c := range members {
		c.group, g.asked = g, append(g.asked, c.Request)
	}
	return g
}

// Close closes the members' changes, and makes each its own again.
func (g *Group) Close() {
	for _, c := range g.byName() {
		c.Close()
	}
	g.reset(false)
	for _, c := range g.members {
		c.group = nil
	}
}

// reset takes back what the members were asked for the sake of each other.
func (g *Group) reset(together bool) {
	g.load, g.loaders = nil, nil
	for i, c := range g.members {
		asked := g.asked[i]
		c.Verb, c.Back, c.Restores, c.Retry = asked.Verb, asked.Back, asked.Restores, asked.Retry
		c.Together, c.Along, c.Detaches, c.With = together, false, false, nil
	}
}

func (g *Group) byName() []*Change {
	return slices.SortedFunc(slices.Values(g.members), func(a, b *Change) int { return cmp.Compare(a.Agent, b.Agent) })
}

// lead is the member whose turn drains them all.
func (g *Group) lead() *Change {
	all := g.byName()
	return all[max(0, slices.IndexFunc(all, func(c *Change) bool { return c.Turn != nil }))]
}

// each calls do for one member after the other, up to the first that fails.
func (g *Group) each(members []*Change, do func(*Change) error) error {
	for _, c := range members {
		if err := do(c); err != nil {
			g.blocker = c
			return err
		}
	}
	return nil
}

// Each is each, for what the caller does to the members between two phases.
func (g *Group) Each(do func(*Change) error) error { return g.each(g.members, do) }

// parts decides from the roster's last observation.
func (g *Group) parts() []plan.Part {
	parts := make([]plan.Part, len(g.members))
	for i, c := range g.members {
		parts[i].Member = g.Members[i]
		parts[i].Entry, parts[i].Plan = c.preview()
	}
	return parts
}

// check fails unless the members still change as one, and may.
func (g *Group) check(parts []plan.Part) error {
	if slices.ContainsFunc(g.members, func(c *Change) bool { return c.over || c.NoCheckpoint }) || !plan.Together(parts) {
		return ErrApart
	}
	for i, p := range parts { // the member that it was to follow has been stopped meanwhile, so nothing would test that image
		tries := func(other plan.Part) bool { return other.Shares(p) && other.Moves() && other.Plan.Has(plan.Gate) }
		if g.members[i].Along && p.Moves() && !p.Plan.Has(plan.Gate) && !slices.ContainsFunc(parts, tries) {
			return errStale
		}
	}
	if why := plan.HoldsBack(parts, slices.ContainsFunc(g.members, func(c *Change) bool { return c.Scheduled })); why != "" {
		g.blocker = nil
		return heldBack{api.Errorf(api.Invalid, "%s", why)}
	}
	return nil
}

// heldBack is why a group stays as it is, where no one member is the cause.
type heldBack struct{ error }

func (h heldBack) Unwrap() error { return h.error }

// resolve chooses each member's target. One that stops the group takes the others along.
func (g *Group) resolve() error {
	g.reset(true)
	err := g.Each(func(c *Change) error {
		if _, known := c.Roster.Get(c.Agent); !known && c.Takeover {
			e, err := c.foresee()
			if c.found = &e; err != nil {
				return err
			}
		}
		return c.ResolveTarget()
	})
	parts := g.parts()
	for i, p := range parts {
		if err == nil && p.StopsGroup(parts) {
			err = g.takeAlong(g.members[i], p, parts)
		}
	}
	if err != nil {
		return err
	}
	var started, replaced []string
	for _, c := range g.members { // a container's namespace is that of an earlier member
		e, _ := c.preview()
		c.Detaches = e.Agent != nil && slices.ContainsFunc(e.Spec.Shares(), func(host string) bool { return slices.Contains(replaced, host) })
		if c.Preview().Has(plan.Start) {
			started = append(started, c.Agent)
		}
		if c.Preview().Has(plan.Create) {
			replaced = append(replaced, c.Agent)
		}
	}
	for _, c := range g.members {
		c.With = started
	}
	return g.check(g.parts())
}

// takeAlong has the other members follow one: back from the change that it takes back, to the checkpoint that it
// restores, or on from the image that they share.
func (g *Group) takeAlong(mover *Change, own plan.Part, parts []plan.Part) (err error) {
	back := history.Back{Probation: mover.Back.Probation}
	if mover.GoesBack() && own.Moves() {
		back.Before, err = mover.Back.Undoes(mover.Store, own.Entry.Agent, mover.Target.Image)
	}
	if err == nil && own.Plan.Has(plan.Load) && g.load == nil {
		if g.load, g.loaders = mover.Load, []string{mover.Agent}; g.load.Paths == nil {
			g.loaders, err = mover.Data.Parts(mover.Agent, g.load.ID)
		}
	}
	if i := slices.IndexFunc(g.loaders, func(name string) bool { return g.Member(name).Agent == "" }); i >= 0 {
		err = api.Errorf(api.Invalid, "the checkpoint %s also holds the data of %s, which is no longer in the group of %s", g.load.ID, g.loaders[i], mover.Agent)
	}
	if err != nil {
		g.blocker = mover
		return err
	}
	return g.Each(func(c *Change) error {
		other := parts[slices.Index(g.members, c)]
		c.Restores = c.Restores || slices.Contains(g.loaders, c.Agent)
		switch {
		case c == mover || other.Entry.Good == nil:
			return nil
		case back.Before != "" && !c.GoesBack():
			if _, err := back.Target(c.Store, other.Entry.Agent); errors.Is(err, history.ErrUntouched) {
				return nil
			}
			c.Verb, c.Back, c.Retry = plan.DoRollback, back, true
		case own.Moves() && own.Shares(other) && !mover.GoesBack():
			c.Follow(mover.Request.Request)
		}
		return c.ResolveTarget()
	})
}

// Prepare gets the images, waits for what the members need outside the group, and makes the first copies.
func (g *Group) Prepare() error {
	if err := g.Each((*Change).Begin); err != nil {
		return err
	}
	if slices.ContainsFunc(g.members, (*Change).Over) {
		return ErrApart
	}
	if err := g.resolve(); err != nil {
		return err
	}
	err := g.Each(func(c *Change) error {
		if err := c.Prepare(); err != nil || !c.NoCheckpoint {
			return err
		}
		for _, mate := range g.members { // no worker can run
			mate.NoCheckpoint = true
		}
		return ErrApart
	})
	return cmp.Or(err, g.check(g.parts()))
}

// Quiesce takes the members' turns in the order of their names. The first drains them all, with whatever depends on them.
func (g *Group) Quiesce() error {
	var known []*Change
	var options drain.Options
	for _, c := range g.byName() {
		c.draft.Wait()
		if c.Force || c.Locks.Held(locks.StartKey(c.Agent)) {
			return nil
		}
		if e, is := c.Roster.Get(c.Agent); is {
			if known = append(known, c); e.Now.Add(e.Spec.DrainTimeout()).After(options.Deadline) {
				options.Deadline = e.Now.Add(e.Spec.DrainTimeout())
			}
		}
		options.Dependents = append(append(options.Dependents, c.Agent), c.graph().Dependents(c.Agent)...)
	}
	if known == nil {
		return nil
	}
	lead := known[0]
	options.EvenIfDown, options.NoLongerNeeded = true, func() bool { return !plan.Together(g.parts()) }
	options.Dependents = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(options.Dependents))), func(name string) bool { return name == lead.Agent })
	err := g.each(append(known, lead), func(c *Change) error { // at the end, the answers of busy commands must be fresh
		e, _ := c.preview()
		if e.Agent == nil {
			return nil
		} else if c == lead {
			return c.drain(e, options)
		}
		return c.takeTurn(e, options.Deadline)
	})
	if api.CodeOf(err) == api.Busy && slices.ContainsFunc(g.parts(), func(p plan.Part) bool { return p.Plan.CutsWork() }) {
		lead.Force = true
		return nil
	}
	if err != nil {
		g.blocker.result = SkipFor(err)
	}
	return err
}

// takeTurn takes the turn of a member that another drains, so that its messages wait.
func (c *Change) takeTurn(e roster.Entry, deadline time.Time) error {
	if c.Turn == nil {
		c.Turn = c.Drain.NewTurn(c.Op, e, drain.Options{})
	}
	busy := api.Errorf(api.Busy, "%s was left running, since drover was still waiting for earlier operations on it; try again later, or use --force", c.Agent)
	ctx, cancel := context.WithTimeoutCause(c.Context(), max(time.Second, time.Until(deadline)), busy)
	defer cancel()
	return c.Turn.Take(ctx, func(why string) { c.observer.Waiting(api.PhaseDraining, "waiting for "+why) })
}

// Result returns what became of a member, given the error with which the caller's calls ended.
func (g *Group) Result(c *Change, err error) (api.Change, error) {
	_, held := errors.AsType[heldBack](err)
	i := slices.Index(g.members, c)
	switch {
	case g.ended != nil:
		err = g.ended[c]
	case c == g.blocker || g.blocker == nil && !held || c.Context().Err() != nil:
	case g.asked[i].Verb == plan.DoRestartDependent || c.Spec != nil && c.AlreadyApplied():
		c.result, err = api.Change{Outcome: api.Unchanged}, nil
	default:
		cause := ops.ErrorOf(err)
		c.result = api.Change{Outcome: api.Skipped, Reason: cmp.Or(SkipFor(err).Reason, api.Grouped)}
		if !errors.Is(err, ops.ErrShutdown) {
			err = api.Errorf(cause.Code, "%s", c.Agent+api.LeftWithGroup+cause.Message).Because(cause.Why)
		}
	}
	result, err := c.Result(err)
	result.Group = g.Name
	return result, err
}

// checkAlone keeps a change that is not made with its group from doing what only the whole group may.
func (c *Change) checkAlone(e roster.Entry, decision plan.Plan) error {
	own := plan.Part{Entry: e, Plan: decision}
	if c.Together || c.NoCheckpoint || !own.Moves() && !decision.Has(plan.Load) {
		return nil
	}
	of, parts := c.Groups().Of(c.Agent), []plan.Part{}
	for _, m := range of.Members {
		mate, _ := c.Roster.Get(m.Agent)
		parts = append(parts, plan.Part{Member: m, Entry: mate})
	}
	if own.Member = of.Member(c.Agent); of.Members == nil || !own.StopsGroup(parts) {
		return nil
	}
	if c.MayKeepRevision(e) && !c.keepRevision {
		c.keepRevision = true
		c.Op.Note("%s keeps its image, because a new one stops its whole group; `drover upgrade` does that", c.Agent)
		return errStale
	}
	c.result = api.Change{Outcome: api.Skipped, Reason: api.Grouped}
	return api.Errorf(api.Invalid, "%s was left as it is, because it or its group changed meanwhile; ask again", c.Agent)
}
