package attention_test

import (
	"context"
	"io"
	"syscall"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

const (
	always   = `"restart": "always"`
	withData = `"volumes": [{"type": "bind", "source": "/srv/scout", "target": "/data", "bind": {"create_host_path": true}}]`
)

var (
	onDB    = sim.DependsOn("db", "service_healthy")
	saves   = sim.XDrover(`"checkpoint": true`)
	crashes = enginetest.Behaviour{
		Check: true, ReadyAfter: enginetest.Forever, Exits: true, ExitCode: 1, ExitAfter: 8 * time.Second,
		Output: "\x1b[36m=========\n  SCOUT\n=========\x1b[0m\nconnecting\nconnecting\n\x1b[31mfatal: no such model\x1b[0m",
	}
	serves = enginetest.Behaviour{Exposes: []int{8080}, Ports: []enginetest.Port{{Number: 8080, Status: 200}}}
)

// release builds the next release of the agents' image, which writes to their data as it starts.
func release(w *sim.World, version string, does enginetest.Behaviour) {
	does.Labels = map[string]string{"org.opencontainers.image.version": version}
	does.Starts = func(disk enginetest.Disk) int {
		if _, mounted := disk["/data"]; mounted {
			disk.Write("/data/schema", version)
		}
		return 0
	}
	w.Fake.Build(sim.Image, does)
}

// upgradeTo is the story of scout on a release that works, and of an upgrade to next.
func upgradeTo(next enginetest.Behaviour, keys ...string) func(*story) {
	return func(s *story) {
		s.begin(sim.Good, sim.Service("scout", keys...))
		release(s.World, "1.5.0", next)
		s.run("upgrade")(s.Upgrade())
	}
}

// outcomes are the commonest ways for a change to end. Each has its golden file.
var outcomes = map[string]func(*story){
	"created": func(s *story) {
		release(s.World, "1.4.2", sim.Good)
		s.run("apply")(s.Apply(sim.Service("scout")))
	},
	"upgraded":           upgradeTo(sim.Good, withData),
	"nothing-to-upgrade": func(s *story) { s.begin(sim.Good, sim.Service("scout")); s.run("upgrade")(s.Upgrade()) },
	"restarted-and-stopped": func(s *story) {
		s.begin(sim.Good, sim.Service("scout"))
		s.run("restart scout")(s.Act(api.KindRestart, "scout"))
		s.run("stop scout")(s.Act(api.KindStop, "scout"))
	},
	"crashed-data-rewound":   upgradeTo(crashes, withData, saves),
	"crashed-data-spared":    upgradeTo(crashes, withData),
	"crashed-data-not-saved": upgradeTo(crashes, withData, sim.XDrover(`"checkpoint": false`)),
	"never-healthy":          upgradeTo(enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever, Output: "waiting for the database"}),
	"ended-like-a-job":       upgradeTo(enginetest.Behaviour{Exits: true, ExitAfter: time.Second}, always, sim.IsJob),
	"port-closed": func(s *story) {
		s.begin(serves, sim.Service("scout"))
		release(s.World, "1.5.0", enginetest.Behaviour{Exposes: []int{8080}})
		s.run("restart scout")(s.Act(api.KindRestart, "scout"))
	},
	"probe-failed": func(s *story) { probed(s, func(image string) bool { return s.Container("scout").ImageID != image }) },
	"both-fail-the-probe": func(s *story) {
		probed(s, func(string) bool { return true })
	},
	"both-crash": func(s *story) {
		s.begin(sim.Good, sim.Service("scout", withData, sim.XDrover(`"checkpoint": false`)))
		s.Fake.Behave("scout", crashes)
		release(s.World, "1.5.0", crashes)
		s.run("upgrade")(s.Upgrade())
	},
	"second-try": func(s *story) {
		secondTry(s, func(disk enginetest.Disk) bool { return disk.Read("/data/schema") == "1.5.0" })
	},
	"second-try-failed": func(s *story) {
		upgraded := false
		secondTry(s, func(disk enginetest.Disk) bool {
			upgraded = upgraded || disk.Read("/data/schema") == "1.5.0"
			return upgraded
		})
	},
	"cancelled-after-a-rollback": func(s *story) {
		s.begin(sim.Good, sim.Service("scout"), sim.Service("writer"))
		release(s.World, "1.5.0", crashes)
		op := sim.Must(s.UpgradeWith(api.RunOptions{Parallel: 1, KeepGoing: true}))
		sim.Pass(2 * time.Second)
		s.run("upgrade --keep-going")(s.Operations.Cancel(sim.Operator, op.ID))
	},
	"halted-in-a-run": func(s *story) {
		s.begin(sim.Good, sim.Service("scout"), sim.Service("writer"))
		release(s.World, "1.5.0", crashes)
		op := sim.Must(s.Upgrade())
		sim.Pass(2 * time.Second)
		halt := s.Ended(s.Fleet.Halt(sim.Operator))
		s.run("upgrade")(op, nil)
		s.run("halt")(halt, nil)
	},
	"bad-setting": func(s *story) {
		s.begin(sim.Good, sim.Service("scout"))
		s.Fake.TakePort("8080", true)
		s.run("apply")(s.Apply(sim.Service("scout", sim.OnPort8080)))
	},
	"first-container-crashed": func(s *story) {
		release(s.World, "1.4.2", crashes)
		s.run("apply")(s.Apply(sim.Service("scout")))
	},
	"canary-failed": func(s *story) {
		s.begin(sim.Good, sim.Service("scout"), sim.Service("tester"), sim.Service("writer"))
		release(s.World, "1.5.0", crashes)
		for range 2 {
			s.run("upgrade --parallel 1")(s.UpgradeWith(sim.OneByOne))
		}
	},
	"one-of-two-failed": func(s *story) {
		s.Fake.Build(sim.DBImage, enginetest.Behaviour{Check: true, Labels: map[string]string{"org.opencontainers.image.version": "2.0"}})
		s.begin(sim.Good, sim.Service("editor", sim.OnDBImage), sim.Service("scout"))
		s.Fake.Build(sim.DBImage, enginetest.Behaviour{Check: true, Labels: map[string]string{"org.opencontainers.image.version": "2.1"}})
		release(s.World, "1.5.0", crashes)
		s.run("upgrade --parallel 1")(s.UpgradeWith(sim.OneByOne))
	},
	"busy": func(s *story) {
		s.begin(sim.Good, sim.Service("scout", sim.XDrover(`"api": true`, `"drain_timeout": "1m"`)))
		s.SayBusy("scout")
		release(s.World, "1.5.0", sim.Good)
		s.run("upgrade")(s.Upgrade())
	},
	"pull-failed": func(s *story) {
		s.begin(sim.Good, sim.Service("scout"))
		s.run("apply")(s.Apply(sim.Service("scout", sim.Tagged("9.9"))))
	},
	"disk-full": func(s *story) {
		s.begin(sim.Good, sim.Service("scout", withData, saves))
		release(s.World, "1.5.0", sim.Good)
		s.Failing(sim.CallFirstPass, syscall.ENOSPC)
		s.run("upgrade")(s.Upgrade())
	},
	"failed-probation": func(s *story) {
		upgradeTo(enginetest.Behaviour{Check: true, Output: "fatal: out of tokens"}, withData, always)(s)
		for range 3 {
			sim.Pass(40 * time.Second)
			s.Fake.Crash("scout", 1)
		}
		sim.Pass(time.Minute)
		s.run("ops ID")(sim.Must(s.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindProbation})).Items[0], nil)
	},
	"rolled-back-by-hand": func(s *story) {
		upgradeTo(sim.Good, withData)(s)
		s.run("rollback scout --data")(s.RollBackWithData("scout"))
	},
	"crashed-for-good": func(s *story) {
		s.begin(sim.Good, sim.Service("scout", `"restart": "no"`))
		s.Fake.Crash("scout", 3)
		sim.Pass(time.Minute)
	},
	"group-upgraded":         func(s *story) { upgradeGroup(s, sim.Good, sim.Service("worker", onDB)) },
	"group-rolled-back":      func(s *story) { upgradeGroup(s, crashes, sim.Service("worker", onDB)) },
	"app-and-db-rolled-back": func(s *story) { upgradeGroup(s, crashes) },
	"group-stays-down": func(s *story) {
		s.byAgent = true
		s.Fake.Build(sim.PostgresImage, enginetest.Behaviour{Check: true, Labels: map[string]string{"org.opencontainers.image.version": "16.4"}})
		s.begin(sim.Good, sim.Service("db", `"image": "`+sim.PostgresImage+`"`, withData, always), sim.Service("app", onDB, always), sim.Service("worker", onDB, always))
		s.Fake.Behave("app", crashes)
		s.Fake.Behave("worker", crashes)
		release(s.World, "1.5.0", crashes)
		s.run("upgrade")(s.Upgrade())
		sim.Pass(30 * time.Minute)
	},
	"group-held-back": func(s *story) {
		grouped := sim.XDrover(`"group": "shop"`)
		s.Fake.Build(sim.DBImage, enginetest.Behaviour{Check: true, Labels: map[string]string{"org.opencontainers.image.version": "2.0"}})
		s.begin(sim.Good, sim.Service("app", withData, grouped), sim.Service("worker", sim.XDrover(`"group": "shop"`, `"pinned": true`)), sim.Service("editor", sim.OnDBImage))
		release(s.World, "1.5.0", sim.Good)
		broken := crashes
		broken.Labels = map[string]string{"org.opencontainers.image.version": "2.1"}
		s.Fake.Build(sim.DBImage, broken)
		s.run("upgrade --keep-going")(s.UpgradeWith(api.RunOptions{KeepGoing: true}))
	},
}

