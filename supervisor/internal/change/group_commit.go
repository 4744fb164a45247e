package change

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// Commit takes every member's start lease, looks again, decides and acts.
func (g *Group) Commit() error {
	release, err := lock(func(c *Change, claim *locks.Claim) error {
		g.blocker = c
		return c.takeLease(claim)
	}, g.members...)
	if err != nil {
		return err
	}
	defer release()
	defer func() {
		for _, c := range g.members {
			c.draft.Rest()
		}
	}()
	leased, parts := time.Now(), g.parts()
	err = g.Each(func(c *Change) (err error) {
		p := &parts[slices.Index(g.members, c)]
		p.Entry, p.Plan, err = c.decide()
		return err
	})
	if err := cmp.Or(err, g.check(parts)); err != nil {
		return err
	}
	outsiders, err := g.Outsiders()
	if g.blocker = nil; err != nil {
		return err
	}
	lead, forced := g.lead(), slices.ContainsFunc(g.members, func(c *Change) bool { return c.Force })
	if e, _ := lead.preview(); !forced && !lead.Turn.StillIdle(e, leased) {
		return errStale
	}
	if outsiders != "" && g.load != nil && lead.Op.Record().Actor == api.System {
		return heldBack{api.Errorf(api.Invalid, "drover rewinds nothing by itself while %s", outsiders)}
	} else if outsiders != "" && g.load == nil {
		lead.Op.Note("the data of the group %s is saved, but drover would rewind none of it by itself, because %s", g.Name, outsiders)
	}
	if err := g.Each((*Change).PassCancelPoint); err != nil {
		return err
	}
	return g.act(parts, outsiders != "")
}

// Outsiders says what writes the group's data from outside it, if anything does.
func (g *Group) Outsiders() (string, error) {
	var found, own []string
	parts := g.parts()
	for _, p := range parts {
		if c := p.Entry.Named; c != nil {
			own = append(own, c.Addresses...)
		}
	}
	for _, name := range g.members[0].Leaving {
		if e, _ := g.members[0].Roster.Get(name); e.Named != nil {
			own = append(own, e.Named.Addresses...)
		}
	}
	err := g.Each(func(c *Change) error {
		p := parts[slices.Index(g.members, c)]
		lines, err := c.Swap.Outsiders(c.Context(), c.subject(p.Entry, p.Plan), p.Database, own)
		found = append(found, lines...)
		return err
	})
	return strings.Join(found, "; "), err
}

// act stores what is wanted, takes the steps, and notes what became of each member.
func (g *Group) act(parts []plan.Part, outsiders bool) error {
	planned := make([]api.Change, len(parts))
	failure := g.Each(func(c *Change) (err error) {
		i := slices.Index(g.members, c)
		planned[i] = api.Change{Outcome: parts[i].Plan.Outcome, Reason: parts[i].Plan.Reason, Changed: c.changedKeys(parts[i].Entry)}
		parts[i].Entry, err = c.storeIntent(parts[i].Entry, parts[i].Plan)
		return err
	})
	first := g.members[0]
	if failure == nil {
		failure = first.Swap.Begin(first.job(), parts, outsiders)
	}
	if errors.Is(failure, ops.ErrShutdown) {
		return failure
	}
	if _, err := first.recover(); err != nil {
		return errors.Join(failure, err)
	}
	after, confirming := make([]roster.Entry, len(parts)), errgroup.Group{}
	for i, c := range g.members { // each old container that has come back is tested
		confirming.Go(func() error {
			return tasks.Guard(c.Op.Log, func() (err error) {
				after[i], err = c.recover()
				return err
			})
		})
	}
	if err := confirming.Wait(); err != nil {
		return errors.Join(failure, err)
	}
	ended := map[*Change]error{}
	for i, c := range g.members {
		if e, known := c.Roster.Get(c.Agent); known { // a mate's return may have excused it
			after[i].Agent = e.Agent
		}
		ended[c] = c.readSwap(after[i])
	}
	if !slices.ContainsFunc(g.members, (*Change).Over) {
		return g.withoutVerdict(after, failure)
	}
	g.ended = ended
	for i, c := range g.members {
		if !c.over || ended[c] == nil {
			c.result.Outcome, c.result.Reason = planned[i].Outcome, planned[i].Reason
		}
		c.result.Changed = planned[i].Changed
		c.addData(after[i])
	}
	return nil
}

// withoutVerdict ends a change that was undone before any member had passed or failed. With no cause to tell, it is
// tried once more.
func (g *Group) withoutVerdict(after []roster.Entry, failure error) error {
	stays, halted := false, false
	for i, c := range g.members {
		if err := c.fallBack(after[i]); err != nil {
			return errors.Join(failure, err)
		}
		c.addData(after[i])
		stays, halted = stays || errors.Is(failure, swap.ErrNoRecord) && c.staysWithoutRecord(after[i], failure), halted || c.Halt.Stops(after[i].Spec)
	}
	switch {
	case stays:
		return errStale
	case failure != nil:
		return failure
	case halted:
		return halt.Err
	case g.triedAgain:
		return api.Errorf(api.EngineRefused, "the change of the group %s was twice undone before a verdict; is another tool managing its containers?", g.Name)
	}
	for _, c := range g.members {
		c.Close()
		c.preparation = preparation{}
	}
	g.triedAgain = true
	return errStale
}

// Forecast makes the group's decision and changes nothing. Each member's own Forecast then tells its part. The lines
// say what would be stopped, and what could not be put back.
func (g *Group) Forecast() (lines []string, err error) {
	if err := g.resolve(); err != nil {
		return nil, err
	}
	var stopped []string
	for _, p := range slices.Backward(g.parts()) {
		if p.Plan.Stops {
			stopped = append(stopped, p.Agent)
		}
	}
	if stopped != nil {
		lines = append(lines, fmt.Sprintf("the group %s would change as one, which stops %s", g.Name, strings.Join(stopped, ", ")))
	}
	outsiders, err := g.Outsiders()
	if outsiders != "" {
		lines = append(lines, "drover would rewind none of its data by itself, because "+outsiders)
	}
	return lines, err
}
