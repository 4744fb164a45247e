package plan

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

var updateGolden = flag.Bool("update", false, "rewrite the golden files")

func checkGolden(t *testing.T, name string, lines []string) {
	t.Helper()
	path, got := filepath.Join("testdata", name), strings.Join(lines, "\n")+"\n"
	if *updateGolden {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil || string(want) != got {
		t.Errorf("%s is not what is decided now (%v); run `go test . -update`, and read the difference", path, err)
	}
}

// choice is one of the ways in which some part of a state can be.
type choice struct {
	name string
	make given
}

// everyState calls visit with each way to pick one choice from each list.
func everyState(lists [][]choice, picked []choice, visit func(name string, made ...given)) {
	if len(lists) > 0 {
		for _, c := range lists[0] {
			everyState(lists[1:], append(slices.Clip(picked), c), visit)
		}
		return
	}
	var names []string
	var made []given
	for _, c := range picked {
		names, made = append(names, c.name), append(made, c.make)
	}
	visit(strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" }), ", "), made...)
}

var usual = choice{"", func(*roster.Entry) {}}

func oldOne(place func(*roster.Entry, *engine.Container), status engine.Status) given {
	return func(e *roster.Entry) { place(e, container("old", status, v1, "")) }
}

func newOne(place func(*roster.Entry, *engine.Container), status engine.Status, policy string) given {
	return func(e *roster.Entry) {
		c := container("new", status, newImage, "old")
		if c.Policy = policy; status == engine.Created {
			c.StartedAt = time.Time{}
		}
		place(e, c)
	}
}

func withName(e *roster.Entry, c *engine.Container) { e.Named = c }
func aside(e *roster.Entry, c *engine.Container)    { e.Parked = c }
func unnamed(e *roster.Entry, c *engine.Container)  { e.Temp = c }

func stepsOf(p Plan) string {
	var steps []string
	for i, step := range p.Steps {
		if i == 0 || step.On != p.Steps[i-1].On {
			steps = append(steps, string(step.On)+":")
		}
		steps = append(steps, string(step.Do))
	}
	return cmp.Or(strings.Join(steps, " "), "nothing")
}

func TestRecoveryByNamesHasAnAnswerToEveryState(t *testing.T) {
	var lines []string
	everyState([][]choice{
		{
			{"none has the name", missing}, {"the old one runs", oldOne(withName, engine.Running)}, {"the old one has exited", oldOne(withName, engine.Exited)},
			{"the new one was never started", newOne(withName, engine.Created, "no")}, {"the new one runs", newOne(withName, engine.Running, "no")},
			{"the new one runs with its policy", newOne(withName, engine.Running, "unless-stopped")}, {"the new one has exited", newOne(withName, engine.Exited, "no")},
		},
		{usual, {"the old one is parked", oldOne(aside, engine.Exited)}},
		{usual, {"a new one is set aside", newOne(unnamed, engine.Exited, "no")}},
		{
			usual, {"the new one is accepted", func(e *roster.Entry) { e.Container = "new" }},
			{"the new one has failed", func(e *roster.Entry) {
				e.Failure = &roster.Failure{Container: "new", Unconfirmed: e.Parked != nil || e.Named == nil || e.Named.ID == "old"}
			}},
		},
		{usual, {"it should be stopped", func(e *roster.Entry) { e.Desired = api.StateStopped }}},
	}, nil, func(name string, made ...given) {
		e := agent(made...)
		if e.Named != nil && (e.Parked != nil && e.Named.ID == "old" || e.Temp != nil && e.Named.ID == "new") { // one container has one name
			return
		}
		line := fmt.Sprintf("%s\n\t%s → %s", name, PhaseOf(e), stepsOf(Recover(e, false)))
		if halted := stepsOf(Recover(e, true)); halted != stepsOf(Recover(e, false)) {
			line += "; in a halt → " + halted
		}
		lines = append(lines, line)
	})
	checkGolden(t, "recovery-by-names.txt", lines)
}

// The group is a database that keeps its container, and two services that are replaced, of which the second is in step
// with the first.
func TestRecoveryOfARecordHasAnAnswerToEveryState(t *testing.T) {
	var lines []string
	for _, phase := range []roster.Phase{roster.Old, roster.New, roster.Unwatched, roster.Rewind, roster.Restoring, roster.Retreat, roster.Kept} {
		lines = append(lines, "== "+string(phase))
		record := &roster.Record{Phase: phase, Operation: "op", Members: []roster.Member{
			{Agent: "db", Old: "old", New: "old", Gated: true, Keeps: true, Database: true},
			{Agent: "app", Old: "old", New: "new", Gated: true, Wave: 1, Advances: true},
			{Agent: "worker", Old: "old", New: "new", Gated: true, Wave: 1, Advances: true, NoData: true},
		}}
		everyState([][]choice{
			{{"parked", func(e *roster.Entry) { parked(e); e.Parked.Status = engine.Exited }}, {"pruned", missing}},
			{
				{"no new one", usual.make}, {"new one unnamed", newOne(unnamed, engine.Created, "no")}, {"new one never started", newOne(withName, engine.Created, "no")},
				{"new one runs", newOne(withName, engine.Running, "no")}, {"new one has ended", newOne(withName, engine.Exited, "no")},
			},
		}, nil, func(name string, made ...given) {
			for _, variant := range []string{"", ", db runs", ", app has failed", ", halted"} {
				members := []roster.Entry{agent(down), agent(made...), agent(made...)}
				for i, m := range record.Members {
					members[i].Spec.Name = m.Agent
				}
				if variant == ", db runs" {
					members[0].Named.Status = engine.Running
				} else if variant == ", app has failed" && phase != roster.Rewind {
					continue
				} else if variant == ", app has failed" {
					members[1].Failure = &roster.Failure{Operation: "op", Container: "new", Cause: verdict.Exit(1, false)}
				}
				lines = append(lines, "old one "+name+variant+"\n\t"+describeStages(RecoverRecord(record, members, variant == ", halted")))
			}
		})
	}
	checkGolden(t, "recovery-of-a-record.txt", lines)
}

func describeStages(stages []Stage) string {
	var all []string
	for _, stage := range stages {
		var moves []string
		for _, m := range stage {
			moves = append(moves, m.Entry.Spec.Name+" "+stepsOf(m.Plan))
		}
		all = append(all, strings.Join(moves, " & "))
	}
	return cmp.Or(strings.Join(all, " | "), "nothing")
}

func TestWhenDroverRewindsByItself(t *testing.T) {
	mounts := []Mount{
		{Name: "volume"}, {Name: "folder", HostFolder: true},
		{Name: "sqlite", HostFolder: true, DatabaseChanged: true}, {Name: "known", HostFolder: true, KnownData: true},
	}
	for name, c := range map[string]struct {
		Setback
		want string
	}{
		"a lone agent's gate":            {Setback{Alone: true}, "[volume sqlite known] true"},
		"with the setting":               {Setback{Alone: true, Asked: true}, "[volume folder sqlite known] true"},
		"a group's gate":                 {Setback{}, "[volume folder sqlite known] true"},
		"with a large mount left out":    {Setback{Partial: true}, "[] true"},
		"with another writer":            {Setback{Outsiders: true}, "[] false"},
		"within ten minutes":             {Setback{Worked: true, After: 10 * time.Minute, Probation: time.Minute}, "[] true"},
		"after ten minutes":              {Setback{Worked: true, After: 11 * time.Minute}, "[] false"},
		"within a longer probation":      {Setback{Worked: true, After: time.Hour, Probation: 2 * time.Hour}, "[] true"},
		"unwatched, with another writer": {Setback{Worked: true, Outsiders: true}, "[] false"},
	} {
		if got := fmt.Sprint(Rewinds(c.Setback, mounts)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