// secondTry is the story of a release that crashes, and of an old one that then refuses the host folder as it finds it.
func secondTry(s *story, refuses func(enginetest.Disk) bool) {
	s.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, Labels: map[string]string{"org.opencontainers.image.version": "1.4.2"}, Starts: func(disk enginetest.Disk) int {
		if refuses(disk) {
			return 3
		}
		return 0
	}})
	s.Succeed(s.Apply(sim.Service("scout", withData, always)))
	s.since = s.Audit.Head()
	release(s.World, "1.5.0", crashes)
	s.run("upgrade")(s.Upgrade())
	sim.Pass(5 * time.Minute)
	s.run("ops ID")(sim.Must(s.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindRestore})).Items[0], nil)
}

func probed(s *story, fails func(oldImage string) bool) {
	s.Fake.Command("ask", func(context.Context, enginetest.Exec) int { return 0 })
	s.begin(sim.Good, sim.Service("scout", sim.XDrover(`"probe": ["ask"]`)))
	old := s.Container("scout").ImageID
	s.Fake.Command("ask", func(_ context.Context, call enginetest.Exec) int {
		if !fails(old) {
			return 0
		}
		sim.Must(io.WriteString(call.Stdout, "\x1b[31m401: the key is not valid\x1b[0m\n"))
		return 2
	})
	release(s.World, "1.5.0", enginetest.Behaviour{Check: true, Output: "welcome to scout"})
	s.run("upgrade")(s.Upgrade())
}

func upgradeGroup(s *story, next enginetest.Behaviour, more ...string) {
	s.Fake.Build(sim.PostgresImage, enginetest.Behaviour{Check: true, Labels: map[string]string{"org.opencontainers.image.version": "16.4"}})
	db := sim.Service("db", `"image": "`+sim.PostgresImage+`"`, `"volumes": [{"type": "volume", "target": "/var/lib/postgresql/data"}]`)
	s.begin(sim.Good, append([]string{db, sim.Service("app", onDB, withData)}, more...)...)
	release(s.World, "1.5.0", next)
	s.run("upgrade")(s.Upgrade())
}
