package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/checkpoint"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/tasks"
)

// The calls to a worker that tests intercept. A restore of two mounts is two calls, with half the data restored between.
const (
	callFirstPass   = inWorker + "first pass"
	callSecondPass  = inWorker + "second pass"
	callCommit      = inWorker + "commit"
	callSave        = inWorker + "save"
	callDryRestore  = inWorker + "dry restore"
	callHalfRestore = inWorker + "half restore"
	callRestore     = inWorker + "restore"
	callClearMarker = inWorker + "clear marker"
)

// errWorkerDies is an interceptor's answer that ends the worker without a reply.
var errWorkerDies = errors.New("the worker dies")

// keepData gives the fake engine real folders and a checkpoint worker, and boots drover with a checkpoint folder.
// It returns the root of the fake's host.
func (w *world) keepData() (host string) {
	host = w.t.TempDir()
	w.fake.OnDisk(host)
	w.fake.Program(checkpoint.Command, w.serveCheckpoints)
	if w.config.CheckpointDir == "" {
		w.config.CheckpointDir = filepath.Join(w.t.TempDir(), "checkpoints")
	}
	w.crash()
	return host
}

// serveCheckpoints is the real worker, with the world's interceptor around each call. It finishes a call that it has
// begun, even if drover dies.
func (w *world) serveCheckpoints(life context.Context, c enginetest.WorkerCall) int {
	life, die := context.WithCancel(life)
	defer die()
	in := patientInput{c.Stdin, make(chan struct{}, 1)}
	intercepted := func(verb string, do func() error) error {
		_, noPause := os.Readlink(c.Disk.Path("/checkpoints/paused")) // a pause may be given up during the call
		send := func() error {
			if err := tasks.Sleep(life, latency); err != nil {
				return err
			}
			if noPause != nil {
				w.checkStill(c, inWorker+verb)
			}
			return do()
		}
		w.mu.Lock()
		around := w.onCall
		w.mu.Unlock()
		if around == nil {
			return send()
		}
		err := around(inWorker+verb, send)
		if late, ok := errors.AsType[lateInWorker](err); ok {
			_ = tasks.Sleep(life, time.Duration(late)) // send notices a kill
			return send()
		}
		if errors.Is(err, errWorkerDies) {
			die()
		}
		return err
	}
	err := checkpoint.ServeAround(life, in, c.Stdout, c.Disk.Path, func(verb string, restore *checkpoint.RestoreRequest, do func() error) error {
		in.busy <- struct{}{}
		defer func() { <-in.busy }()
		switch {
		case restore != nil && restore.DryRun:
			verb = "dry restore"
		case restore != nil && len(restore.Mounts) > 1:
			skip := restore.Skip
			restore.Skip = append(slices.Clip(skip), restore.Mounts[1].Name)
			if err := intercepted("half restore", do); err != nil {
				return err
			}
			restore.Skip = skip
		}
		return intercepted(verb, do)
	})
	if err != nil {
		return 1
	}
	return 0
}

// patientInput ends only between two calls.
type patientInput struct {
	io.Reader
	busy chan struct{}
}

func (in patientInput) Read(data []byte) (int, error) {
	n, err := in.Reader.Read(data)
	if err != nil {
		in.busy <- struct{}{}
		<-in.busy
	}
	return n, err
}

// checkStill fails the test if a worker is about to finish a copy of data that is in use, or to write over it.
func (w *world) checkStill(c enginetest.WorkerCall, call string) {
	if !slices.Contains([]string{callSecondPass, callSave, callHalfRestore, callRestore}, call) {
		return
	}
	for _, other := range w.fake.Containers() {
		if agentOf(other) == c.Labels["drover.data-of"] && other.Status == engine.Running {
			w.t.Errorf("%s, while %s runs", call, other.Name)
		}
	}
}

func agentOf(c engine.Summary) string {
	return strings.TrimSuffix(strings.TrimSuffix(c.Name, roster.SuffixNew), roster.SuffixParked)
}

// dataWorld is a world whose agents keep a diary, with a copy on each of two mounts. Every container adds to it as it
// starts and as it stops, so the text tells whose data it is, and the two copies whether it is whole.
type dataWorld struct {
	*world
	host   string
	pruned bool // drover cannot know whether a pruned container ran, so it may keep the same data twice

	diaries  sync.Mutex
	versions map[string]int       // by image
	began    map[string]time.Time // by container: its last start
	left     map[string]page      // by container: what it wrote last
	writer   map[string]string    // by agent: the container that started last
	chosen   []string             // the diaries that a person has asked to restore
}

type page struct{ agent, text string }

