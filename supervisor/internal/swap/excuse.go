package swap

import (
	"slices"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// A release is blamed only if the old one does better.

// excuseNow adds to a failure what is known in the release's favour as its gate ends.
func (x *executor) excuseNow(c *engine.Container, f *roster.Failure) {
	last, r := x.entry.Failure, x.record()
	if last != nil && last.SecondTry != nil && r != nil && r.Member(x.Agent).Loads == last.SecondTry.Checkpoint && last.Cause.SameTest(f.Cause) {
		f.Excuse, f.Rejected = verdict.OldFailsToo, last.Rejected // only this second try has given the old one its own data
	}
	if f.Cause.Kind == verdict.Untested {
		f.Excuse = verdict.NoTest
	}
	if c.StartedAt.IsZero() {
		return
	}
	x.Gateways.Refresh(x.Shutdown, []string{x.Agent})
	if why, at := x.Gateways.Outage(x.entry); at.After(lifeBegan(c)) {
		f.Excuse = why
	}
}

// excuseAfter takes the blame from a release, if the container that has come back has failed as it did.
func excuseAfter(a *roster.Agent, c *engine.Container, fate verdict.Verdict) {
	f := a.Failure
	switch {
	case !f.Cause.SameTest(fate):
	case fate.Kind == verdict.PortClosed && f.Excuse == "" && a.Noted != nil:
		for _, p := range a.Noted.Open {
			a.OnDemand = append(a.OnDemand, p.Number)
		}
		a.OnDemand = slices.Compact(slices.Sorted(slices.Values(a.OnDemand)))
		history.Excuse(a, verdict.OnDemand)
	case f.Excuse != "":
		history.Excuse(a, f.Excuse)
	case hasOwnData(a, c):
		history.Excuse(a, verdict.OldFailsToo)
	}
}

// excuseMates takes the blame from the members that went back with the agent, if its own release has lost it.
func (x *executor) excuseMates() {
	own, _ := x.Roster.Get(x.Agent)
	if own.Agent == nil || own.Failure == nil || own.Failure.Excuse == "" {
		return
	}
	for _, e := range x.Roster.All() {
		if f := e.Failure; f != nil && f.Operation == own.Failure.Operation && f.Cause.Kind == verdict.WithGroup && f.Cause.Detail == x.Agent {
			x.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
				if a.Failure != nil {
					history.Excuse(a, own.Failure.Excuse)
				}
				return nil
			})
		}
	}
}

// hasOwnData reports whether nothing is left of what the failed release may have written.
func hasOwnData(a *roster.Agent, c *engine.Container) bool {
	if r := a.Restored; r != nil && r.Operation == a.Failure.Operation {
		return !r.Failed && len(r.LeftAlone) == 0 && a.Failure.SecondTry == nil
	}
	return len(a.Spec.DependsOn) == 0 && !slices.ContainsFunc(c.Mounts, holdsData)
}

func holdsData(m engine.Mount) bool { return m.Writable && (m.Kind == "volume" || m.Kind == "bind") }
