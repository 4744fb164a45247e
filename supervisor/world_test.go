package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
)

var (
	admin    = api.Caller{Name: "admin", Role: api.Admin}
	operator = api.Caller{Name: "operator", Role: api.Operator}
	viewer   = api.Caller{Name: "viewer", Role: api.Viewer}

	errDead = fmt.Errorf("drover is dead: %w", engine.ErrUnknown)
)

// latency is how long each engine call takes, so that things happen in some order.
const latency = 10 * time.Millisecond

// world is a host with a fake engine and a real store, on which drover boots, dies and boots again. Time is virtual.
type world struct {
	*process
	t       *testing.T
	fake    *enginetest.Fake
	path    string
	config  Config // what the next boot adds to its parts
	logs    syncBuffer
	onBoot  func(*process) // for what runs beside drover, and dials it
	onClose func()
	calls   sync.WaitGroup // engine calls, which outlive the process that made them

	mu        sync.Mutex
	onCall    func(call string, do func() error) error
	onCommit  func(commit func() error) error
	violation string
}

// process is one life of drover.
type process struct {
	*Supervisor
	db    *store.DB
	locks *locks.Manager
	audit *audit.Log
	die   func() // from this instant, it reaches neither the engine nor the disk

	alive   context.Context // ends at die
	serving context.Context // ends when it begins to shut down
	hangUp  func()
}

// inWorld runs a test on a booted drover, and ends it by checking the invariants.
func inWorld(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, enginetest.NewFake())
		defer w.close()
		test(t, w)
		w.checkInvariants()
	})
}

func newWorld(t *testing.T, fake *enginetest.Fake) *world {
	w := &world{t: t, fake: fake, path: storetest.PathInMemory(t)}
	fake.OnStart(w.checkNeverTwice)
	w.boot()
	return w
}

func (w *world) close() {
	if w.process != nil {
		w.kill()
	}
	if w.onClose != nil {
		w.onClose()
	}
	w.fake.Close()
	w.calls.Wait()
	if w.t.Failed() {
		w.t.Log("drover's log:\n" + w.logs.String())
	}
}

// intercept puts a function around every engine call from now on; nil removes it.
func (w *world) intercept(around func(call string, do func() error) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onCall = around
}

// interceptCommits does the same for the store's commits.
func (w *world) interceptCommits(around func(commit func() error) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onCommit = around
}

func (w *world) boot() {
	w.t.Helper()
	p := &process{}
	p.alive, p.die = context.WithCancel(context.Background())
	p.serving, p.hangUp = context.WithCancel(context.Background())
	log := zerolog.New(&w.logs).With().Timestamp().Logger()
	p.db = must(store.Open(w.path, store.Options{Log: log, Commit: func(commit func() error) error { return w.commit(p, commit) }}))
	p.audit = must(audit.Open(p.db, audit.Options{Log: log}))
	p.locks = must(locks.Open(p.db, locks.Options{Log: log, Audit: p.audit.Append}))
	cfg := w.config
	cfg.Store, cfg.Locks, cfg.Audit, cfg.Log = p.db, p.locks, p.audit, log
	cfg.Engine = mortalClient{w.fake.Client(func(call string, do func() error) error { return w.call(p, call, do) }), p}
	p.Supervisor = must(New(cfg))
	w.process = p
	p.Start()
	if w.onBoot != nil {
		w.onBoot(p)
	}
}

func (p *process) isDead() bool { return p.alive.Err() != nil }

func (w *world) commit(p *process, commit func() error) error {
	w.mu.Lock()
	around := w.onCommit
	w.mu.Unlock()
	unlessDead := func() error {
		if p.isDead() {
			return errDead
		}
		return commit()
	}
	if around == nil || p.isDead() {
		return unlessDead()
	}
	return around(unlessDead)
}

// call lets a stop go on in the engine after the process that asked for it has died.
func (w *world) call(p *process, call string, do func() error) error {
	w.mu.Lock()
	around := w.onCall
	w.mu.Unlock()
	if p.isDead() {
		return errDead
	}
	send := func() error {
		time.Sleep(latency)
		if call != "Stop" {
			return do()
		}
		answer := make(chan error, 1)
		w.calls.Go(func() { answer <- do() })
		select {
		case err := <-answer:
			return err
		case <-p.alive.Done():
			return errDead
		}
	}
	var err error
	if around == nil {
		err = send()
	} else {
		err = around(call, send)
	}
	if p.isDead() {
		return errDead
	}
	return err
}

// mortalClient cuts a process off from its workers when it dies. The workers themselves live on.
type mortalClient struct {
	*enginetest.Client
	process *process
}

func (c mortalClient) StartWorker(ctx context.Context, worker engine.Worker) (engine.WorkerStream, error) {
	stream, err := c.Client.StartWorker(ctx, worker)
	if err != nil {
		return nil, err
	}
	go func() {
		<-c.process.alive.Done()
		_ = stream.Close() // the fake's streams do not fail
	}()
	return mortalStream{stream, c.process}, nil
}

type mortalStream struct {
	engine.WorkerStream
	process *process
}

func (s mortalStream) Write(data []byte) (int, error) {
	if s.process.isDead() {
		return 0, errDead
	}
	return s.WorkerStream.Write(data)
}

func (s mortalStream) Read(data []byte) (int, error) {
	n, err := s.WorkerStream.Read(data)
	if s.process.isDead() {
		return 0, errDead
	}
	return n, err
}

func (s mortalStream) Wait(ctx context.Context) error {
	if s.process.isDead() {
		return errDead
	}
	return s.WorkerStream.Wait(ctx)
}

// kill is `kill -9`.
func (w *world) kill() {
	w.die()
	w.LeaveGates()
	_ = w.shutDown() // what waited in memory is lost, as it would be
}

// terminate is SIGTERM.
func (w *world) terminate() {
	w.t.Helper()
	if err := w.shutDown(); err != nil {
		w.t.Errorf("shutting down: %v", err)
	}
}

func (w *world) shutDown() error {
	p := w.process
	w.process = nil
	defer p.die()
	p.hangUp()
	p.Close()
	p.locks.Close()
	p.audit.Close()
	return p.db.Close()
}

// crash kills drover and boots it again.
func (w *world) crash() {
	w.t.Helper()
	w.kill()
	w.boot()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(errors.Join(errors.New("the test's setup failed"), err))
	}
	return value
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
