package notify

import (
	"context"
	"slices"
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

// tell sends what e calls for, or keeps it waiting for a second try. It returns false only when ctx has ended.
func (f *feed) tell(ctx context.Context, e api.Entry) bool {
	if e.Action != api.ActionAttention || e.Details.Code != api.AttentionRolledBack {
		return !notable(e) || f.loopsAfterRollback(e) || f.deliver(ctx, notice{Entry: e})
	}
	var first *api.Entry
	ofAgent := func(other api.Entry) bool { return other.Agent == e.Agent }
	if i := slices.IndexFunc(f.waiting, ofAgent); i >= 0 {
		first = new(f.waiting[i])
	}
	switch {
	case e.Outcome != api.Raised || e.Details.Reason == api.SecondTry: // e is not how the first ended
		if first != nil && !f.deliver(ctx, notice{Entry: *first}) {
			return false
		}
	case e.Details.Reason == api.Grouped: // a mate's tells of it
	case !f.deliver(ctx, notice{Entry: e, firstTry: first}):
		return false
	}
	if f.waiting = slices.DeleteFunc(f.waiting, ofAgent); e.Details.Reason == api.SecondTry {
		f.waiting = append(f.waiting, e)
	}
	return true
}

// sendOverdue sends the news that has waited long enough, and returns when to look again.
func (f *feed) sendOverdue(ctx context.Context) <-chan time.Time {
	for len(f.waiting) > 0 && ctx.Err() == nil {
		if waited := time.Since(f.waiting[0].Time); waited.Abs() < secondTryWait { // the clock may have been set back
			return time.After(secondTryWait - waited)
		}
		if f.deliver(ctx, notice{Entry: f.waiting[0]}) {
			f.waiting = f.waiting[1:]
			f.save()
		}
	}
	return nil
}

// loopsAfterRollback reports whether e is the crash loop of an agent that a failed release has just left down.
// If the log cannot be read, it is not, and so is sent.
func (f *feed) loopsAfterRollback(e api.Entry) bool {
	if !raises(e, api.AttentionCrashLoop) {
		return false
	}
	page, _ := f.audit.List(api.AuditQuery{Agent: e.Agent, Action: api.ActionAttention, After: e.Seq, Descending: true, Limit: pageSize})
	for _, last := range page.Items {
		if last.Details.Code == api.AttentionRolledBack {
			return e.Time.Sub(last.Time).Abs() <= loopAfter && strings.HasPrefix(last.Details.Message, e.Agent+" is DOWN")
		}
	}
	return false
}

// withCause puts what the first try found after the first sentence of the second's account.
func withCause(second api.Entry, first *api.Entry) api.Entry {
	if first == nil {
		return second
	}
	state, _, _ := strings.Cut(first.Details.Message, ". ")
	_, cause, found := strings.Cut(state, ": ")
	if said := api.Sentences(second.Details.Message); found && len(said) > 0 {
		said[0] += " Before that, " + strings.TrimSuffix(cause, ".") + "."
		second.Details.Message = strings.Join(said, " ")
	}
	return second
}

// toldElsewhere reports whether all that went wrong in a run is rollbacks or a halt, which have their own notices.
func toldElsewhere(run api.Entry) bool {
	d := run.Details
	return d.Counts != nil && d.Message == "" && d.ErrorClass == "" && (d.Failures > 0 && d.Code == string(api.GateFailed) || d.Code == string(api.Halted))
}
