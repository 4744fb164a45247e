package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// The hosts take these in turn. On separate disks, a sync of one thing hides no missing sync of another.
var diskLayouts = [][]string{{"."}, {".", "docker", "docker/volumes", "drover"}}

// The agents of a host. The engine starts two of them after a cut, and drover the third.
var poweredAgents = []struct{ service, restart, source, settings string }{
	{"scout", "unless-stopped", "scout", ""},
	{"writer", "unless-stopped", "${HOME_FOLDER}", "checkpoint: true"}, // or its host folder would be spared
	{"critic", "", "critic", ""},
}

// TestPowerCutsDuringAndAfterUpgrades cuts a host's power, starts it again, and expects the run to end as if nothing
// had happened: every agent runs once, on all of its notes, in the form of its release. The releases neither sync
// the notes that they migrate, nor notice a migration that was cut. Nor does the job of a group on PostgreSQL.
//
// DROVER_POWER_CUTS sets how many cuts there are, and DROVER_SEED repeats their timing.
func TestPowerCutsDuringAndAfterUpgrades(t *testing.T) {
	if os.Getenv("DROVER_POWER_CUTS") == "" {
		t.Skip("set DROVER_POWER_CUTS to a number, or run .ci/deep power")
	}
	cuts, err := strconv.Atoi(os.Getenv("DROVER_POWER_CUTS"))
	check(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("DROVER_SEED"), "1"), 10, 64)
	check(t, err)
	if os.Geteuid() != 0 {
		t.Fatal("power cuts need root, to mount disks and to run a Docker engine")
	}
	for _, tool := range []string{"dockerd", "mkfs.ext4", "ip", "nsenter"} {
		_, err := exec.LookPath(tool)
		check(t, err)
	}
	binary(t) // here, where there is a network to fetch modules from

	// A round mostly waits, so four hosts share the cuts. The two with a group, whose rounds are longer, get a third.
	ofGroups := (cuts + 2) / 3
	for i := range 4 {
		name, share := "agents", (cuts-ofGroups+i%2)/2
		if i >= 2 {
			name, share = "group", (ofGroups+i%2)/2
		}
		if share == 0 {
			continue
		}
		t.Run(fmt.Sprint(name, i%2), func(t *testing.T) {
			if t.Parallel(); os.Getenv(cgroupVariable) == "" {
				isolate(t)
				return
			}
			h, random := newHost(t, diskLayouts[i%2]...), rand.New(rand.NewPCG(seed, uint64(i)))
			if name == "group" {
				h.sweepCuts(h.stack(quickGates), share, random)
			} else {
				h.sweepCuts(newNoteTakers(h), share, random)
			}
		})
	}
}

// sweepCuts upgrades the agents again and again, until there have been so many cuts. One release in three is broken.
func (h *host) sweepCuts(agents swept, cuts int, random *rand.Rand) {
	lasts := map[bool]time.Duration{} // how long an upgrade takes, by whether it is good; the first is not cut
	for release := 2; cuts > 0; release++ {
		good := release%3 != 0
		agents.ship(release, good)
		h.sync() // all that came before the upgrade is safe
		op, err := h.api.FleetRestart(context.Background(), api.FleetRequest{OnlyDrifted: true})
		check(h.t, err)

		hit := false
		// One time in three, the recovery is cut too.
		for again := lasts[good] > 0; again && cuts > 0; again = !op.State.Final() && random.IntN(3) == 0 {
			op = h.cutAfter(op, time.Duration(1.25*random.Float64()*float64(lasts[good])))
			cuts, hit = cuts-1, hit || !op.State.Final()
		}
		op = h.wait(op, nil)
		if !hit {
			lasts[good] = op.FinishedAt.Sub(op.CreatedAt)
		}
		agents.expectEnd(op, good)
		h.t.Logf("release %d, good %v: whole", release, good)
	}
}

// cutAfter cuts the power after a delay, and starts the host again. It returns the operation as it was before the cut.
func (h *host) cutAfter(op api.Operation, delay time.Duration) api.Operation {
	moment := time.After(delay)
	op, err := h.api.Wait(context.Background(), op.ID, delay)
	check(h.t, err)
	<-moment
	h.cutPower()
	h.t.Logf("cut after %s, when the run was %s", delay.Round(time.Millisecond), op.State)
	h.powerOn()
	now, err := h.api.Operation(context.Background(), op.ID)
	if check(h.t, err); op.State.Final() && now.State != op.State {
		h.t.Fatalf("the run had %s before the cut, and is now %s", op.State, now.State)
	}
	return op
}

