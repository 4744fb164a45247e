package swap

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// Setback gathers what the agent's record holds of an operation's swap.
func Setback(a *roster.Agent, operation string) attention.Setback {
	s := attention.Setback{Agent: a.Spec.Name, Operation: operation, HasData: a.HasVolumes()}
	if m := a.Moved; m != nil && m.Operation == operation {
		s.From, s.To, s.Checkpoint = m.From, m.To, m.Checkpoint
	}
	if r := a.Restored; r != nil && r.Operation == operation {
		s.Restored, s.Grouped = &r.Restored, r.Of != ""
	}
	return s
}

// FailedGateOf gathers what the agent's record holds of its last failed gate.
func FailedGateOf(a *roster.Agent, kind api.Kind, grouped bool) attention.Gate {
	f := a.Failure
	g := attention.Gate{
		Setback: Setback(a, f.Operation), Returns: f.RolledBack, Previous: f.Previous, Keeps: f.Container == a.Container && f.RolledBack,
		Excuse: f.Excuse, SecondTry: f.SecondTry != nil && f.Previous.Failed(), Pulls: f.Image != "" && f.Image != a.Spec.Image,
	}
	g.Kind, g.Cause, g.Grouped = kind, f.Cause, g.Grouped || grouped
	return g
}

// matesInFailure returns the other members of the group that went back in the agent's last failed gate, by name. They
// share its checkpoint.
func (s *Swapper) matesInFailure(agent string) []roster.Entry {
	own, _ := s.Roster.Get(agent)
	if own.Agent == nil || own.Failure == nil || own.Moved == nil || own.Moved.Checkpoint == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Roster.All()), func(e roster.Entry) bool {
		return e.Spec.Name == agent || e.Failure == nil || e.Failure.Operation != own.Failure.Operation || e.Moved == nil || e.Moved.Checkpoint != own.Moved.Checkpoint
	})
}

// sharesRestore reports whether the agent's last restore was another's too, such as a database that kept its container.
func (s *Swapper) sharesRestore(agent string) bool {
	own, known := s.Roster.Get(agent)
	return known && own.Restored != nil && own.Failure != nil && own.Restored.Operation == own.Failure.Operation &&
		slices.ContainsFunc(s.Roster.All(), func(e roster.Entry) bool {
			return e.Spec.Name != agent && e.Restored != nil && e.Restored.Checkpoint == own.Restored.Checkpoint
		})
}

// toldByMate reports whether another member tells of the group's failure. That is the first by name of those that failed.
func toldByMate(a *roster.Agent, mates []roster.Entry) bool {
	return a.Failure.Cause.Kind == verdict.WithGroup || slices.ContainsFunc(mates, func(mate roster.Entry) bool {
		return mate.Failure.RolledBack && mate.Failure.Cause.Kind != verdict.WithGroup && mate.Spec.Name < a.Spec.Name
	})
}

// tellerOfSecondTry returns the member whose notice tells of a group's second try: one that did not come up after the
// first, and if possible one whose own release had failed.
func (s *Swapper) tellerOfSecondTry(members []roster.Member) (teller string) {
	for _, m := range members {
		e, known := s.Roster.Get(m.Agent)
		if !known || !m.Gated || !e.OwedSecondTry() || !e.Failure.Previous.Failed() {
			continue
		}
		if e.Failure.Cause.Kind != verdict.WithGroup && e.Failure.Container != e.Container {
			return m.Agent
		}
		teller = cmp.Or(teller, m.Agent)
	}
	return teller
}

// tellSecondTry raises an attention for a second try that has passed, since nobody has asked for it, and it may have
// undone a person's work.
func (s *Swapper) tellSecondTry(tx *store.Tx, a *roster.Agent, operation, teller string, grouped bool) error {
	setback := Setback(a, operation)
	if setback.Grouped = grouped; setback.To == "" && a.Good != nil { // it has kept its container
		_, setback.To = history.Versions(nil, *a.Good)
	}
	told := setback.Shows(setback.RewoundAfterAll())
	if teller != "" && teller != a.Spec.Name {
		told.Reason = api.Grouped
	}
	return s.Roster.Raise(tx, a, api.System, told)
}
