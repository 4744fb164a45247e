package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	swap    = "create new, park current, stop current, name new, start new, gate new, accept new, remove current"
	rebuild = "create new, name new, accept new, start new"
)

var (
	v1       = roster.Key{Image: "image 1", Hash: "spec 1"}
	newImage = roster.Key{Image: "image 2", Hash: "spec 1"}
	newSpec  = roster.Key{Image: "image 1", Hash: "spec 2"}
	noon     = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
)

func container(id string, status engine.Status, key roster.Key, replaces string) *engine.Container {
	labels := map[string]string{roster.LabelSpec: key.Hash, roster.LabelReplaces: replaces}
	return &engine.Container{Summary: engine.Summary{ID: id, Status: status, ImageID: key.Image, Labels: labels}, Policy: "no", StartedAt: noon, ExitCode: 1}
}

type given func(*roster.Entry)

// agent is one that runs v1 as it should, but for what is given.
func agent(changes ...given) roster.Entry {
	e := roster.Entry{Agent: &roster.Agent{
		Spec: spec.Spec{Name: "scout"}, Hash: v1.Hash, Desired: api.StateRunning, Container: "old", Good: &roster.Revision{Key: v1},
	}}
	e.Named = container("old", engine.Running, v1, "")
	for _, change := range changes {
		change(&e)
	}
	return e
}

func down(e *roster.Entry)     { e.Named.Status = engine.Exited }
func exitZero(e *roster.Entry) { down(e); e.Named.ExitCode = 0 }
func stopped(e *roster.Entry) {
	down(e)
	e.Desired, e.DesiredAt = api.StateStopped, noon.Add(time.Hour)
}
func missing(e *roster.Entry)   { e.Named = nil }
func first(e *roster.Entry)     { e.Named, e.Good, e.Container = nil, nil, "" }
func pinned(e *roster.Entry)    { e.Spec.Settings.Pinned = true }
func job(e *roster.Entry)       { e.Spec.Settings.Job = true }
func noRestart(e *roster.Entry) { e.Spec.Restart = "no" }
func owed(e *roster.Entry)      { e.StoppedByDrover = e.Life() }
func unhealthy(e *roster.Entry) { e.Named.Health = engine.Unhealthy }
func detached(e *roster.Entry)  { e.Detached = true }
func rejects(e *roster.Entry)   { e.Rejected = []roster.Key{newImage} }
func taken(e *roster.Entry)     { e.Taken = &roster.Taken{Container: "old"} }
func parked(e *roster.Entry)    { e.Parked, e.Named = e.Named, nil }
func foreign(e *roster.Entry)   { e.Foreign, e.Named = container("theirs", engine.Running, v1, ""), nil }
func blocked(e *roster.Entry)   { e.Blocker = "scout" + roster.SuffixParked }
func temporary(e *roster.Entry) { e.Temp = container("new", engine.Created, newImage, "old") }

func ended(cause roster.Cause) given { return func(e *roster.Entry) { e.Ending.Cause = cause } }

func named(status engine.Status, replaces string) given {
	return func(e *roster.Entry) { e.Named = container("new", status, newImage, replaces) }
}

func describe(p Plan) string {
	if p.Refusal != nil {
		return string(api.CodeOf(p.Refusal))
	}
	var steps []string
	for _, step := range p.Steps {
		steps = append(steps, fmt.Sprint(step.Do, " ", step.On))
	}
	if steps == nil {
		return strings.TrimSpace(fmt.Sprint(p.Outcome, " ", p.Reason))
	}
	return strings.Join(steps, ", ")
}

