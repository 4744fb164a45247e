package swap

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// errMateFailed ends the gates that run beside one that has failed.
var errMateFailed = errors.New("another member of its group has failed")

// crew has an executor for each member of a change. An agent alone is a crew of one.
type crew []*executor

func (s *Swapper) newCrew(job Job, members ...roster.Entry) (c crew) {
	mates := ops.NewScope(context.Background())
	for _, e := range members {
		own := job
		if i := slices.IndexFunc(job.Mates, func(mate Job) bool { return mate.Agent == e.Spec.Name }); i >= 0 {
			own = job.Mates[i]
		} else if job.Agent != e.Spec.Name {
			own.Agent, own.Draft = e.Spec.Name, nil
		}
		c = append(c, &executor{
			Swapper: s, Job: own, entry: e, halt: s.Halt.Context(e.Spec), since: time.Now(), log: job.Op.LogFor(own.Agent),
			on: map[plan.Role]*engine.Container{plan.Current: e.Named, plan.New: e.Temp, plan.Parked: e.Parked}, mates: mates,
		})
	}
	for _, x := range c {
		x.crew = c
	}
	return c
}

func (c crew) of(agent string) *executor {
	if i := slices.IndexFunc(c, func(x *executor) bool { return x.Agent == agent }); i >= 0 {
		return c[i]
	}
	return nil
}

// each calls do for those members at once, and returns the first failure. That ends the others' gates.
func (c crew) each(do func(*executor) error) error {
	if len(c) == 1 {
		return do(c[0])
	}
	var wg sync.WaitGroup
	var first error
	var once sync.Once
	for _, x := range c {
		wg.Go(func() {
			if err := tasks.Guard(x.log, func() error { return do(x) }); err != nil {
				once.Do(func() { first = err })
				x.mates.Abort(errMateFailed)
			}
		})
	}
	wg.Wait()
	return first
}

// take makes the moves of each stage at once, up to the first that fails. With ownPlans, a move's plan becomes its
// member's. Otherwise it is only some steps of the plan that the member has.
func (c crew) take(stages []plan.Stage, ownPlans bool) error {
	for _, stage := range stages {
		var movers crew
		steps := map[*executor][]plan.Step{}
		for _, move := range stage {
			x := c.of(move.Entry.Spec.Name)
			if movers, steps[x] = append(movers, x), move.Steps; ownPlans {
				x.plan = move.Plan
			}
			if err := x.noteBoot(); err != nil {
				return err
			}
		}
		if err := movers.each(func(x *executor) error { return x.run(steps[x]) }); err != nil {
			return err
		}
	}
	return nil
}

// Begin takes a group's change up to where its new containers may start: it makes them, stops every member and saves
// the data. outsiders says that something else writes that data too. Whatever Begin returns, Recover must follow.
func (s *Swapper) Begin(job Job, parts []plan.Part, outsiders bool) error {
	var members []roster.Entry
	for _, part := range parts {
		members = append(members, part.Entry)
	}
	c := s.newCrew(job, members...)
	for i, x := range c {
		defer x.Draft.Rest()
		x.plan, x.member = parts[i].Plan, parts[i].Member
	}
	if err := c.open(outsiders); err != nil {
		return err
	}
	if err := c.take(plan.Begin(parts), false); err != nil {
		return err
	}
	if err := c.save(); err != nil {
		return err
	}
	for _, x := range c { // one at a time, since their mounts may overlap
		if err := x.load(); err != nil {
			return err
		}
	}
	if err := c[0].enter(roster.New); err != nil {
		return err
	}
	return c.take(plan.Names(parts), false) // recovery would, but with one more look at every member
}

// joiningMates has a spec join the namespaces of its mates' new containers, which do not have their names yet.
func (x *executor) joiningMates(s spec.Spec) spec.Spec {
	for _, mode := range []*string{&s.NetworkMode, &s.IPC, &s.PID} {
		if name, joins := strings.CutPrefix(*mode, spec.AgentPrefix); joins && x.crew.of(name) != nil && x.crew.of(name).plan.Has(plan.Create) {
			*mode += roster.SuffixNew
		}
	}
	return s
}
