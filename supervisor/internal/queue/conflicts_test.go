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
			if Between(earlier, later) == Overtakes && !agree {
				t.Errorf("a %s could act after a later %s, and undo it", earlier, later)
			}
		}
	}
}

func TestBetween(t *testing.T) {
	for _, c := range []struct {
		earlier, later Kind
		want           Verdict
	}{
		{Restart, Stop, Cancels},
		{Stop, Start, Waits},
		{Roll, Stop, Overtakes},
		{Roll, ForcedStop, Aborts},
		{Apply, Stop, Overtakes}, // a stopped agent gets its spec, and stays stopped
		{Apply, Delete, Supersedes},
		{Delete, Apply, Waits},
		{Prune, Start, Supersedes},
		{Rollback, Restart, Overtakes},
		{Rollback, NewRevision, Supersedes},
		{PendingRoll, Removed, Aborts},
		{FleetRestart, Heal, Overtakes}, // an agent that crashes does not wait for a run to reach it
		{FleetRestart, Reconnect, Waits},
		{Stop, Halt, Overtakes},
		{Run, Halt, Aborts},
		{Halt, Resume, Waits},
	} {
		if got := Between(c.earlier, c.later); got != c.want {
			t.Errorf("a %s and then a %s: got verdict %d, want %d", c.earlier, c.later, got, c.want)
		}
	}
}
