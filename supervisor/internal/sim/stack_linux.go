package sim

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
)

// The images of a stack, beside Image, which its app and its worker share.
const (
	PostgresImage = "example/postgres"
	MigrateImage  = "example/migrate"
)

// Stack is a world with a group: the database db, the job migrate, and app and worker on one image. As it starts, each
// container of a release adds its version to the table in the database and to a copy in the app's own folder. So the
// text tells whose data it is, and the two copies whether the group's data is whole.
type Stack struct {
	*World
	host string
	// Lenient lets an old release start on a newer one's data, as it must where nothing is rewound.
	Lenient atomic.Bool
	// OneImage has a release bring no new job. Two tags cannot move at once, and a run may read them in between.
	OneImage bool

	mu       sync.Mutex
	versions map[string]int       // by image
	began    map[string]time.Time // by container
	release  int
	chosen   []string // the tables that a person has asked to restore
}

// RunWithStack is Run on a deployed Stack.
func RunWithStack(t *testing.T, test func(t *testing.T, w *Stack), appKeys ...string) {
	t.Helper()
	Run(t, func(t *testing.T, plain *World) {
		w := WithStack(plain)
		w.Succeed(w.Apply(StackServices(appKeys...)...))
		w.AddRow("an acknowledged row")
		test(t, w)
		w.Intercept(nil)
		Pass(90 * time.Second)
		w.CheckStack()
	})
}

// WithStack builds the images of a stack's first release.
func WithStack(plain *World) *Stack {
	w := &Stack{World: plain, host: plain.KeepData(), versions: map[string]int{}, began: map[string]time.Time{}}
	w.Fake.Build(PostgresImage, enginetest.Behaviour{Check: true, ReadyAfter: 100 * time.Millisecond})
	w.Ship(Good)
	w.Fake.OnStart(func(running []engine.Summary) {
		w.CheckNeverTwice(running)
		for _, c := range running {
			if now, found := w.Fake.Container(c.ID); found {
				w.started(now, running)
			}
		}
	})
	return w
}

// StackServices is the stack's file: db, migrate, app and worker. Unless appKeys say otherwise, it has no settings.
func StackServices(appKeys ...string) []string {
	bind := func(name string) string {
		return fmt.Sprintf(`"volumes": [{"type": "bind", "source": "/srv/%s", "target": "/data"}]`, name)
	}
	const afterJob = `"depends_on": {"db": {"condition": "service_healthy", "required": true}, "migrate": {"condition": "service_completed_successfully", "required": true}}`
	return []string{
		Service("db", `"image": "`+PostgresImage+`"`, `"restart": "always"`, bind("db")),
		Service("migrate", `"image": "`+MigrateImage+`"`, DependsOn("db", "service_healthy")),
		Service("app", append([]string{afterJob, `"restart": "always"`, bind("app")}, appKeys...)...),
		Service("worker", afterJob, `"restart": "always"`, `"command": ["work"]`),
	}
}

// Ship builds the next release, whose job does well, and returns the ID of the app's image.
func (w *Stack) Ship(app enginetest.Behaviour) string {
	return w.ShipWith(app, enginetest.Behaviour{Exits: true, ExitAfter: 200 * time.Millisecond})
}

// ShipWith is Ship with that job.
func (w *Stack) ShipWith(app, job enginetest.Behaviour) string {
	ids := []string{w.Fake.Build(Image, app)}
	if !w.OneImage {
		ids = append(ids, w.Fake.Build(MigrateImage, job))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.release++
	for _, id := range ids {
		w.versions[id] = w.release
	}
	return ids[0]
}

func (w *Stack) started(c engine.Container, running []engine.Summary) {
	w.mu.Lock()
	defer w.mu.Unlock()
	version := w.versions[c.ImageID]
	if w.began[c.ID].Equal(c.StartedAt) {
		return
	}
	if w.began[c.ID] = c.StartedAt; c.Labels[engine.WorkerLabel] == "" && w.Restoring(agentOf(c.Summary)) != "" {
		w.T.Errorf("%s starts during a restore", c.Name)
	}
	if version == 0 || w.OneImage && agentOf(c.Summary) == "migrate" {
		return
	}
	for _, other := range running {
		if theirs := w.versions[other.ImageID]; theirs != 0 && theirs != version && (!w.OneImage || agentOf(other) != "migrate") && !w.Lenient.Load() {
			w.T.Errorf("%s, of version %d, starts while %s runs on version %d", c.Name, version, other.Name, theirs)
		}
	}
	unasked := w.Table()
	for _, text := range w.chosen {
		if rest, ok := strings.CutPrefix(w.Table(), text); ok && len(rest) < len(unasked) {
			unasked = rest
		}
	}
	for later := version + 1; later <= w.release && !w.Lenient.Load(); later++ {
		if strings.Contains(unasked, fmt.Sprintf("v%d ", later)) {
			w.T.Errorf("%s, of version %d, starts on %q", c.Name, version, w.Table())
		}
	}
	w.add(fmt.Sprintf("v%d %s", version, agentOf(c.Summary)))
}

// Allow lets a container of any version start on the table in a checkpoint that a person chose to restore.
func (w *Stack) Allow(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.chosen = append(w.chosen, w.TableIn(id))
}

// AddRow has the app write to its database, and to its own folder.
func (w *Stack) AddRow(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.add(text)
}

func (w *Stack) add(text string) {
	text = w.Table() + text + "; "
	for _, agent := range []string{"db", "app"} {
		Must(0, os.MkdirAll(filepath.Join(w.host, "srv", agent), 0o755))
		enginetest.Disk{"/data": filepath.Join(w.host, "srv", agent)}.Write("/data/table", text)
	}
}

// Table is what the database holds.
func (w *Stack) Table() string {
	return w.whole("the data", func(agent string) string { return filepath.Join(w.host, "srv", agent) })
}

// TableIn is what a checkpoint holds of it.
func (w *Stack) TableIn(id string) string {
	return w.whole("the checkpoint "+id, func(agent string) string { return filepath.Join(w.Folder(agent), id, "data", "data") })
}

func (w *Stack) whole(what string, folder func(agent string) string) string {
	table, _ := os.ReadFile(filepath.Join(folder("db"), "table")) // there is none before the first start
	if copied, _ := os.ReadFile(filepath.Join(folder("app"), "table")); !bytes.Equal(table, copied) {
		w.T.Errorf("%s is half %q and half %q", what, table, copied)
	}
	return string(table)
}

// WantRelease wants the app and its worker to run on that image, beside the database.
func (w *Stack) WantRelease(image string) {
	w.T.Helper()
	w.WantRunning("app", image)
	w.WantRunning("worker", image)
	Expect(w.T, "the database runs", w.Runs("db"), true)
}

// CheckStack checks what must hold once things have settled.
func (w *Stack) CheckStack() {
	w.T.Helper()
	ExpectText(w.T, w.Table(), "an acknowledged row")
	Expect(w.T, "the phase of a record that is left open", w.Record("app").Phase, "")
	for _, c := range w.Fake.Containers() {
		if c.Labels[engine.WorkerLabel] != "" || c.Status == engine.Paused {
			w.T.Errorf("%s is left %s", c.Name, c.Status)
		}
	}
}