var diaryMounts = []string{"data", "state"}

func inDataWorld(t *testing.T, test func(t *testing.T, w *dataWorld)) {
	t.Helper()
	inWorld(t, func(t *testing.T, plain *world) {
		w := withDiaries(plain)
		test(t, w)
		w.checkData()
	})
}

func withDiaries(plain *world) *dataWorld {
	w := &dataWorld{
		world: plain, host: plain.keepData(),
		versions: map[string]int{}, began: map[string]time.Time{}, left: map[string]page{}, writer: map[string]string{},
	}
	w.fake.OnStart(func(running []engine.Summary) {
		w.checkNeverTwice(running)
		for _, c := range running {
			if now, found := w.fake.Container(c.ID); found {
				w.started(now)
			}
		}
	})
	return w
}

func diaryVolumes(name string) string {
	return fmt.Sprintf(`"volumes": [{"type": "bind", "source": "/srv/%s/data", "target": "/data"},
		{"type": "bind", "source": "/srv/%[1]s/state", "target": "/state"}]`, name)
}

// diarist is a service that keeps a diary. Unless keys say otherwise, it has `checkpoint: true`.
func diarist(name string, keys ...string) string {
	if !strings.Contains(strings.Join(keys, ""), "x-drover") {
		keys = append(keys, xDrover(`"checkpoint": true`))
	}
	return service(name, append(keys, diaryVolumes(name))...)
}

// checkpointWith is the x-drover key of a service with those checkpoint settings.
func checkpointWith(members string) string { return xDrover(`"checkpoint": {` + members + `}`) }

// ship builds the next version of the image.
func (w *dataWorld) ship(does enginetest.Behaviour) string {
	does.Stops = func(disk enginetest.Disk) {
		if dir := disk["/data"]; dir != "" {
			w.note(filepath.Base(filepath.Dir(dir)), "stopped")
		}
	}
	id := w.fake.Build(image, does)
	w.diaries.Lock()
	defer w.diaries.Unlock()
	w.versions[id] = len(w.versions) + 1
	return id
}

// begin runs ann on a first, sound version, which it returns.
func (w *dataWorld) begin(keys ...string) string {
	w.t.Helper()
	first := w.ship(good)
	w.succeed(w.apply(diarist("ann", keys...)))
	return first
}

// started checks what a container finds. One that has run before must find just what it left.
func (w *dataWorld) started(c engine.Container) {
	w.diaries.Lock()
	defer w.diaries.Unlock()
	agent := agentOf(c.Summary)
	if w.began[c.ID].Equal(c.StartedAt) || !slices.ContainsFunc(c.Mounts, func(m engine.Mount) bool { return m.Source == "/srv/"+agent+"/data" }) {
		return
	}
	w.began[c.ID], w.writer[agent] = c.StartedAt, c.ID
	found := w.diary(agent)
	if left, ran := w.left[c.ID]; ran && found != left.text {
		w.t.Errorf("%s left %q, and starts again on %q", c.Name, left.text, found)
	}
	version := w.versions[c.ImageID]
	unasked := found
	for _, text := range w.chosen {
		if rest, ok := strings.CutPrefix(found, text); ok && len(rest) < len(unasked) {
			unasked = rest
		}
	}
	for later := version + 1; later <= len(w.versions); later++ {
		if _, ran := w.left[c.ID]; !ran && strings.Contains(unasked, fmt.Sprintf("v%d ", later)) {
			w.t.Errorf("%s, of version %d, starts on %q", c.Name, version, found)
		}
	}
	if marker := w.marker(agent); marker != "" {
		w.t.Errorf("%s starts during a restore to %s", c.Name, marker)
	}
	w.add(agent, fmt.Sprintf("v%d %.4s", version, c.ID))
}

// note has an agent's container add to its diary.
func (w *dataWorld) note(agent, text string) {
	w.diaries.Lock()
	defer w.diaries.Unlock()
	w.add(agent, text)
}

func (w *dataWorld) add(agent, text string) {
	text = w.diary(agent) + text + "; "
	for _, mount := range diaryMounts {
		w.disk(agent).Write("/"+mount+"/diary", text)
	}
	w.left[w.writer[agent]] = page{agent, text}
}

// forget lets the containers so far start on any whole data, as they must where nothing was restored.
func (w *dataWorld) forget() {
	w.diaries.Lock()
	defer w.diaries.Unlock()
	clear(w.left)
	for id := range w.versions {
		w.versions[id] = len(w.versions)
	}
}

// allow lets a new container of any version start on what a person chose to restore.
func (w *dataWorld) allow(text string) {
	w.diaries.Lock()
	defer w.diaries.Unlock()
	w.chosen = append(w.chosen, text)
}

