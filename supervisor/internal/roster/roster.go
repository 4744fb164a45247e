// Package roster keeps the agents' records and the last observation of their containers.
// Reads come from memory and never wait on the engine.
package roster

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks/wake"
	"github.com/drover/drover/store"
)

const agents = store.Bucket[Agent]("roster.agents")

// Engine is what the roster asks of Docker.
type Engine interface {
	Endpoint() string
	Ping(ctx context.Context) (engine.Info, error)
	Boot(ctx context.Context) (string, error)
	Events(ctx context.Context, handle func(engine.Event)) (<-chan error, error)
	List(ctx context.Context, names ...string) ([]engine.Summary, error)
	Inspect(ctx context.Context, id string) (engine.Container, error)
	Image(ctx context.Context, ref string) (engine.Image, error)
	ImageFor(ctx context.Context, ref, platform string) (engine.Image, error)
	Images(ctx context.Context, refs []string, keepRepo string) (engine.Images, error)
	Tag(ctx context.Context, imageID, ref string) error
	Forget(ctx context.Context, ref string) (bool, error)
}

// Roster is every agent.
type Roster struct {
	db          *store.DB
	engine      Engine
	audit       *audit.Log
	log         zerolog.Logger
	instance    string
	booted      time.Time
	onSeen      func(name string, seen Seen)
	changed     wake.Signal
	wakeWatcher chan struct{} // tells the watcher that something is dirty

	mu          sync.Mutex
	tracked     map[string]*trackedAgent
	changing    map[string]bool
	subscribers map[string][]chan struct{}
	traces      map[string]*trace       // by container ID
	tags        map[Tag]tagged          // those of the specs
	described   map[string]engine.Image // by ID
	kept        map[string]string       // drover's own tags, to IDs
	data        map[string]Data         // by name
	imagesDirty bool
	looks       uint64 // numbers looks and events in the order of their beginning
	status      api.EngineStatus
	boot        string // the engine's run whose events are being heard
	heardFrom   time.Time
	self        string
}

type trackedAgent struct {
	agent *Agent
	seen  Seen
	look  uint64 // the look that seen came from
	event uint64 // the last event; a new look is due while this is the greater
}

// Open loads the records. onSeen is given each new observation before waiters hear of it.
func Open(db *store.DB, eng Engine, auditLog *audit.Log, log zerolog.Logger, onSeen func(string, Seen)) (*Roster, error) {
	r := &Roster{
		db: db, engine: eng, audit: auditLog, log: log, instance: db.Instance(), booted: time.Now(), onSeen: onSeen,
		wakeWatcher: make(chan struct{}, 1), subscribers: map[string][]chan struct{}{},
		tracked: map[string]*trackedAgent{}, changing: map[string]bool{}, traces: map[string]*trace{},
		tags: map[Tag]tagged{}, data: map[string]Data{}, described: map[string]engine.Image{}, kept: map[string]string{},
	}
	defer r.migrate()
	return r, db.View(func(tx *store.Tx) error {
		return agents.Scan(tx, store.Range{}, func(name string, a Agent) bool {
			r.tracked[name] = &trackedAgent{agent: &a}
			return true
		})
	})
}

// Get returns one agent.
func (r *Roster) Get(name string) (Entry, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, ok := r.tracked[name]
	if !ok {
		return Entry{}, false
	}
	return r.entry(s), true
}

// All returns every agent, by name.
func (r *Roster) All() []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := make([]Entry, 0, len(r.tracked))
	for _, name := range slices.Sorted(maps.Keys(r.tracked)) {
		all = append(all, r.entry(r.tracked[name]))
	}
	return all
}

// Find returns the agent that has that name or, failing that, that service name.
func (r *Roster) Find(name string) (Entry, error) {
	if e, ok := r.Get(name); ok {
		return e, nil
	}
	var found Entry
	var names []string
	for _, e := range r.All() {
		if e.Spec.Service == name {
			found, names = e, append(names, e.Spec.Name)
		}
	}
	switch len(names) {
	case 0:
		return found, NoSuchAgent(name)
	case 1:
		return found, nil
	}
	return Entry{}, api.Invalidf("name", "%q is the service of several agents; name one of %s", name, strings.Join(names, ", "))
}

