package swap

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/supervisor/internal/roster"
)

// With ready_timeout unset, a gate does not cut a migration short.
const (
	longestWait  = 15 * time.Minute
	quietFor     = time.Minute      // data that has not changed for this long is not being migrated
	patienceStep = 30 * time.Second // by how much the wait goes on, each time
)

// waitsOn gives the container more time, if it seems to be migrating.
func (t *trial) waitsOn(ctx context.Context) bool {
	serves := t.found.unmet.Code != nil && *t.found.unmet.Code == 500 // one that is still starting says 503
	if t.migrates == nil || t.timeout >= longestWait || serves || !t.migrates(ctx) {
		return false
	}
	t.timeout, t.waitedOn = min(longestWait, time.Since(t.since).Truncate(time.Second)+patienceStep), true
	return true
}

// migrates reports whether the data of a new container, or of its group, keeps changing while no new member is serving.
func (x *executor) migrates(ctx context.Context, c *engine.Container) bool {
	mounts := slices.Clone(c.Mounts)
	var members []roster.Member
	if r := x.record(); r != nil {
		members = r.Members
	}
	for _, m := range members {
		e, _ := x.Roster.Get(m.Agent)
		if m.Agent == x.Agent || e.Named == nil {
			continue
		}
		if m.New != m.Old && e.Tested.Container == m.New && e.Up() && e.Spec.Known(e.Named.Variables...).Kind != known.Database {
			return false
		}
		mounts = append(mounts, e.Named.Mounts...)
	}
	if mounts = slices.DeleteFunc(mounts, func(m engine.Mount) bool { return !holdsData(m) }); len(mounts) == 0 {
		return false
	}
	x.Draft.Rest() // an agent has one worker at a time
	ctx, cancel := context.WithTimeout(ctx, quietFor)
	defer cancel()
	changed, err := x.Data.ChangedSince(ctx, x.Agent, mounts, time.Now().Add(-quietFor))
	if err != nil {
		x.log.Warn().Err(err).Msg("whether its data is changing cannot be seen")
	}
	if changed {
		x.Doing(api.PhaseGate, "waiting for "+x.Agent+" to be ready; its data is still changing")
	}
	return changed
}
