package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server"
)

func fleetRun(state api.OpState, run api.Run) api.Operation {
	return api.Operation{ID: "op_1", Kind: api.KindFleetRestart, State: state, Result: api.Result{Run: &run}}
}

func row(agent string, outcome api.Outcome, reason api.Reason) api.Row {
	return api.Row{Agent: agent, Change: api.Change{Outcome: outcome, Reason: reason}}
}

func TestBadUsageExitsTwoAndAsksNothingOfTheServer(t *testing.T) {
	e, server := scripted(t, nil)
	for line, phrase := range map[string]string{
		"pss":                             "did you mean ps",
		"lock grab k":                     `unknown command "grab"`,
		"ps --nope":                       "unknown flag: --nope",
		"show":                            "usage: drover show NAME",
		"restart":                         "--all",
		"restart a --all":                 "either",
		"rm":                              "either",
		"send scout":                      "usage: drover send NAME TEXT",
		"send scout \xff":                 "not UTF-8",
		"lock run k":                      "usage: drover lock run KEY -- CMD",
		"lock run k ls -d":                "need -- before the command",
		"lock run -- true":                "usage: drover lock run KEY -- CMD",
		"lock run k --ttl 0s -- true":     "100ms to 24h",
		"lock run k --wait 2h -- true":    "limit of 1h",
		"lock acquire k --wait soon":      "--wait",
		"logs a --since yesterday":        "such as 10m",
		"token create ci":                 "--role",
		"audit verify /no/such/export":    "/no/such/export",
		"restore /no/such/backup":         "/no/such/backup",
		"serve --tls-cert c.pem":          "--tls-key",
		"serve --public-url example.com":  "--public-url",
		"serve --agent-url example.com":   "--agent-url",
		"serve --keep-audit 0":            "--keep-audit",
		"serve --log-format xml":          "--log-format",
		"demo ship sideways":              "sideways",
		"restart --all --stop-timeout 1s": "stop_grace_period",
	} {
		t.Run(line, func(t *testing.T) { e.run(t, strings.Split(line, " ")...).want(t, 2, phrase) })
	}
	if len(server.calls) > 0 {
		t.Errorf("the server was asked %q", server.calls)
	}
}

func TestARefusalSetsTheExitCode(t *testing.T) {
	for code, exit := range map[api.Code]int{
		api.Invalid: 2, api.NotFound: 2, api.TooLarge: 2,
		api.FleetRestartInProgress: 3, api.LeaseHeld: 3, api.RollAlreadyRunning: 3, api.Draining: 3,
		api.Halted: 1, api.Forbidden: 1, api.EngineUnavailable: 1,
	} {
		e, _ := scripted(t, map[string][]any{"POST /fleet/restart": {api.Errorf(code, "because %s", code)}})
		e.run(t, "restart", "--all").want(t, exit, "because "+string(code))
	}
}

func TestAPartialRunNeverLooksLikeASuccess(t *testing.T) {
	op := fleetRun(api.OpFailed, api.Run{
		Counts:    api.Counts{Total: 3, Processed: 2, Successes: 1, Skipped: 1, StoppedEarly: new(api.StopLeaseLost)},
		Agents:    []api.Row{row("a", api.Recreated, api.ImageDrift), row("b", api.Skipped, api.SkipBusy)},
		Remaining: []api.Row{{Agent: "c"}},
	})
	op.Error = api.Errorf(api.LeaseForeign, "the lease is another's")
	e, _ := scripted(t, map[string][]any{"POST /fleet/restart": {op}})
	r := e.run(t, "restart", "--all").want(t, 1, "a: recreated (image drift)", "b: skipped (busy)", "--force", "c: not reached",
		"only partly done: 2 of 3 agents processed (1 succeeded, 1 skipped)", "lease_lost_foreign")
	if strings.Contains(r.stdout, "Done") {
		t.Errorf("it claims to be done:\n%s", r.stdout)
	}

	var printed api.Operation
	if err := json.Unmarshal([]byte(e.run(t, "restart", "--all", "--json").want(t, 1).stdout), &printed); err != nil || printed.Result.Processed != 2 {
		t.Errorf("--json printed %+v: %v", printed, err)
	}
	e.run(t, "restart", "--all", "--detach").want(t, 1, "op_1") // it had failed by the time it was accepted
}

