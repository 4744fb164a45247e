package fleet

import (
	"cmp"
	"errors"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/plan"
)

// A unit of several items is dispatched as its lead, which takes one slot for them all.

func (it *item) isGrouped() bool { return len(it.unit) > 1 }

// lead is the item that stands for its unit: the first that is to be gated on a new image.
func (it *item) lead() *item {
	if !it.isGrouped() {
		return it
	}
	it.run.mu.Lock()
	defer it.run.mu.Unlock()
	return it.unit[max(0, slices.IndexFunc(it.unit, func(member *item) bool { return member.image != "" }))]
}

func (it *item) newGroup() *change.Group {
	var changes []*change.Change
	for _, member := range it.unit {
		member.Force, changes = member.Force || it.run.req.Force, append(changes, member.Change)
	}
	return change.NewGroup(it.group, changes)
}

// performUnit changes the item's unit, and ends all its items.
func (it *item) performUnit() {
	it.inHand <- struct{}{}
	err := change.ErrApart
	if it.isGrouped() {
		err = it.performGroup()
	}
	for _, member := range it.unit {
		if errors.Is(err, change.ErrApart) && !member.done {
			member.guard(member.perform)
		}
	}
}

func (it *item) performGroup() error {
	r, g := it.run, it.newGroup()
	defer g.Close()
	ofEach := func(do func(*item) error) func() error {
		return func() error { return g.Each(func(c *change.Change) error { return do(r.byName[c.Agent]) }) }
	}
	var err error
	if bug := tasks.Guard(it.Op.Log, func() error {
		if err = ofEach((*item).joinGroup)(); err == nil {
			err = change.Repeat(g.Prepare, ofEach((*item).makeRoomInGroup), g.Quiesce, it.takeSlot, ofEach((*item).spareFromRejected), r.refreshLease, g.Commit)
		}
		return nil
	}); bug != nil {
		err = bug
		r.abort(bug)
	}
	if errors.Is(err, change.ErrApart) {
		return err
	}
	g.Close() // before anyone hears that it has ended
	type ending struct {
		*item
		result api.Change
		err    error
	}
	var endings []ending
	for _, member := range it.unit {
		if result, err := g.Result(member.Change, err); !member.done {
			endings = append(endings, ending{member, member.Spared(result), err})
		}
	}
	// The member that has failed goes first, so that its error is the run's.
	rank := func(e ending) int {
		switch {
		case e.err == nil:
			return 2
		case e.result.Culprit != "":
			return 1
		}
		return 0
	}
	slices.SortStableFunc(endings, func(a, b ending) int { return cmp.Or(rank(a)-rank(b), len(b.result.Logs)-len(a.result.Logs)) })
	for _, e := range endings {
		if plan.Starts(e.result.Outcome) || e.result.Outcome == api.RolledBack {
			e.storeFiles(e.checkFiles())
		}
		if _, distrusted := errors.AsType[distrustedError](e.err); distrusted {
			e.result.Outcome, e.result.Reason = api.Skipped, api.SkipRejected
		}
		e.end(e.result, e.err)
	}
	return nil
}

// joinGroup fails if the run has already given this member up, or holds it back.
func (it *item) joinGroup() error {
	if it.done {
		return cmp.Or(errorOf(it.row), error(api.Errorf(api.Invalid, "%s could not get its image", it.Agent)))
	}
	_, err := it.heldByDependency()
	return err
}

func (it *item) makeRoomInGroup() error {
	_, err := it.makeRoom()
	return err
}

// forecastUnit calls tell with the forecast for each item of the unit.
func (it *item) forecastUnit(forecast func(*item) (api.Change, error), tell func(*item, api.Change, error)) {
	var g *change.Group
	err := change.ErrApart
	if it.isGrouped() {
		g = it.newGroup()
		defer g.Close()
		var lines []string
		if lines, err = g.Forecast(); errors.Is(err, change.ErrApart) {
			g.Close()
		}
		for _, line := range lines {
			it.Op.Note("%s", line)
		}
	}
	for _, member := range it.unit {
		var result api.Change
		var failure error
		switch {
		case errors.Is(err, change.ErrApart):
			result, failure = forecast(member)
		case err == nil:
			result, failure = forecast(member)
			result.Group = g.Name
		default:
			if result, failure = g.Result(member.Change, err); result.Outcome == api.Skipped && failure != nil {
				result.Notes, failure = append(result.Notes, failure.Error()), nil
			}
		}
		tell(member, result, failure)
	}
}

// noteGroups says in a dry run which of its agents form groups, and why.
func (r *run) noteGroups() {
	for _, g := range r.groups() {
		if slices.ContainsFunc(g.Names(), func(name string) bool { return r.byName[name] != nil }) {
			r.op.Note("%s", g)
		}
	}
}