func TestDecide(t *testing.T) {
	ask := func(verb Verb, key roster.Key) Request { return Request{Verb: verb, Target: roster.Revision{Key: key}} }
	fleet := func(verb Verb, key roster.Key) Request {
		return Request{Verb: verb, Target: roster.Revision{Key: key}, Fleet: true}
	}
	heal := Request{Verb: DoHeal}
	for name, tc := range map[string]struct {
		agent   roster.Entry
		request Request
		want    string
	}{
		"start leaves a drifted agent running":        {agent(), ask(DoStart, newImage), "unchanged"},
		"start starts the same container":             {agent(stopped), ask(DoStart, v1), "start current"},
		"start replaces a drifted one first":          {agent(stopped), ask(DoStart, newSpec), swap},
		"start rebuilds a missing one without a gate": {agent(missing), ask(DoStart, v1), rebuild},
		"restart stops and starts":                    {agent(), ask(DoRestart, v1), "stop current, start current"},
		"restart replaces a drifted one":              {agent(), ask(DoRestart, newImage), swap},
		"restart keeps clear of a rejected revision":  {agent(rejects), ask(DoRestart, newImage), "stop current, start current"},
		"retry tries it again":                        {agent(rejects), Request{Verb: DoRestart, Retry: true, Target: roster.Revision{Key: newImage}}, swap},
		"so does apply":                               {agent(rejects), fleet(DoApply, newImage), swap},
		"upgrade skips it":                            {agent(rejects), fleet(DoUpgrade, newImage), "skipped rejected"},
		"upgrade skips what another agent rejected":   {agent(), Request{Verb: DoUpgrade, Distrusted: true, Target: roster.Revision{Key: newImage}}, "skipped rejected"},
		"a run skips a stopped agent":                 {agent(stopped), fleet(DoRestart, newImage), "skipped stopped"},
		"a run skips a pinned agent":                  {agent(pinned), fleet(DoUpgrade, newImage), "skipped pinned"},
		"a run skips a completed job":                 {agent(exitZero, job), fleet(DoRestart, v1), "skipped completed"},
		"apply does not skip a pinned agent":          {agent(pinned), fleet(DoApply, newSpec), swap},
		"apply leaves an unchanged agent alone":       {agent(), fleet(DoApply, v1), "unchanged"},
		"a first create is gated":                     {agent(first), fleet(DoApply, v1), "create new, name new, start new, gate new, accept new"},
		"a takeover turns the policy off":             {agent(taken), fleet(DoApply, v1), strings.Replace(swap, "stop", "policy-off current, stop", 1)},
		"a foreign container is not fought":           {agent(foreign), ask(DoStart, v1), "name_taken"},
		"nor is one with a swap's name":               {agent(blocked), ask(DoRestart, newImage), "name_taken"},
		"a stopped agent rolls back unstarted":        {agent(stopped), ask(DoRollback, newImage), strings.Replace(swap, "start new, gate new, ", "", 1)},
		"delete stops and removes":                    {agent(), Request{Verb: DoDelete}, "stop current, remove current"},
		"unless it is to keep":                        {agent(), Request{Verb: DoDelete, Keep: true}, "removed"},

		"heal starts the same container":          {agent(down), heal, "start current"},
		"heal restarts an unhealthy one":          {agent(unhealthy), heal, "stop current, start current"},
		"heal rebuilds the last good revision":    {agent(missing), heal, rebuild},
		"heal replaces a detached one":            {agent(detached), heal, swap},
		"heal leaves restart: no to the engine":   {agent(down, noRestart), heal, "unchanged"},
		"unless drover stopped it":                {agent(down, noRestart, owed), heal, "start current"},
		"heal leaves a person's stop":             {agent(down, ended(roster.Stopped)), heal, "unchanged"},
		"but not its own":                         {agent(down, ended(roster.Stopped), owed), heal, "start current"},
		"heal leaves a job that it saw end":       {agent(exitZero, ended(roster.Itself)), heal, "unchanged"},
		"an exit that it did not see is healed":   {agent(exitZero), heal, "start current"},
		"unless the spec says job":                {agent(exitZero, job), heal, "unchanged"},
		"a job that drover cut short is not done": {agent(exitZero, job, owed), heal, "start current"},
	} {
		p := Decide(tc.agent, tc.request)
		if got := describe(p); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
		if stops := tc.agent.Up() && p.Has(Stop); p.Stops != stops {
			t.Errorf("%s: Stops is %v, so its drain is wrong", name, p.Stops)
		}
	}
}

func TestExitingZeroPassesOnlyWhereNothingThatRunsIsReplaced(t *testing.T) {
	target := roster.Revision{Key: newImage}
	asJob := roster.Revision{Key: newImage, Spec: spec.Spec{Settings: spec.Settings{Job: true}}}
	if Decide(agent(), Request{Verb: DoRestart, Target: target}).MayExit ||
		!Decide(agent(), Request{Verb: DoRestart, Target: asJob}).MayExit ||
		!Decide(agent(first), Request{Verb: DoApply, Target: target}).MayExit {
		t.Fatal("the rule is broken")
	}
}

func TestRecover(t *testing.T) {
	for name, tc := range map[string]struct {
		agent  roster.Entry
		halted bool
		want   string
	}{
		"nothing left over":                     {agent(), false, ""},
		"a temporary container goes first":      {agent(parked, temporary), false, "stop new, remove new"},
		"a new one that runs is gated":          {agent(parked, named(engine.Running, "old")), false, "gate current, accept current"},
		"one that does not is set aside":        {agent(parked, named(engine.Created, "old")), false, "demote current"},
		"and so is any during a halt":           {agent(parked, named(engine.Running, "old")), true, "demote current"},
		"the parked one is named last":          {agent(parked), false, "stop parked, start parked, name parked"},
		"a taken one has its policy back":       {agent(taken, parked), false, "stop parked, policy-restore parked, start parked, name parked"},
		"a stopped one is not started":          {agent(stopped, parked), false, "stop parked, name parked"},
		"it waits for resume":                   {agent(parked), true, ""},
		"and never runs beside a stranger":      {agent(parked, foreign), false, ""},
		"the old one goes once it is replaced":  {agent(parked, named(engine.Exited, "old"), func(e *roster.Entry) { e.Container = "new" }), false, "stop parked, remove parked"},
		"a prune is no verdict":                 {agent(named(engine.Exited, "old")), false, "start current, gate current, accept current"},
		"with its restart policy it has passed": {agent(named(engine.Exited, "old"), func(e *roster.Entry) { e.Named.Policy = "always" }), false, "accept current"},
		"a first create is gated":               {agent(first, named(engine.Created, "")), false, "start current, gate current, accept current"},
	} {
		if got := describe(Recover(tc.agent, tc.halted)); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}