func TestFollowingSurvivesARestartAndSaysEachThingOnce(t *testing.T) {
	waiting := func(progress string) api.Operation {
		return fleetRun(api.OpRunning, api.Run{Agents: []api.Row{row("a", api.Restarted, "")}, Remaining: []api.Row{{Agent: "b", Progress: progress}}})
	}
	done := fleetRun(api.OpSucceeded, api.Run{
		Counts: api.Counts{Total: 2, Processed: 2, Successes: 2},
		Agents: []api.Row{row("a", api.Restarted, ""), row("b", api.Restarted, "")},
	})
	e, _ := scripted(t, map[string][]any{
		"POST /fleet/restart":  {waiting("busy 9s")},
		"GET /operations/op_1": {waiting("busy 10s"), hangUp{}, hangUp{}, waiting("starting"), done},
	})
	r := e.run(t, "restart", "--all").want(t, 0, "b: busy 9s", "trying again", "b: starting")
	if want := "a: restarted\nb: restarted\nDone: fleet restart, 2 of 2 agents processed (2 succeeded).\n"; r.stdout != want {
		t.Errorf("stdout is\n%swant\n%s", r.stdout, want)
	}
	if strings.Contains(r.stderr, "busy 10s") {
		t.Errorf("it counted the seconds aloud:\n%s", r.stderr)
	}
}

func TestAPlanSaysWhatWouldHappen(t *testing.T) {
	change := api.Row{Agent: "a", Change: api.Change{Outcome: api.Recreated, Reason: api.ConfigDrift,
		Changed: []string{"environment.KEY", "ports"}, Notes: []string{"/root/.login would be lost"}}}
	op := fleetRun(api.OpSucceeded, api.Run{DryRun: true, Agents: []api.Row{change, row("b", api.Unchanged, "")}})
	e, _ := scripted(t, map[string][]any{"POST /fleet/restart": {op}})
	e.run(t, "upgrade", "--dry-run").want(t, 0, "a: would be replaced (config drift)", "Would change: environment.KEY, ports",
		"/root/.login would be lost", "b: unchanged", "nothing was changed")
}

func TestSeveralNamesAreOneOperationThatReportsOnEach(t *testing.T) {
	gate := api.Row{Agent: "c", Error: api.Errorf(api.GateFailed, "it exited"), Change: api.Change{Outcome: api.RolledBack, ExitCode: new(7), Logs: "no config\n"}}
	unknown := api.Row{Agent: "a", Error: api.Errorf(api.NotFound, "no agent a"), Change: api.Change{Outcome: api.Failed}}
	op := fleetRun(api.OpFailed, api.Run{Counts: api.Counts{Total: 3, Processed: 3, Successes: 1, Failures: 2}, Agents: []api.Row{unknown, row("b", api.Restarted, ""), gate}})
	op.Error = unknown.Error
	e, _ := scripted(t, map[string][]any{"POST /several/restart": {op, op}})
	e.run(t, "restart", "a", "b", "c").want(t, 1, "no agent a", "b: restarted", "c: rolled back, exit code 7", "| no config", "2 failed")

	var each []string
	for documents := json.NewDecoder(strings.NewReader(e.run(t, "restart", "a", "b", "c", "--json").want(t, 1).stdout)); documents.More(); {
		var part api.Operation
		if err := documents.Decode(&part); err != nil {
			t.Fatal(err)
		}
		each = append(each, fmt.Sprint(part.Agent, " ", part.State, " ", part.Result.Outcome))
	}
	if want := []string{"a failed failed", "b succeeded restarted", "c failed rolled_back"}; !slices.Equal(each, want) {
		t.Errorf("--json printed %q, want %q", each, want)
	}
}

func TestARolloverEndsAtOnceIfItsRequestCouldNotBeDelivered(t *testing.T) {
	roll := api.Operation{ID: "op_1", Agent: "a", State: api.OpPending, Result: api.Result{Roll: &api.Roll{Handover: "/H.md"}}}
	message := func(state api.OpState) api.List[api.Operation] {
		return api.List[api.Operation]{Items: []api.Operation{{Kind: api.KindMessage, Agent: "a", State: state, Error: api.Errorf(api.CommandFailed, "not logged in")}}}
	}
	e, server := scripted(t, map[string][]any{
		"POST /agents/a/rollovers":      {roll},
		"GET /operations/op_1":          {roll},
		"GET /operations":               {message(api.OpQueued), message(api.OpRunning), message(api.OpFailed)},
		"POST /operations/op_1/confirm": {api.Errorf(api.HandoverMissing, "no file")},
	})
	e.run(t, "rollover", "a").want(t, 1, "not logged in", "drover rollover confirm op_1")
	if calls := server.changes(); len(calls) != 2 {
		t.Errorf("want one confirm, after the message had ended; got %q", calls)
	}
}

func TestTheAdminTokenIsSentOnlyToItsOwnServer(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/"+server.TokenFile, "secret\r\n")
	writeFile(t, dir+"/"+server.URLFile, "http://127.0.0.1:1\n")
	a := newApp(nil, nil, nil, env{}.lookup)
	a.dataFlag = dir
	for address, want := range map[string]string{
		"http://127.0.0.1:1": "secret", "http://localhost:1/": "secret",
		"http://127.0.0.1:2": "", "http://localhost:7420": "", "unix://" + dir: "", "https://drover.example": "",
	} {
		if token, err := a.token(address); token != want || (err == nil) != (want != "") {
			t.Errorf("for %s the token is %q (%v), want %q", address, token, err, want)
		}
	}
}