// disk is an agent's data, whether or not it has a container.
func (w *dataWorld) disk(agent string) enginetest.Disk {
	return enginetest.Disk{"/data": filepath.Join(w.host, "srv", agent, "data"), "/state": filepath.Join(w.host, "srv", agent, "state")}
}

func (w *dataWorld) diary(agent string) string {
	return w.whole("the data of "+agent, filepath.Join(w.host, "srv", agent))
}

func (w *dataWorld) diaryIn(agent, id string) string {
	return w.whole("the checkpoint "+id, filepath.Join(w.folder(agent), id, "data"))
}

func (w *dataWorld) whole(what, dir string) string {
	var copies []string
	for _, mount := range diaryMounts {
		text, _ := os.ReadFile(filepath.Join(dir, mount, "diary")) // there is none before the first start
		copies = append(copies, string(text))
	}
	if copies[0] != copies[1] {
		w.t.Errorf("%s is half one thing and half another: %q", what, copies)
	}
	return copies[0]
}

func (w *world) folder(agent string) string { return filepath.Join(w.config.CheckpointDir, agent) }

func (w *world) marker(agent string) string { return must(checkpoint.ReadMarker(w.folder(agent))) }

func (w *world) saved(agent string) []checkpoint.Manifest {
	return must(checkpoint.List(w.folder(agent)))
}

// reasons lists an agent's checkpoints in a line, oldest first.
func (w *world) reasons(agent string) string {
	var all []string
	for _, m := range slices.Backward(w.saved(agent)) {
		all = append(all, string(m.Reason))
	}
	return strings.Join(all, " ")
}

func (w *world) checkpoint(agent string) (api.Operation, error) {
	return w.Checkpoints.Create(admin, agent, api.CheckpointRequest{})
}

func (w *world) restore(agent, id string, paths ...string) (api.Operation, error) {
	return w.Checkpoints.Restore(admin, agent, id, api.RestoreRequest{Paths: paths})
}

func (w *world) rollBackWithData(agent string) (api.Operation, error) {
	return w.Agents.Act(admin, api.KindRollback, agent, api.ActRequest{Data: true})
}

// checkData lets things settle, then checks what must hold after any test with data.
func (w *dataWorld) checkData() {
	w.t.Helper()
	w.intercept(nil)
	pass(90 * time.Second)
	w.checkDataNow()
}

func (w *dataWorld) checkDataNow() {
	w.t.Helper()
	for _, c := range w.fake.Containers() {
		if _, isWorker := c.Labels[engine.WorkerLabel]; isWorker || c.Status == engine.Paused {
			w.t.Errorf("%s is left %s", c.Name, c.Status)
		}
	}
	for _, a := range w.Agents.List() {
		w.diary(a.Name)
		if w.marker(a.Name) != "" || checkpoint.HasUnfinished(w.folder(a.Name)) {
			w.t.Errorf("the checkpoint folder of %s holds %v", a.Name, must(os.ReadDir(w.folder(a.Name))))
		}
		displaced := map[string]bool{}
		for _, m := range w.saved(a.Name) {
			if text := w.diaryIn(a.Name, m.ID); m.Reason == checkpoint.ReasonDisplaced && m.ForContainer == "" && !w.pruned {
				expect(w.t, "kept before: "+text, displaced[text], false)
				displaced[text] = true
			}
		}
	}
}

// checkNothingLost wants all that each container wrote, in the data or in a checkpoint.
func (w *dataWorld) checkNothingLost() {
	w.t.Helper()
	w.diaries.Lock()
	defer w.diaries.Unlock()
	for _, left := range w.left {
		holds := func(m checkpoint.Manifest) bool { return strings.HasPrefix(w.diaryIn(left.agent, m.ID), left.text) }
		if !strings.HasPrefix(w.diary(left.agent), left.text) && !slices.ContainsFunc(w.saved(left.agent), holds) {
			w.t.Errorf("%q is lost; the checkpoints are: %s", left.text, w.reasons(left.agent))
		}
	}
}

// failing has every call of that name fail from now on.
func (w *world) failing(name string, err error) {
	w.intercept(func(call string, do func() error) error {
		if call == name {
			return err
		}
		return do()
	})
}

// dieAfter kills drover once the nth call of that name has been made. The test boots it again.
func (w *world) dieAfter(name string, nth int, ask request) api.Operation {
	p := w.process
	reached := w.instead(name, nth, func(do func() error) error {
		defer p.die()
		return do()
	})
	op := must(ask())
	<-reached
	w.intercept(nil)
	w.kill()
	return op
}
