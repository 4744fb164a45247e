package queue

import (
	"slices"
	"testing"
)

func TestNoRequestThatSetsTheSpecOrTheExistenceCanUndoALaterOne(t *testing.T) {
	wishes := kinds{Put, Apply, Rollback, Delete, ForcedDelete, Prune}
	removals := kinds{Delete, ForcedDelete, Prune}
	for _, earlier := range wishes {
		for _, later := range wishes {
			agree := slices.Contains(removals, earlier) && slices.Contains(removals, later)
			if between(earlier, later) == overtakes && !agree {
				t.Errorf("a %s could act after a later %s, and undo it", earlier, later)
			}
		}
	}
}

func TestBetween(t *testing.T) {
	for _, c := range []struct {
		earlier, later Kind
		want           rule
	}{
		{Restart, Stop, cancels},
		{Stop, Start, waits},
		{Roll, Stop, overtakes},
		{Roll, ForcedStop, aborts},
		{Apply, Stop, overtakes}, // a stopped agent gets its spec, and stays stopped
		{Apply, Delete, supersedes},
		{Delete, Apply, waits},
		{Prune, Start, supersedes},
		{Rollback, Restart, overtakes},
		{Rollback, NewRevision, supersedes},
		{PendingRoll, Removed, aborts},
		{FleetRestart, Heal, overtakes}, // an agent that crashes does not wait for a run to reach it
		{FleetRestart, Reconnect, waits},
		{Stop, Halt, overtakes},
		{Run, Halt, aborts},
		{Halt, Resume, waits},
	} {
		if got := between(c.earlier, c.later); got != c.want {
			t.Errorf("a %s and then a %s: got verdict %d, want %d", c.earlier, c.later, got, c.want)
		}
	}
}
