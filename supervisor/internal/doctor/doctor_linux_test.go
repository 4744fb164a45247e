package doctor_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// told is an agent's checkup as text, with a line for each finding.
func told(w *sim.World, name string) (text string) {
	checkup := sim.Must(w.Doctor.Agent(w.T.Context(), name))
	for _, f := range checkup.Findings {
		text += fmt.Sprintf("%s %s: %s %s\n", f.Level, f.Topic, f.Text, strings.Join(strings.Fields(strings.Join(f.Add, " ")), " "))
	}
	return text + fmt.Sprint("at risk: ", checkup.AtRisk)
}

func mounts(sources ...string) string {
	var all []string
	for _, source := range sources {
		all = append(all, fmt.Sprintf(`{"type": "bind", "source": %q, "target": "/%s"}`, source, source[strings.LastIndex(source, "/")+1:]))
	}
	return `"volumes": [` + strings.Join(all, ", ") + `]`
}

const inVolume = `"volumes": [{"type": "volume", "target": "/data"}]`

// Each case is checked against a release that writes to /data and fails, so the doctor cannot promise what a change does not do.
func TestWhatTheDoctorSaysOfDataIsWhatAFailedReleaseGetsBack(t *testing.T) {
	for name, c := range map[string]struct {
		ann, bob []string
		says     []string
		back     bool
	}{
		"no settings": {ann: []string{inVolume}, back: true, says: []string{"the data in /data", "ok not_put_back", "at risk: false"}},
		"turned off": {ann: []string{inVolume, sim.XDrover(`"checkpoint": false`)},
			says: []string{"put_back: its previous container \n", "risk not_put_back: /data", "checkpoint: true", "at risk: true"}},
		"a host folder": {ann: []string{mounts("/srv/data")}, says: []string{"rewound only if", "at risk: false"}},
		"shared": {ann: []string{mounts("/srv/data", "/srv/ann")}, bob: []string{mounts("/srv/data", "/srv/bob")},
			says: []string{"risk not_put_back: /data: it is shared with bob", "group: lab", "at risk: true"}},
		"shared, with the lines added": {
			ann: []string{mounts("/srv/data", "/srv/ann"), sim.XDrover(`"group": "lab"`)}, bob: []string{mounts("/srv/data", "/srv/bob"), sim.XDrover(`"group": "lab"`)},
			back: true, says: []string{"the data in /ann and /data; it goes back with the group lab", "at risk: false"}},
		"shared, and excluded": {
			ann: []string{mounts("/srv/data", "/srv/ann"), sim.XDrover(`"checkpoint": {"exclude": ["/data"]}`)}, bob: []string{mounts("/srv/data", "/srv/bob")},
			says: []string{"note not_put_back: /data", "at risk: false"}},
		"a system folder": {ann: []string{mounts("/etc/data")}, says: []string{"part of the host's system", "exclude: [/data]", "at risk: true"}},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.KeepData()
				w.Fake.Build(sim.DBImage, sim.Good)
				w.Deploy(sim.Service("ann", c.ann...), sim.Service("bob", append(c.bob, sim.OnDBImage)...))
				w.Fake.Disk("ann").Write("/data/memory", "old")
				untouched := w.Untouched("ann", "bob")
				sim.ExpectText(t, told(w, "ann"), c.says...)
				untouched()

				broken := sim.Broken
				broken.Starts = func(disk enginetest.Disk) int { disk.Write("/data/memory", "new"); return 0 }
				w.Fake.Build(sim.Image, broken)
				w.Ended(w.Upgrade())
				sim.Expect(t, "its data came back", w.Fake.Disk("ann").Read("/data/memory") == "old", c.back)
			})
		})
	}
}

