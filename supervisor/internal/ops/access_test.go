package ops_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAnAgentsTokenActsForItAloneWhileItsContainerExists(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI), sim.Service("bob", sim.WithAPI), sim.Service("plain"))
		token := w.Fake.Blueprint("ann").Env["DROVER_TOKEN"]
		actsFor := func(token string) string {
			caller, _ := w.Agents.Authenticate(token)
			return caller.Agent
		}
		sim.Expect(t, "what an unmodified agent is given", len(w.Fake.Blueprint("plain").Env), 0)
		sim.Expect(t, "the token is stored", w.Stored(token), false)
		for _, wrong := range []string{"", "dra_", "dra__nobody", strings.TrimSuffix(token, "ann") + "bob", token + " "} {
			sim.Expect(t, "the token "+wrong, actsFor(wrong), "")
		}
		w.Succeed(w.Act(api.KindRestart, "ann"))
		w.Crash()
		sim.Expect(t, "after a restart and a boot", actsFor(token), "ann")

		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		sim.Expect(t, "after its container is replaced", actsFor(token), "")
		sim.Expect(t, "the new token's role", w.Self("ann").Role, api.Self)
	})
}

func TestAnAgentsLeasesEndWhenItsContainerStops(t *testing.T) {
	for name, end := range map[string]func(*sim.World){
		"it crashes":     func(w *sim.World) { w.Fake.Crash("ann", 1) },
		"it is removed":  func(w *sim.World) { w.Fake.Remove("ann") },
		"it is replaced": func(w *sim.World) { w.Fake.Build(sim.Image, sim.Good); w.ForceRestart("ann") },
		"a halt":         func(w *sim.World) { w.Succeed(w.Fleet.Halt(sim.Admin)) },
		"it restarts while drover is down": func(w *sim.World) {
			w.Kill()
			w.Fake.Crash("ann", 1)
			sim.Pass(time.Minute)
			w.Boot()
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.WithAPI, `"restart": "always"`))
				w.SayBusy("ann")
				sim.Must(w.Locks.Acquire(t.Context(), w.Self("ann"), api.AcquireRequest{Key: "deploy", TTL: api.Duration(time.Hour)}))
				w.Crash()
				sim.Pass(time.Minute)
				sim.Expect(t, "leases while it runs", w.Locks.Count(), 2)
				end(w)
				sim.Pass(5 * time.Second)
				sim.Expect(t, "leases", w.Locks.Count(), 0)
			})
		})
	}
}

func TestAnAlertLastsUntilItIsWithdrawnOrDismissed(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		sim.ExpectRefusal(t, api.Invalid, w.Agents.Alert(w.Self("ann"), "ann", " "))
		sim.ExpectRefusal(t, api.TooLarge, w.Agents.Alert(w.Self("ann"), "ann", strings.Repeat("x", 2001)))
		for _, clearer := range []api.Caller{w.Self("ann"), sim.Operator} {
			for range 2 {
				sim.Expect(t, "an alert", w.Agents.Alert(w.Self("ann"), "ann", "the login has expired"), nil)
			}
			w.Succeed(w.Act(api.KindRestart, "ann"))
			w.Crash()
			sim.Expect(t, "attention", w.Attention("ann"), api.AttentionAlert)
			sim.Expect(t, "clearing it", w.Agents.ClearAlert(clearer, "ann"), nil)
			sim.Expect(t, "attention", w.Attention("ann"), "")
		}
		sim.Expect(t, "audited", w.Audited("ann", api.ActionAttention), "raised cleared raised cleared")
	})
}

func TestASpecsValuesAreShownToNobodyAndAGatesLogsToOperatorsOnly(t *testing.T) {
	const secret = "sk-0123"
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.Environment(secret), `"command": ["serve", "--key", "`+secret+`"]`))
		w.Fake.Build(sim.Image, sim.Broken)
		run := w.Ended(w.Apply(sim.Service("ann", sim.Environment(secret+"4"))))
		solo := w.Ended(w.Agents.Act(sim.Admin, api.KindRestart, "ann", api.ActRequest{Retry: true}))
		shownTo := func(c api.Caller) string {
			return w.Logs.String() + string(sim.Must(json.Marshal([]any{
				sim.Must(w.Operations.Get(c, run.ID)), sim.Must(w.Operations.Get(c, solo.ID)), sim.Must(w.Operations.List(c, api.OperationQuery{})),
				w.Agent("ann"), w.Status(), w.Entries(api.AuditQuery{}),
			})))
		}
		sim.Expect(t, "an admin sees a value", strings.Contains(shownTo(sim.Admin), secret), false)
		sim.Expect(t, "logs that a viewer sees", strings.Count(shownTo(sim.Viewer), sim.Broken.Output), 0)
		sim.Expect(t, "logs that an operator sees", strings.Count(shownTo(sim.Operator), sim.Broken.Output), 2)
	})
}
