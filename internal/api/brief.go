package api

import "slices"

// Brief is what a listing keeps of a run's rows.
type Brief struct {
	Agents []Row `json:"agents,omitempty"` // the first few that it changed or left undone, failures first, with their outcomes and versions
	More   int   `json:"more,omitempty"`   // how many more of those there are

	// These tell apart what Counts puts together.
	Changed       int `json:"changed"`
	Unchanged     int `json:"unchanged"`
	OnlyRestarted int `json:"only_restarted"` // each kept its container, and was stopped and started for the sake of its group
}

const briefRows = 3

// BriefOf sums rows up.
func BriefOf(rows []Row) *Brief {
	brief := &Brief{}
	for _, row := range rows {
		switch {
		case row.Outcome == Unchanged && len(row.Changed) == 0:
			brief.Unchanged++
			continue
		case row.OnlyRestarted():
			brief.OnlyRestarted++
			continue
		case row.Outcome == Skipped && row.Error == nil:
			continue
		case row.Outcome != Skipped && row.Outcome != Failed && row.Outcome != RolledBack:
			brief.Changed++
		}
		kept := Row{Agent: row.Agent, Change: Change{
			Outcome: row.Outcome, Reason: row.Reason, Changed: row.Changed, From: row.From, To: row.To, State: row.State, Culprit: row.Culprit, UndoneBy: row.UndoneBy,
		}}
		if row.Account != nil {
			kept.Account = &Account{State: row.Account.State}
		}
		if row.Error != nil { // its text is not for every role
			kept.Error = &Error{Code: row.Error.Code}
		}
		brief.Agents = append(brief.Agents, kept)
	}
	rank := func(row Row) int {
		failed := row.Outcome == Failed || row.Outcome == RolledBack && row.Culprit == ""
		return slices.Index([]bool{failed, row.UndoneBy != "", row.From != row.To, true}, true)
	}
	slices.SortStableFunc(brief.Agents, func(a, b Row) int { return rank(a) - rank(b) })
	brief.More = max(0, len(brief.Agents)-briefRows)
	brief.Agents = brief.Agents[:len(brief.Agents)-brief.More]
	return brief
}

// OnlyRestarted reports whether the agent kept its container, and was stopped and started for the sake of its group.
func (c Change) OnlyRestarted() bool { return c.Outcome == Restarted && c.Reason == Grouped }
