package report

import (
	"slices"

	"github.com/drover/drover/internal/api"
)

// addHost tells of what concerns no one agent, and of the time that drover cannot speak for.
func (d *draft) addHost(entries []api.Entry) {
	for _, e := range entries {
		if text, bad := hostWords(e); text != "" {
			d.Host = fold(d.Host, api.Event{Kind: api.EventHost, At: &e.Time, Text: text, Bad: bad, Count: 1, Operation: e.Operation})
		}
	}
	d.Host = counted(d.Host)
	now := func(holds bool, text string) {
		if holds {
			d.Host = append(d.Host, api.Event{Kind: api.EventHost, Text: text, Bad: true})
		}
	}
	now(d.Halt.Active(), "the fleet is still halted; `drover resume` starts it again")
	now(!d.Store.Health().OK, "the store cannot be written now, so the latest events are missing here")
	now(d.Backup.Error != "", "the last scheduled backup failed; `drover status` says why")
	if !d.Roster.Status().OK {
		d.doesNotKnow("Docker cannot be reached, so the agents' present state is not known")
	}
	if d.Started.After(d.Since) {
		d.doesNotKnow("drover started %s ago, and may have missed crashes before that", age(d.Until.Sub(d.Started)))
	}
}

func hostWords(e api.Entry) (text string, bad bool) {
	failed := e.Outcome == string(api.OpFailed)
	switch {
	case e.Action == api.ActionNotify:
		return "a notification may not have arrived; see `drover audit --action notify`", true
	case e.Agent != "" || e.Details.DryRun:
	case e.Outcome == api.Refused && e.Actor == api.System && e.Details.Upgrade:
		return "the scheduled upgrade did not begin (" + words(e.Details.Code) + ")", true
	case e.Outcome == api.Refused:
	case e.Action == string(api.KindHalt):
		return e.Actor + " halted the fleet", true
	case e.Action == string(api.KindResume):
		return e.Actor + " resumed the fleet", false
	case e.Action == api.ActionEngine && e.Outcome == api.Unavailable:
		return "Docker could not be reached", true
	case e.Action == api.ActionEngine:
		return "Docker answered again", false
	case e.Action == api.ActionStore && e.Outcome == api.Unavailable:
		return "the store could not be written", true
	case e.Action == api.ActionBackup && failed:
		return "a scheduled backup failed", true
	case e.Action == api.ActionBackup && e.Outcome == api.BackupMissed:
		return "the backup schedule was missed", true
	case e.Action == api.ActionRestore && failed:
		return "the restore of a backup is unfinished; see `drover status`", true
	case e.Action == api.ActionRestore && e.Outcome == string(api.OpSucceeded):
		return "drover was restored from a backup, and knows nothing of the time between the two", false
	case e.Details.Counts != nil && e.Details.StoppedEarly != nil && slices.Contains([]api.Kind{api.KindApply, api.KindFleetRestart}, api.Kind(e.Action)):
		left := count(e.Details.Total-e.Details.Processed, "agent", "agents")
		if e.Details.Total > e.Details.Processed || e.Details.Processed == 0 {
			return "a run by " + e.Actor + " stopped early (" + words(*e.Details.StoppedEarly) + "), with " + left + " not begun", failed
		}
	}
	return "", false
}
