package sim

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/worker/tree"
)

// DataWorld is a world whose agents keep a diary, with a copy on each of two mounts. Every container adds to it as it
// starts and as it stops, so the text tells whose data it is, and the two copies whether it is whole.
type DataWorld struct {
	*World
	host   string
	Pruned bool // drover cannot know whether a pruned container ran, so it may keep the same data twice

	diaries  sync.Mutex
	versions map[string]int       // by image
	began    map[string]time.Time // by container: its last start
	left     map[string]page      // by container: what it wrote last
	writer   map[string]string    // by agent: the container that started last
	chosen   []string             // the diaries that a person has asked to restore
}

type page struct{ agent, text string }

var DiaryMounts = []string{"data", "state"}

// RunWithData is Run in a DataWorld.
func RunWithData(t *testing.T, test func(t *testing.T, w *DataWorld)) {
	t.Helper()
	Run(t, func(t *testing.T, plain *World) {
		w := WithDiaries(plain)
		test(t, w)
		w.CheckData()
	})
}

// WithDiaries makes a DataWorld of a plain one.
func WithDiaries(plain *World) *DataWorld {
	w := &DataWorld{
		World: plain, host: plain.KeepData(),
		versions: map[string]int{}, began: map[string]time.Time{}, left: map[string]page{}, writer: map[string]string{},
	}
	w.Fake.OnStart(func(running []engine.Summary) {
		w.CheckNeverTwice(running)
		for _, c := range running {
			if now, found := w.Fake.Container(c.ID); found {
				w.started(now)
			}
		}
	})
	return w
}

func DiaryVolumes(name string) string {
	return fmt.Sprintf(`"volumes": [{"type": "bind", "source": "/srv/%s/data", "target": "/data"},
		{"type": "bind", "source": "/srv/%[1]s/state", "target": "/state"}]`, name)
}

// Diarist is a service that keeps a diary. Unless keys say otherwise, it has `checkpoint: true`.
func Diarist(name string, keys ...string) string {
	if !strings.Contains(strings.Join(keys, ""), "x-drover") {
		keys = append(keys, XDrover(`"checkpoint": true`))
	}
	return Service(name, append(keys, DiaryVolumes(name))...)
}

// Ship builds the next version of the image.
func (w *DataWorld) Ship(does enginetest.Behaviour) string {
	does.Stops = func(disk enginetest.Disk) {
		if dir := disk["/data"]; dir != "" {
			w.Note(filepath.Base(filepath.Dir(dir)), "stopped")
		}
	}
	id := w.Fake.Build(Image, does)
	w.diaries.Lock()
	defer w.diaries.Unlock()
	w.versions[id] = len(w.versions) + 1
	return id
}

// Begin runs ann on a first, sound version, which it returns.
func (w *DataWorld) Begin(keys ...string) string {
	w.T.Helper()
	first := w.Ship(Good)
	w.Succeed(w.Apply(Diarist("ann", keys...)))
	return first
}

// started checks what a container finds. One that has run before must find just what it left.
func (w *DataWorld) started(c engine.Container) {
	w.diaries.Lock()
	defer w.diaries.Unlock()
	agent := agentOf(c.Summary)
	if w.began[c.ID].Equal(c.StartedAt) || !slices.ContainsFunc(c.Mounts, func(m engine.Mount) bool { return m.Source == "/srv/"+agent+"/data" }) {
		return
	}
	w.began[c.ID], w.writer[agent] = c.StartedAt, c.ID
	found := w.Diary(agent)
	if left, ran := w.left[c.ID]; ran && found != left.text {
		w.T.Errorf("%s left %q, and starts again on %q", c.Name, left.text, found)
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
			w.T.Errorf("%s, of version %d, starts on %q", c.Name, version, found)
		}
	}
	if id := w.Restoring(agent); id != "" {
		w.T.Errorf("%s starts during a restore to %s", c.Name, id)
	}
	w.add(agent, fmt.Sprintf("v%d %.4s", version, c.ID))
}

