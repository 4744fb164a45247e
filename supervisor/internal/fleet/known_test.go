package fleet_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func postgres(major string) enginetest.Behaviour {
	return enginetest.Behaviour{Check: true, Env: map[string]string{"PGDATA": "/pg", "PG_MAJOR": major}}
}

func TestOnlyAPersonTakesADatabaseAcrossAMajorVersion(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		registry := w.WithRegistry("0 * * * *")
		registry.Publish("latest", postgres("17"))
		db := sim.Service("db", sim.XDrover(`"auto_upgrade": true`))
		w.Succeed(w.Apply(db))
		patch := registry.Publish("latest", postgres("17"))
		sim.Pass(time.Hour + time.Minute)
		w.WantRunning("db", patch)

		major := registry.Publish("latest", postgres("18"))
		sim.Pass(3 * time.Hour)
		w.WantRunning("db", patch)
		runs := w.Entries(api.AuditQuery{Action: string(api.KindFleetRestart)})
		sim.Expect(t, "the runs: the patch, and one report", len(runs), 2)
		report := sim.Must(w.Operations.Get(sim.Admin, slices.MaxFunc(runs, func(a, b api.Entry) int { return a.Time.Compare(b.Time) }).Operation))
		sim.Expect(t, "the reason", sim.RowOf(report, "db").Reason, api.SkipMajor)
		sim.ExpectText(t, sim.NotesOf(report, "db"), "stays on version 17", "is version 18")

		// The schedule's pull has moved the tag, which neither of these has asked for.
		w.Succeed(w.Act(api.KindRestart, "db"))
		w.Succeed(w.Apply(sim.Service("db", sim.XDrover(`"auto_upgrade": true`), sim.Environment("other"))))
		w.WantRunning("db", patch)

		w.Succeed(w.Upgrade())
		w.WantRunning("db", major)
	})
}

func TestTheScheduleFollowsADatabaseWithinItsMajorVersion(t *testing.T) {
	for preset, want := range map[string]string{`"redis"`: "7.4.1", `false`: "8.0.0"} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			registry := w.WithRegistry("0 * * * *")
			registry.Publish("7.2.0", sim.Good)
			w.Succeed(w.Apply(sim.Service("db", sim.Tagged("7.2.0"), sim.XDrover(`"auto_upgrade": true, "follow": "major", "preset": `+preset))))
			registry.Publish("7.4.1", sim.Good)
			registry.Publish("8.0.0", sim.Good)
			sim.Pass(3 * time.Hour)
			w.WantRunning("db", registry.Digests[want])
		})
	}
}

// behindProxy deploys app behind nginx, and frees an address below that of app. So its next start moves it.
func behindProxy(w *sim.World) {
	w.Fake.Build("nginx", sim.Good)
	w.Fake.Build(sim.Image, sim.Good)
	other := w.DockerRun("other")
	w.Succeed(w.Apply(sim.Service("app"), sim.Service("proxy", `"image": "nginx"`, sim.DependsOn("app", "service_started"))))
	sim.Pass(time.Second)
	w.Fake.Remove(other)
}

func startedAfter(w *sim.World, later, earlier string) bool {
	return w.Runs(later) && w.Container(later).StartedAt.After(w.Container(earlier).StartedAt)
}

func TestAProxyRestartsWhenItsUpstreamMoves(t *testing.T) {
	for name, move := range map[string]func(*sim.World){
		"an upgrade": func(w *sim.World) {
			w.Fake.Build(sim.Image, sim.Good)
			sim.Expect(w.T, "the run's own row", sim.RowOf(w.Succeed(w.Upgrade()), "proxy").Outcome, api.Restarted)
		},
		"a failed upgrade": func(w *sim.World) {
			w.Fake.Build(sim.Image, sim.Broken)
			w.Ended(w.Upgrade())
		},
		"a kill -9 after the start": func(w *sim.World) {
			w.Fake.Build(sim.Image, sim.Good)
			w.DieAfter("Start", 1, w.Upgrade)
		},
		"a restart while drover is away": func(w *sim.World) {
			w.Kill()
			sim.Expect(w.T, "the restart", w.Fake.Restart("app"), nil)
			w.Boot()
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				behindProxy(w)
				move(w)
				if w.Process == nil {
					w.Boot()
				}
				sim.Pass(5 * time.Minute)
				sim.Expect(t, "the proxy has resolved the new address", startedAfter(w, "proxy", "app"), true)

				// The lowest address is app's own now.
				defer w.Untouched("proxy")()
				w.Succeed(w.Act(api.KindRestart, "app"))
				w.Crash()
				sim.Pass(time.Hour)
			})
		})
	}
}

func TestAProxyIsNotRestartedWhileAnUpstreamIsDown(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build("nginx", sim.Good)
		w.Deploy(sim.Service("web"), sim.Service("api"), sim.Service("proxy", `"image": "nginx"`,
			`"depends_on": {"web": {"condition": "service_started", "required": true}, "api": {"condition": "service_started", "required": true}}`))
		sim.Pass(time.Second)
		untouched := w.Untouched("proxy")
		w.Succeed(w.Act(api.KindStop, "web"))
		w.Succeed(w.Act(api.KindStop, "api"))
		w.DockerRun("one")
		w.DockerRun("two")
		w.Succeed(w.Act(api.KindStart, "web"))
		sim.Pass(time.Hour)
		untouched()
		w.Succeed(w.Act(api.KindStart, "api"))
		sim.Expect(t, "it has restarted after both", startedAfter(w, "proxy", "api"), true)
	})
}

func TestTheDryRunNamesTheKnownImage(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.DBImage, postgres("17"))
		op := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.DryRun = true },
			sim.Service("db", sim.OnDBImage), sim.Service("claw", sim.XDrover(`"preset": "picoclaw"`)),
			sim.Service("proxy", `"image": "nginx:1.27"`, sim.DependsOn("claw", "service_started")),
			sim.Service("off", `"image": "redis"`, sim.XDrover(`"preset": false`)),
			sim.Service("user", `"environment": {"PGDATA": "/var/lib/postgresql/data"}`),
		))
		sim.ExpectText(t, sim.NotesOf(op, "db"), "as the database postgres")
		sim.ExpectText(t, sim.NotesOf(op, "claw"), "as the agent picoclaw", "never rewound")
		sim.ExpectText(t, sim.NotesOf(op, "proxy"), "restarted when claw gets another address")
		for _, name := range []string{"off", "user"} {
			sim.Expect(t, name+" is known", strings.Contains(sim.NotesOf(op, name), "knows its image"), false)
		}
	})
}