// noteTakers are a host's agents, with what they should have.
type noteTakers struct {
	*host
	release int    // the last good one
	imageID string // of that release
	shipped stackRelease
	notes   int
}

func newNoteTakers(h *host) *noteTakers {
	n := &noteTakers{host: h, release: 1}
	n.imageID = n.build(1, true)
	compose := "volumes: {scout: {}, critic: {}}\nservices:\n"
	for _, a := range poweredAgents {
		compose += fmt.Sprintf("  %s: {image: %s, network_mode: none, restart: %q, volumes: [%q], x-drover: {min_uptime: 100ms, %s}}\n",
			a.service, n.ref("agent"), a.restart, a.source+":/data", a.settings)
	}
	n.env = append(n.env, "HOME_FOLDER="+filepath.Join(n.root, "home", "writer"))
	n.mustApply(compose)
	n.must("checkpoint", "create", "scout") // it makes the workers' image, which would lengthen the upgrade that is timed
	for range 10 {
		n.addNote()
	}
	return n
}

// build makes a release. One that is not good migrates too, and then crashes.
func (n *noteTakers) build(release int, good bool) (image string) {
	does := enginetest.Behaviour{Check: true, Env: map[string]string{"AGENT_CARELESS_RELEASE": strconv.Itoa(release)}}
	if !good {
		does.ReadyAfter, does.Exits, does.ExitCode = enginetest.Forever, true, 1
	}
	return n.image("agent", does)
}

func (n *noteTakers) ship(release int, good bool) {
	n.shipped = stackRelease{release, n.build(release, good)}
	n.addNote()
}

func (n *noteTakers) expectEnd(op api.Operation, good bool) {
	if total := len(poweredAgents); good {
		n.expectRun(op, api.OpSucceeded, allRecreated(total), "")
		n.release, n.imageID = n.shipped.number, n.shipped.image
	} else {
		n.expectRun(op, api.OpFailed, api.Counts{Total: total, Processed: 1, Failures: 1}, api.StopAgentFailed)
	}
	n.expectWhole()
}

func (n *noteTakers) folder(service string) string {
	return n.inspect(n.name(service)).Mounts[0].Source
}

func (n *noteTakers) note(service string, number int) (path, text string) {
	return fmt.Sprintf("notes/%d.%d", number, n.release), fmt.Sprintf("note %d of %s", number, service)
}

// addNote gives each agent a note that no checkpoint has yet.
func (n *noteTakers) addNote() {
	for _, a := range poweredAgents {
		path, text := n.note(a.service, n.notes)
		path = filepath.Join(n.folder(a.service), path)
		check(n.t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(n.t, os.WriteFile(path, []byte(text), 0o644))
	}
	n.notes++
}

// expectWhole checks that each agent runs in its only container, on the last good release and on all of its data.
func (n *noteTakers) expectWhole() {
	n.t.Helper()
	for _, a := range poweredAgents {
		eventually(n.t, a.service+" runs", func() bool { return n.agent(a.service).State == api.StateRunning })
	}
	n.settle()
	n.expectNoRefusal()
	if all := n.containers(); len(all) != len(poweredAgents) {
		n.t.Errorf("there are %d containers: %+v", len(all), all)
	}
	for _, a := range poweredAgents {
		c := n.inspect(n.name(a.service))
		if policy := string(c.HostConfig.RestartPolicy.Name); !c.State.Running || c.Image != n.imageID || cmp.Or(policy, "no") != cmp.Or(a.restart, "no") {
			n.t.Errorf("%s is %s on %s with the restart policy %q, want running on %s with %q", a.service, c.State.Status, c.Image, policy, n.imageID, a.restart)
		}
		want := map[string]string{"version": strconv.Itoa(n.release)}
		for number := range n.notes {
			path, text := n.note(a.service, number)
			want[path] = text
		}
		if got := filesIn(n.t, n.folder(a.service)); !maps.Equal(got, want) {
			n.t.Errorf("the data of %s is not whole:\ngot  %q\nwant %q", a.service, got, want)
		}
	}
	if n.t.Failed() {
		n.t.FailNow()
	}
}

// filesIn reads every file below a folder, by its path there.
func filesIn(t testing.TB, folder string) map[string]string {
	files, tree := map[string]string{}, os.DirFS(folder)
	check(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(tree, path)
		files[path] = string(text)
		return err
	}))
	return files
}
