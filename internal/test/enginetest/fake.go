package enginetest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/worker/ports"
)

// Fake is an engine in memory. It uses only time, sync and channels, so it works in a testing/synctest
// bubble. Its calls take no time, unless a container does. Its own methods play the world; they take a
// container's name or ID, and panic if there is none.
type Fake struct {
	mu      sync.Mutex
	later   []func() // run by unlock
	workers sync.WaitGroup
	serial  int
	clock   time.Time // the last stamp

	link     context.Context // ends when connections are lost
	cut      context.CancelFunc
	stopping bool // it is shutting down, or off; Up boots it
	closed   bool
	boots    int // how often connections were lost
	frozen   bool
	queues   bool          // its socket holds calls while it is away
	changed  chan struct{} // closed when a call that is held may go on

	containers map[string]*box
	images     map[string]*image
	tags       map[string]string // reference to image ID
	registry   map[string]*image
	login      api.Login
	volumes    map[string]files
	ports      map[string]bool // taken by other programs
	execs      map[string]*execution
	commands   map[string]func(context.Context, Exec) int
	watchers   map[*watcher]bool
	onStart    func([]engine.Summary)
	self       string

	ignoresMissing bool

	noMemory      bool   // it has no memory cgroup
	loadsAs       string // see LoadUnderNewID
	dropsNetworks bool   // as Docker 29 does when a start fails on a port
	networks      map[string]network
	pullFault     map[string]*api.Error // by reference
	processes     map[*execution]bool   // those that run, also if the engine has forgotten them
	programs      map[string]func(context.Context, WorkerCall) int
	disk          string // the folder given to OnDisk
}

// NewFake returns an engine that is up and empty.
func NewFake() *Fake {
	f := &Fake{
		containers: map[string]*box{}, images: map[string]*image{}, tags: map[string]string{},
		registry: map[string]*image{}, volumes: map[string]files{},
		ports: map[string]bool{}, execs: map[string]*execution{}, watchers: map[*watcher]bool{},
		commands: map[string]func(context.Context, Exec) int{}, changed: make(chan struct{}),
		networks: map[string]network{}, pullFault: map[string]*api.Error{}, processes: map[*execution]bool{},
		programs: map[string]func(context.Context, WorkerCall) int{},
	}
	f.programs[ports.Command] = f.portsProgram
	f.link, f.cut = context.WithCancel(context.Background())
	return f
}

// Close ends every stream, exec and timer, and waits for them.
func (f *Fake) Close() {
	f.mu.Lock()
	f.closed = true
	f.powerCut()
	f.release()
	f.unlock()
	f.workers.Wait()
}

// unlock calls the test's callbacks outside the lock, so that they may use the fake.
func (f *Fake) unlock() {
	later := f.later
	f.later = nil
	f.mu.Unlock()
	for _, fn := range later {
		fn()
	}
}

func (f *Fake) locked(fn func()) {
	f.mu.Lock()
	defer f.unlock()
	fn()
}

func (f *Fake) newID() string {
	f.serial++
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, f.serial)))
}

// stamp is the time of a start, an exit or an event. A bubble's clock stands still, yet their order must show.
func (f *Fake) stamp() time.Time {
	f.clock = slices.MaxFunc([]time.Time{time.Now().Round(0), f.clock.Add(time.Microsecond)}, time.Time.Compare)
	return f.clock
}

func (f *Fake) find(ref string) *box {
	if b := f.containers[ref]; b != nil {
		return b
	}
	for _, b := range f.containers {
		if b.Name == ref {
			return b
		}
	}
	return nil
}

// list returns the newest container first, as the engine does.
func (f *Fake) list(keep func(*box) bool) []engine.Summary {
	list := []engine.Summary{}
	for _, b := range slices.SortedFunc(maps.Values(f.containers), func(a, b *box) int { return cmp.Compare(b.serial, a.serial) }) {
		if keep(b) {
			list = append(list, b.snapshot().Summary)
		}
	}
	return list
}

// watcher is a subscription to events.
type watcher struct {
	queue []engine.Event
	wake  chan struct{}
}

func (f *Fake) emit(e engine.Event) {
	e.Time = f.stamp()
	for w := range f.watchers {
		w.queue = append(w.queue, e)
		w.poke()
	}
}

func (w *watcher) poke() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (f *Fake) announce(b *box, action string) {
	f.emit(engine.Event{Action: action, ID: b.ID, Name: b.Name})
}

func missing(what, name string) error {
	return fmt.Errorf("no such %s: %s: %w", what, name, engine.ErrNotFound)
}

// failure is one of the engine's sentinel errors, in other words.
type failure struct {
	kind *api.Error
	text string
}

func (f *failure) Error() string { return f.text }

func (f *failure) Unwrap() []error {
	return []error{&api.Error{Code: f.kind.Code, Message: f.text}, f.kind}
}

func refused(format string, args ...any) error {
	return api.Errorf(api.EngineRefused, "the Docker engine refused: "+format, args...)
}
