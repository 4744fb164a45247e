package sim

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor"
)

// Until lets virtual time pass until cond holds.
func (w *World) Until(what string, cond func() bool) {
	w.T.Helper()
	for deadline := time.Now().Add(10 * time.Minute); !cond(); Pass(Latency) {
		if time.Now().After(deadline) {
			w.T.Fatalf("never came about: %s", what)
		}
	}
}

// Pass lets time go by, and all that it brings about.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

var (
	Admin    = api.Caller{Name: "admin", Role: api.Admin}
	Operator = api.Caller{Name: "operator", Role: api.Operator}
	Viewer   = api.Caller{Name: "viewer", Role: api.Viewer}

	ErrDead = fmt.Errorf("drover is dead: %w", engine.ErrUnknown)
)

// Latency is how long each engine call takes, so that things happen in some order.
const Latency = 10 * time.Millisecond

// World is a host with a fake engine and a real store, on which drover boots, dies and boots again. Time is virtual.
type World struct {
	*Process
	T       *testing.T
	Fake    *enginetest.Fake
	Path    string
	Config  supervisor.Config // what the next boot adds to its parts
	Logs    SyncBuffer
	onBoot  func(*Process) // for what runs beside drover, and dials it
	onClose func()
	Calls   sync.WaitGroup // engine calls, which outlive the process that made them

	mu        sync.Mutex
	onCall    func(call string, do func() error) error
	onCommit  func(commit func() error) error
	violation string
}

// Run runs a test on a booted drover, and ends it by checking the invariants.
func Run(t *testing.T, test func(t *testing.T, w *World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := NewWorld(t, enginetest.NewFake())
		defer w.Close()
		test(t, w)
		w.CheckInvariants()
	})
}

// NewWorld boots a drover with an empty store. Most tests call Run instead.
func NewWorld(t *testing.T, fake *enginetest.Fake) *World {
	w := &World{T: t, Fake: fake, Path: storetest.PathInMemory(t)}
	w.Config.CheckpointDir = filepath.Join(filepath.Dir(w.Path), "checkpoints")
	fake.OnStart(w.CheckNeverTwice)
	w.Boot()
	return w
}

// Close ends everything in the world.
func (w *World) Close() {
	if w.Process != nil {
		w.Kill()
	}
	if w.onClose != nil {
		w.onClose()
	}
	w.Fake.Close()
	w.Calls.Wait()
	if w.T.Failed() {
		w.T.Log("drover's log:\n" + w.Logs.String())
	}
}

// Boot starts drover on the store and the engine as they are.
func (w *World) Boot() {
	w.T.Helper()
	p := &Process{}
	p.alive, p.Die = context.WithCancel(context.Background())
	p.serving, p.hangUp = context.WithCancel(context.Background())
	log := zerolog.New(&w.Logs).With().Timestamp().Logger()
	p.DB = Must(store.Open(w.Path, store.Options{Log: log, Commit: func(commit func() error) error { return w.commit(p, commit) }}))
	p.Audit = Must(audit.Open(p.DB, audit.Options{Log: log}))
	p.Locks = Must(locks.Open(p.DB, locks.Options{Log: log, Audit: p.Audit.Append}))
	cfg := w.Config
	cfg.Store, cfg.Locks, cfg.Audit, cfg.Log = p.DB, p.Locks, p.Audit, log
	cfg.Engine = mortalClient{w.Fake.Client(func(call string, do func() error) error { return w.call(p, call, do) }), p}
	p.Supervisor = Must(supervisor.New(cfg))
	w.Process = p
	p.Start()
	if w.onBoot != nil {
		w.onBoot(p)
	}
}

// Kill is `kill -9`.
func (w *World) Kill() {
	w.Die()
	w.LeaveGates()
	_ = w.ShutDown() // what waited in memory is lost, as it would be
}

// Terminate is SIGTERM.
func (w *World) Terminate() {
	w.T.Helper()
	if err := w.ShutDown(); err != nil {
		w.T.Errorf("shutting down: %v", err)
	}
}

// ShutDown is Terminate, with the error left to the caller.
func (w *World) ShutDown() error {
	p := w.Process
	w.Process = nil
	defer p.Die()
	p.hangUp()
	p.Close()
	p.Locks.Close()
	p.Audit.Close()
	return p.DB.Close()
}

// Crash kills drover and boots it again.
func (w *World) Crash() {
	w.T.Helper()
	w.Kill()
	w.Boot()
}

// SyncBuffer is text that several goroutines write.
type SyncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *SyncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *SyncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func RebootHost(w *World) {
	w.Kill()
	w.Fake.Reboot()
	w.Boot()
}
