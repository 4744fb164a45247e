package notify

import (
	"context"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

// A failed release is one incident, and has one notice: the attention that says how it ended. No other notice tells of it.

const (
	// secondTryWait is how long the news that an agent is down waits for the second try that may mend it.
	secondTryWait = 2 * time.Minute
	// loopAfter is how long the crashes of an agent that a failed release has left down are still that incident.
	loopAfter = 10 * time.Minute
)

func raises(e api.Entry, code string) bool {
	return e.Action == api.ActionAttention && e.Outcome == api.Raised && e.Details.Code == code
}

// toldElsewhere reports whether another entry's notice tells of e's incident. It may wait for that entry.
func (f *feed) toldElsewhere(ctx context.Context, e api.Entry) bool {
	if raises(e, api.AttentionCrashLoop) {
		last := f.rollbackBeside(e, -loopAfter)
		return last.Outcome == api.Raised && strings.HasPrefix(last.Details.Message, e.Agent+" is DOWN")
	}
	if !raises(e, api.AttentionRolledBack) || e.Details.Reason != api.SecondTry {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, min(secondTryWait, time.Until(e.Time.Add(secondTryWait)))) // the clock may have been set back
	defer cancel()
	for {
		changed := f.audit.Changed()
		if next := f.rollbackBeside(e, secondTryWait); next.Seq != 0 {
			return next.Outcome == api.Raised
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// firstTry returns the entry that has waited for e, if one has.
func (f *feed) firstTry(e api.Entry) *api.Entry {
	if raises(e, api.AttentionRolledBack) {
		if last := f.rollbackBeside(e, -secondTryWait); last.Details.Reason == api.SecondTry {
			return &last
		}
	}
	return nil
}

// rollbackBeside returns the nearest entry that raised or cleared the agent's rollback, within that time after e or, if it
// is negative, before e. If none can be read it returns an empty one, and so e is sent as it is.
func (f *feed) rollbackBeside(e api.Entry, within time.Duration) api.Entry {
	page, _ := f.audit.List(api.AuditQuery{Agent: e.Agent, Action: api.ActionAttention, After: e.Seq, Descending: within < 0, Limit: pageSize})
	for _, other := range page.Items {
		if other.Details.Code == api.AttentionRolledBack && other.Time.Sub(e.Time).Abs() <= within.Abs() {
			return other
		}
	}
	return api.Entry{}
}

// withCause puts what the first try found after the first sentence of the second's account.
func withCause(second api.Entry, first *api.Entry) api.Entry {
	if first == nil {
		return second
	}
	state, _, _ := strings.Cut(first.Details.Message, ". ")
	_, cause, found := strings.Cut(state, ": ")
	if said := api.Sentences(second.Details.Message); found && len(said) > 0 {
		said[0] += " Before that, " + cause + "."
		second.Details.Message = strings.Join(said, " ")
	}
	return second
}

// toldByAttentions reports whether all that went wrong in a run is rollbacks.
func toldByAttentions(run api.Entry) bool {
	d := run.Details
	return d.Counts != nil && d.Failures > 0 && d.Code == string(api.GateFailed) && d.Message == "" && d.ErrorClass == ""
}
