package supervisor_test

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/sim"
)

// keepsItsWord makes a dry run in a world at rest, then the same run, and holds the one to the other.
func (c *chaos) keepsItsWord() {
	name := oneOf(c, fleetNames...)
	if c.oneIn(2) {
		c.moveTag(name)
		sim.Pass(time.Second)
	}
	options := api.RunOptions{KeepGoing: true}
	fleetRun := api.FleetRequest{OnlyDrifted: c.oneIn(2), Agents: oneOf(c, nil, []string{name})}
	marks := map[string]string{}
	for _, name := range fleetNames {
		marks[name] = c.nextMark(name)
	}
	run := oneOf(c,
		func() api.Operation { return c.applyMarks(marks, api.ApplyRequest{RunOptions: options}) },
		func() api.Operation {
			fleetRun.RunOptions = options
			return c.asked(c.Fleet.Restart(sim.Admin, fleetRun))
		},
		func() api.Operation {
			return c.asked(c.Agents.ActOnSeveral(sim.Admin, api.KindRollback, api.SeveralRequest{Project: "default", ActRequest: api.ActRequest{DryRun: options.DryRun}}))
		},
	)
	var both []api.Operation
	for _, options.DryRun = range []bool{true, false} {
		op := run()
		if op.ID == "" {
			return
		}
		both = append(both, c.Ended(op, nil))
	}
	all := c.operations()
	at := slices.IndexFunc(all, func(op api.Operation) bool { return op.ID == both[0].ID })
	overlaps := func(op api.Operation) bool { return op.FinishedAt == nil || op.FinishedAt.After(both[0].CreatedAt) }
	overtakes := func(op api.Operation) bool {
		return op.Kind == api.KindFleetRestart && op.CreatedAt.Before(*both[1].FinishedAt)
	}
	if all[at+1].ID == both[1].ID && !slices.ContainsFunc(all[:at], overlaps) && !slices.ContainsFunc(all[at+2:], overtakes) { // or the schedule or the healer came between
		c.compareRuns(both[0], both[1])
	}
}

// compareRuns excuses only what no dry run can know: that an image fails, and what follows from that.
func (c *chaos) compareRuns(dry, real api.Operation) {
	failed := false
	for _, row := range real.Result.Agents {
		foreseen := sim.RowOf(dry, row.Agent)
		failed = failed || row.Error != nil && row.Error.Code == api.GateFailed && plan.Starts(foreseen.Outcome)
		if foreseen.Agent == "" || !failed && (row.Outcome != foreseen.Outcome || row.Reason != foreseen.Reason) {
			c.T.Errorf("the dry run %s said %q, and the run %s did %q", dry.ID, sim.Outcomes(dry), real.ID, sim.Outcomes(real))
			return
		}
	}
	sim.Expect(c.T, "the agents in the run and in its dry run", real.Result.Total, dry.Result.Total)
}