func (r *Roster) entry(s *trackedAgent) Entry {
	e := Entry{Now: time.Now(), Agent: s.agent, Seen: s.seen, Data: r.data[s.agent.Spec.Name], TagImage: r.tags[TagOf(s.agent.Spec)].imageFor(s.seen.Named), Changing: r.changing[s.agent.Spec.Name]}
	if e.Named == nil {
		if e.last.Container == e.Container && e.last != e.StoppedByDrover && e.Temp == nil && e.Parked == nil && e.Foreign == nil {
			e.Ending = r.traces[e.Container].removal(e.last)
		}
		return e
	}
	e.Ending = r.traces[e.Named.ID].ending(e.Named)
	e.MustRestart = e.Up() && e.RestartDue == e.Life() || r.hasStaleAddress(e)
	if len(e.Named.Joins) == 0 {
		return e
	}
	for _, name := range e.Spec.Shares() {
		// While the host is being changed, it is not yet known which of its containers will stay.
		host, ok := r.tracked[name]
		switch {
		case !ok || r.changing[name] || host.seen.Parked != nil || !host.seen.Running():
		case !slices.Contains(e.Named.Joins, host.seen.Named.ID):
			e.Detached = true
		case e.Up() && host.seen.Named.StartedAt.After(e.Named.StartedAt):
			e.MustRestart = true
		}
	}
	return e
}

// Put stores a record.
func (r *Roster) Put(tx *store.Tx, a Agent) error {
	tx.After(func() {
		r.mu.Lock()
		defer r.NotifyOf(a.Spec.Name)
		defer r.mu.Unlock()
		if r.tracked[a.Spec.Name] == nil {
			r.tracked[a.Spec.Name] = &trackedAgent{}
		}
		r.tracked[a.Spec.Name].agent = &a
	})
	return agents.Put(tx, a.Spec.Name, a)
}

// Edit changes a record as it stands in tx.
func (r *Roster) Edit(tx *store.Tx, name string, edit func(*Agent) error) error {
	a, found, err := agents.Get(tx, name)
	if err != nil {
		return err
	}
	if !found {
		return NoSuchAgent(name)
	}
	if err := edit(&a); err != nil {
		return err
	}
	return r.Put(tx, a)
}

// Update is an Edit of drover's own, outside any operation. While the store is failing it waits in memory.
// An agent that has been deleted meanwhile needs no edit.
func (r *Roster) Update(name string, edit func(*store.Tx, *Agent) error) {
	_, err := r.db.UpdateOrHold(func(tx *store.Tx) error {
		return r.Edit(tx, name, func(a *Agent) error { return edit(tx, a) })
	})
	if err != nil && api.CodeOf(err) != api.NotFound {
		r.log.Error().Err(err).Str("agent", name).Msg("a record cannot be updated")
	}
}

// Delete forgets an agent.
func (r *Roster) Delete(tx *store.Tx, name string) error {
	tx.After(func() {
		r.mu.Lock()
		defer r.NotifyOf(name)
		defer r.mu.Unlock()
		delete(r.tracked, name)
	})
	return agents.Delete(tx, name)
}

// Change marks an agent as being changed, until done is called. The holder of its start lock looks at the containers
// itself, so the watcher does not ask the engine after each of the swap's events.
func (r *Roster) Change(name string) (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changing[name] = true
	return func() {
		r.mu.Lock()
		delete(r.changing, name)
		r.mu.Unlock()
		trySend(r.wakeWatcher)
		r.NotifyOf(name)
	}
}

// NoSuchAgent is the error for an unknown name.
func NoSuchAgent(name string) error {
	return api.Errorf(api.NotFound, "there is no agent named %q; `drover ps` lists them", name)
}

// NotRunning is the error for a request that needs a running agent.
func NotRunning(name string) error {
	return api.Errorf(api.NotRunning, "%s is not running; `drover start %[1]s` starts it", name)
}