func TestEachGapComesWithItsLines(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image+":1.2.3", enginetest.Behaviour{})
		w.Fake.Build(sim.DBImage, enginetest.Behaviour{Exposes: []int{80}, Ports: []enginetest.Port{{Number: 80}}})
		gateway := w.DeployModels(
			sim.Service("ann", sim.Tagged("1.2.3"), `"environment": {"OPENAI_API_KEY": "sk-secret"}`),
			sim.Service("web", sim.OnDBImage, sim.XDrover(`"auto_upgrade": true`)),
			sim.ModelAgent("bob"), sim.ModelAgent("cy", `"budget": {"tokens_per_day": 1000000}`))
		gateway.Call("cy", sim.PlainCall)
		w.Fake.WriteFile("ann", "/root/login.json", "token")
		sim.Pass(time.Minute)

		sim.ExpectText(t, told(w, "ann"), "gap test: a release must only stay up for 5 s", "probe: [", "gap busy", "busy: [",
			"auto_upgrade: true follow: patch", "it has OPENAI_API_KEY", "models: [openai] budget:", "/root/login.json", "at risk: false")
		sim.ExpectText(t, told(w, "web"), "ok test: a release must listen on port 80", "the server has no --upgrade-schedule")
		sim.ExpectText(t, told(w, "bob"), "pass its health check", "never used its gateway", "it has no budget", "gap busy")
		sim.ExpectText(t, told(w, "cy"), "ok spending", "ok busy: drover tells from its model calls")
		w.Succeed(w.Act(api.KindStop, "web"))
		sim.ExpectText(t, told(w, "web"), "unknown test")
	})
}

func TestAnAgentsLinesAreOneBlockWithEachKeyOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Fake.Build(sim.Image, enginetest.Behaviour{})
		w.Succeed(w.Apply(sim.Service("ann", mounts("/etc/one", "/etc/two", "/srv/a", "/srv/b", "/srv/ann")), sim.Service("bob", mounts("/srv/a", "/srv/b", "/srv/bob"), sim.XDrover(`"group": "own"`))))
		block := regexp.MustCompile(` +#.*`).ReplaceAllString(strings.Join(sim.Must(w.Doctor.Agent(t.Context(), "ann")).Add, "\n"), "")
		sim.Expect(t, "ann's block", block, `x-drover:
  probe: [YOUR, COMMAND]
  group: lab
  busy: [YOUR, COMMAND]
  auto_upgrade: true
  checkpoint:
    exclude: [/one, /two]`)
		sim.ExpectText(t, told(w, "bob"), "has `group: own` already \n")
	})
}

func TestAGroupIsSafeUntilSomethingOutsideUsesItsDatabase(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		checkup := sim.Must(w.Doctor.Fleet(t.Context()))
		sim.Expect(t, "at risk", fmt.Sprint(checkup.AtRisk), "[]")
		sim.Expect(t, "the checkpoints' bytes, with each member's part counted once", checkup.CheckpointBytes, api.BytesOnDisk(sim.Must(w.Checkpoints.List("db"))))
		sim.Expect(t, "images are counted", checkup.ImageBytes >= 3*enginetest.ImageBytes, true)

		w.Fake.SetCallers("db", "10.9.9.9")
		sim.ExpectText(t, told(w.World, "app"), "10.9.9.9, outside the group, is connected to db", "put_back: its previous container;", "at risk: true")
		w.Fake.SetCallers("db")
		w.Failing("Diff", engine.ErrUnknown)
		sim.ExpectText(t, told(w.World, "app"), "unknown not_put_back", "at risk: true")
	})
}

func TestADatabaseOutsideTheGroupIsARisk(t *testing.T) {
	sim.Run(t, func(t *testing.T, plain *sim.World) {
		w := sim.WithStack(plain)
		w.Succeed(w.Apply(sim.StackServices(sim.XDrover(`"group": false`))...))
		sim.ExpectText(t, told(plain, "app"), "risk not_put_back: what it changes in db", "at risk: true")
	})
}

func TestTheScheduleDoesNotCoverAJobByItself(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Config.UpgradeSchedule = "0 4 * * *"
		w.Crash()
		w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		w.Succeed(w.Apply(sim.Service("ann", sim.XDrover(`"job": true`, `"auto_upgrade": true`))))
		sim.ExpectText(t, told(w, "ann"), "note schedule: it has completed")
	})
}

func TestAPlaceholderThatWasPastedAsItIsClosesNoGap(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Apply(sim.Service("ann", sim.XDrover(`"probe": ["YOUR", "COMMAND"]`, `"busy": ["YOUR", "COMMAND"]`))))
		sim.ExpectText(t, told(w, "ann"), "gap test: its probe is still", "gap busy: its busy command is still")
	})
}