// Note has an agent's container add to its diary.
func (w *DataWorld) Note(agent, text string) {
	w.diaries.Lock()
	defer w.diaries.Unlock()
	w.add(agent, text)
}

func (w *DataWorld) add(agent, text string) {
	text = w.Diary(agent) + text + "; "
	for _, mount := range DiaryMounts {
		w.Disk(agent).Write("/"+mount+"/diary", text)
	}
	w.left[w.writer[agent]] = page{agent, text}
}

// Forget lets the containers so far start on any whole data, as they must where nothing was restored.
func (w *DataWorld) Forget() {
	w.diaries.Lock()
	defer w.diaries.Unlock()
	clear(w.left)
	for id := range w.versions {
		w.versions[id] = len(w.versions)
	}
}

// Allow lets a new container of any version start on what a person chose to restore.
func (w *DataWorld) Allow(text string) {
	w.diaries.Lock()
	defer w.diaries.Unlock()
	w.chosen = append(w.chosen, text)
}

// Disk is an agent's data, whether or not it has a container.
func (w *DataWorld) Disk(agent string) enginetest.Disk {
	return enginetest.Disk{"/data": filepath.Join(w.host, "srv", agent, "data"), "/state": filepath.Join(w.host, "srv", agent, "state")}
}

func (w *DataWorld) Diary(agent string) string {
	return w.whole("the data of "+agent, filepath.Join(w.host, "srv", agent))
}

func (w *DataWorld) DiaryIn(agent, id string) string {
	return w.whole("the checkpoint "+id, filepath.Join(w.Folder(agent), id, "data"))
}

func (w *DataWorld) whole(what, dir string) string {
	var copies []string
	for _, mount := range DiaryMounts {
		text, _ := os.ReadFile(filepath.Join(dir, mount, "diary")) // there is none before the first start
		copies = append(copies, string(text))
	}
	if copies[0] != copies[1] {
		w.T.Errorf("%s is half one thing and half another: %q", what, copies)
	}
	return copies[0]
}

// CheckData lets things settle, then checks what must hold after any test with data.
func (w *DataWorld) CheckData() {
	w.T.Helper()
	w.Intercept(nil)
	Pass(90 * time.Second)
	w.CheckDataNow()
}

func (w *DataWorld) CheckDataNow() {
	w.T.Helper()
	for _, c := range w.Fake.Containers() {
		if _, isWorker := c.Labels[engine.WorkerLabel]; isWorker || c.Status == engine.Paused {
			w.T.Errorf("%s is left %s", c.Name, c.Status)
		}
	}
	for _, a := range w.Agents.List() {
		w.Diary(a.Name)
		if w.Record(a.Name).Phase != "" || tree.HasUnfinished(w.Folder(a.Name)) {
			w.T.Errorf("the checkpoint folder of %s holds %v", a.Name, Must(os.ReadDir(w.Folder(a.Name))))
		}
		displaced := map[string]bool{}
		for _, m := range w.Saved(a.Name) {
			if text := w.DiaryIn(a.Name, m.ID); m.Reason == tree.ReasonDisplaced && m.OnceKey != "" && !w.Pruned {
				Expect(w.T, "kept before: "+text, displaced[text], false)
				displaced[text] = true
			}
		}
	}
}

// CheckNothingLost wants all that each container wrote, in the data or in a checkpoint.
func (w *DataWorld) CheckNothingLost() {
	w.T.Helper()
	w.diaries.Lock()
	defer w.diaries.Unlock()
	for _, left := range w.left {
		holds := func(m tree.Manifest) bool { return strings.HasPrefix(w.DiaryIn(left.agent, m.ID), left.text) }
		if !strings.HasPrefix(w.Diary(left.agent), left.text) && !slices.ContainsFunc(w.Saved(left.agent), holds) {
			w.T.Errorf("%q is lost; the checkpoints are: %s", left.text, w.Reasons(left.agent))
		}
	}
}
