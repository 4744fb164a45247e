package supervisor

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

func TestAnAgentsTokenActsForItAloneWhileItsContainerExists(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI), service("bob", withAPI), service("plain"))
		token := w.fake.Blueprint("ann").Env["DROVER_TOKEN"]
		actsFor := func(token string) string {
			caller, _ := w.Agents.Authenticate(token)
			return caller.Agent
		}
		expect(t, "what an unmodified agent is given", len(w.fake.Blueprint("plain").Env), 0)
		expect(t, "the token is stored", w.stored(token), false)
		for _, wrong := range []string{"", "dra_", "dra__nobody", strings.TrimSuffix(token, "ann") + "bob", token + " "} {
			expect(t, "the token "+wrong, actsFor(wrong), "")
		}
		w.succeed(w.act(api.KindRestart, "ann"))
		w.crash()
		expect(t, "after a restart and a boot", actsFor(token), "ann")

		w.fake.Build(image, good)
		w.succeed(w.upgrade())
		expect(t, "after its container is replaced", actsFor(token), "")
		expect(t, "the new token's role", w.self("ann").Role, api.Self)
	})
}

func TestAnAgentsLeasesEndWhenItsContainerStops(t *testing.T) {
	for name, end := range map[string]func(*world){
		"it crashes":     func(w *world) { w.fake.Crash("ann", 1) },
		"it is removed":  func(w *world) { w.fake.Remove("ann") },
		"it is replaced": func(w *world) { w.fake.Build(image, good); w.forceRestart("ann") },
		"a halt":         func(w *world) { w.succeed(w.Halt.Halt(admin)) },
		"it restarts while drover is down": func(w *world) {
			w.kill()
			w.fake.Crash("ann", 1)
			pass(time.Minute)
			w.boot()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", withAPI, `"restart": "always"`))
				w.sayBusy("ann")
				must(w.locks.Acquire(t.Context(), w.self("ann"), api.AcquireRequest{Key: "deploy", TTL: api.Duration(time.Hour)}))
				w.crash()
				pass(time.Minute)
				expect(t, "leases while it runs", w.locks.Count(), 2)
				end(w)
				pass(5 * time.Second)
				expect(t, "leases", w.locks.Count(), 0)
			})
		})
	}
}

func TestAnAlertLastsUntilItIsWithdrawnOrDismissed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		expectRefusal(t, api.Invalid, w.Agents.Alert(w.self("ann"), "ann", " "))
		expectRefusal(t, api.TooLarge, w.Agents.Alert(w.self("ann"), "ann", strings.Repeat("x", 2001)))
		for _, clearer := range []api.Caller{w.self("ann"), operator} {
			for range 2 {
				expect(t, "an alert", w.Agents.Alert(w.self("ann"), "ann", "the login has expired"), nil)
			}
			w.succeed(w.act(api.KindRestart, "ann"))
			w.crash()
			expect(t, "attention", w.attention("ann"), api.AttentionAlert)
			expect(t, "clearing it", w.Agents.ClearAlert(clearer, "ann"), nil)
			expect(t, "attention", w.attention("ann"), "")
		}
		expect(t, "audited", w.audited("ann", api.ActionAttention), "raised cleared raised cleared")
	})
}

func TestASpecsValuesAreShownToNobodyAndAGatesLogsToOperatorsOnly(t *testing.T) {
	const secret = "sk-0123"
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", environment(secret), `"command": ["serve", "--key", "`+secret+`"]`))
		w.fake.Build(image, broken)
		run := w.ended(w.apply(service("ann", environment(secret+"4"))))
		solo := w.ended(w.Agents.Act(admin, api.KindRestart, "ann", api.ActRequest{Retry: true}))
		shownTo := func(c api.Caller) string {
			return w.logs.String() + string(must(json.Marshal([]any{
				must(w.Operations.Get(c, run.ID)), must(w.Operations.Get(c, solo.ID)), must(w.Operations.List(c, api.OperationQuery{})),
				w.agent("ann"), w.Status(), w.entries(api.AuditQuery{}),
			})))
		}
		expect(t, "an admin sees a value", strings.Contains(shownTo(admin), secret), false)
		expect(t, "logs that a viewer sees", strings.Count(shownTo(viewer), broken.Output), 0)
		expect(t, "logs that an operator sees", strings.Count(shownTo(operator), broken.Output), 2)
	})
}
