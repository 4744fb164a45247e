package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

type fleet []roster.Entry

// add gives the fleet an agent of the project "lab" that runs v1.
func (f fleet) add(name string, changes ...given) fleet {
	e := agent()
	e.Spec.Name, e.Spec.Service, e.Spec.Project = name, name, "lab"
	for _, change := range changes {
		change(&e)
	}
	e.Good.Spec = e.Spec
	return append(f, e)
}

func needs(name, condition string, restart bool) given {
	return func(e *roster.Entry) {
		e.Spec.DependsOn = append(e.Spec.DependsOn, spec.Dependency{Agent: name, Condition: condition, Required: true, Restart: restart})
	}
}

func auto(e *roster.Entry)     { e.Spec.Settings.AutoUpgrade = true }
func onPort80(e *roster.Entry) { e.Spec.Ports = []spec.Port{{Published: "80", Protocol: "tcp"}} }

func describeRun(units []Unit) string {
	var lines []string
	for _, unit := range units {
		for _, m := range unit.Members {
			line := fmt.Sprint(m.Request.Verb, " ", m.Agent)
			if unit.After != nil {
				line += fmt.Sprint(" after ", unit.After)
			}
			if m.Displaces != nil {
				line += fmt.Sprint(" displacing ", m.Displaces)
			}
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, ", ")
}

func TestRun(t *testing.T) {
	stack := func(app ...given) fleet {
		return fleet{}.
			add("app", append(app, needs("db", spec.ServiceStarted, false), needs("migrate", spec.ServiceCompleted, false))...).
			add("db").add("migrate", job, exitZero, needs("db", spec.ServiceStarted, false)).add("proxy", needs("app", spec.ServiceStarted, true))
	}
	ring := fleet{}.add("a", needs("b", spec.ServiceStarted, false)).add("b", needs("a", spec.ServiceStarted, false))
	renamed := fleet{}.add("old", onPort80)
	successor := fleet{}.add("new", onPort80)[0].Spec
	named := func(verb Verb, agents ...string) Ask { return Ask{Verb: verb, ByName: true, Agents: agents} }
	forced := named(DoRestart, "app")
	forced.Force = true

	for name, tc := range map[string]struct {
		fleet fleet
		ask   Ask
		moved []string // the agents whose tag names a new image
		want  string
	}{
		"an upgrade with nothing new":          {stack(), Ask{Verb: DoUpgrade}, nil, ""},
		"an upgrade takes what has drifted":    {stack(), Ask{Verb: DoUpgrade}, []string{"db"}, "upgrade db"},
		"a restart takes all, in order":        {stack(), Ask{Verb: DoRestart}, nil, "restart db, restart migrate after [db], restart app after [db migrate], restart proxy after [app]"},
		"a job and a dependent come along":     {stack(), Ask{Verb: DoUpgrade, Agents: []string{"app"}}, []string{"app", "migrate"}, "upgrade migrate, upgrade app after [migrate], follow proxy after [app]"},
		"and so they do for one agent":         {stack(), named(DoRestart, "app"), []string{"app", "migrate"}, "upgrade migrate, restart app after [migrate], follow proxy after [app]"},
		"no job runs for a rejected revision":  {stack(rejects), named(DoRestart, "app"), []string{"app", "migrate"}, "restart app, follow proxy after [app]"},
		"or for one that stays":                {stack(), named(DoRestart, "app"), []string{"migrate"}, "restart app, follow proxy after [app]"},
		"force leaves dependents alone":        {stack(), forced, nil, "restart app"},
		"the schedule takes those that opt in": {stack(auto), Ask{Verb: DoUpgrade, Scheduled: true}, []string{"app", "db", "migrate"}, "upgrade app, follow proxy after [app]"},
		"a stop goes backwards, through gaps":  {stack(), named(DoStop, "db", "proxy"), nil, "stop proxy, stop db after [proxy]"},
		"a resumed run keeps its choice":       {stack(), Ask{Verb: DoUpgrade, Chosen: []string{"app", "db"}}, nil, "upgrade db, upgrade app after [db]"},
		"a cycle still ends":                   {ring, Ask{Verb: DoRestart}, nil, "restart b, restart a after [b]"},
		"an apply leaves an orphan":            {renamed, Ask{Verb: DoApply, Project: "lab", Specs: []spec.Spec{successor}}, nil, "apply new"},
		"or has it give way":                   {renamed, Ask{Verb: DoApply, Project: "lab", Specs: []spec.Spec{successor}, Prune: true}, nil, "apply new displacing [old], delete old"},
	} {
		targets := map[string]Target{}
		for _, e := range Concerned(tc.fleet, tc.ask) {
			key := v1
			if slices.Contains(tc.moved, e.Spec.Name) {
				key = newImage
			}
			targets[e.Spec.Name] = Target{Revision: roster.Revision{Key: key, Spec: e.Spec}}
		}
		if got := describeRun(Run(tc.fleet, tc.ask, targets)); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}
