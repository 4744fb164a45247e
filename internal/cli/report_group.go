package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/terminal"
)

// rowsOf returns a run's rows, or those of the agent of an operation and of its mates.
func rowsOf(op api.Operation) []api.Row {
	if op.Result.Run != nil {
		return op.Result.Agents
	}
	return append([]api.Row{{Agent: op.Agent, Change: op.Result.Change, Error: op.Error}}, op.Result.Mates...)
}

func isDryRun(op api.Operation) bool {
	return op.Result.Run != nil && op.Result.DryRun ||
		slices.ContainsFunc(rowsOf(op), func(row api.Row) bool {
			return row.Outcome == api.Planned || row.Restored != nil && row.Restored.DryRun
		})
}

// printRows prints the members of a group together. Groups in different projects may have the same name, but each one's
// rows are next to each other.
func (r reporter) printRows(rows []api.Row) {
	for len(rows) > 0 {
		group, n := rows[0].Group, 1
		for group != "" && n < len(rows) && rows[n].Group == group {
			n++
		}
		if group == "" {
			r.printRow(rows[0])
		} else {
			r.printGroup(slices.Clone(rows[:n]))
		}
		rows = rows[n:]
	}
}

// printGroup tells one incident: the state, the member that failed and why, the others, and the data. Nothing is said twice.
func (r reporter) printGroup(members []api.Row) {
	r.printf("%s", terminal.OneLine(groupState(members, isDryRun(r.op))))
	said := map[string]bool{}
	once := func(row api.Row, text string) string {
		if text = strings.TrimPrefix(text, row.Agent+api.LeftWithGroup); said[text] {
			return ""
		}
		said[text] = true
		return text
	}
	others := slices.DeleteFunc(slices.Clone(members), isCulprit)
	next := ""
	for _, row := range append(slices.DeleteFunc(slices.Clone(members), func(row api.Row) bool { return !isCulprit(row) }), others...) {
		if row.Culprit != "" && row.Outcome == api.RolledBack && !row.NotBack {
			row.Reason, row.Error, row.Logs, row.ExitCode, row.Account = api.Grouped, nil, "", nil, nil
			row.From, row.To = "", ""
		}
		if row.Account != nil {
			next, row.Account, row.Error = cmp.Or(next, row.Account.Next), &api.Account{State: row.Account.State}, nil
		}
		if row.Error != nil {
			row.Error = &api.Error{Message: once(row, row.Error.Message)}
		}
		var notes []string
		for _, note := range row.Notes {
			if strings.HasPrefix(note, row.Agent+api.LeftWithGroup) {
				note = once(row, note)
			}
			if note != "" {
				notes = append(notes, note)
			}
		}
		row.Notes, row.Logs, row.Checkpoint, row.Restored = notes, once(row, row.Logs), "", nil
		r.printRow(row)
	}
	printGroupData(r.printf, members, "would")
	r.printSentences("", next)
}

func isCulprit(row api.Row) bool {
	return row.Error != nil && row.Culprit == "" && (row.Outcome == api.RolledBack || row.Outcome == api.Failed)
}

func groupState(members []api.Row, dry bool) string {
	those := func(matches func(api.Row) bool) string {
		var names []string
		for _, row := range members {
			if matches(row) {
				names = append(names, row.Agent)
			}
		}
		return strings.Join(names, " and ")
	}
	group, down := "The group "+members[0].Group, those(func(row api.Row) bool { return row.NotBack })
	culprits := cmp.Or(those(isCulprit), "a member")
	wentBack := those(func(row api.Row) bool { return row.Outcome == api.RolledBack && row.Error != nil }) != ""
	changes := those(func(row api.Row) bool { return row.Outcome != api.Skipped && row.Outcome != api.Unchanged }) != ""
	failed := those(func(row api.Row) bool { return row.Error != nil }) != ""
	switch {
	case dry && (failed || !changes):
		return group + " would be left as it is."
	case dry:
		return group + " would change as one."
	case wentBack && down != "":
		return fmt.Sprintf("%s is NOT UP: it went back because %s failed, and %s did not come up again.", group, culprits, down)
	case wentBack:
		return fmt.Sprintf("%s is back on what it ran before, because %s failed.", group, culprits)
	case !changes:
		return group + " was left as it is."
	case failed:
		return group + " did not change as asked."
	}
	return group + " changed as one."
}

// printGroupData says what became of a group's data. would is the verb for a dry run.
func printGroupData(printf func(string, ...any), members []api.Row, would string) {
	parts := slices.DeleteFunc(slices.Clone(members), func(row api.Row) bool { return row.Restored == nil || row.Restored.Of != "" })
	if len(parts) == 0 {
		if i := slices.IndexFunc(members, func(row api.Row) bool { return row.Checkpoint != "" }); i >= 0 {
			printf("The group's data was saved first, as the checkpoint %s.", members[i].Checkpoint)
		}
		return
	}
	lead := parts[max(0, slices.IndexFunc(parts, func(row api.Row) bool { return !row.Restored.Failed }))]
	printf("The group's data %s.", lead.Restored.Words(lead.Agent, would))
	for _, row := range parts {
		if !row.Restored.Failed {
			printf("    %s: %s", row.Agent, row.Restored.FileCounts.Words())
		} else if !lead.Restored.Failed || row.Restored.Notes != nil {
			printf("    %s: not rewound", row.Agent)
		}
		for _, note := range row.Restored.Notes {
			printf("        %s", terminal.OneLine(note))
		}
	}
	if lead.Restored.Kept() != "" {
		printf("    %s", lead.Restored.Kept())
	}
}
