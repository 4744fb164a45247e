package roster

import (
	"context"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
)

const (
	relistEvery    = 30 * time.Second
	reconnectEvery = time.Second
	slowAnswer     = 2 * time.Second // with relistEvery and engine.PingTimeout, how soon a frozen engine is reported
)

// EngineWait is how long an operation that has begun waits for the engine to come back.
const EngineWait = 2 * time.Minute

// Watch starts a loop that keeps the observations fresh. It calls tried each time that it has connected or failed to.
func (r *Roster) Watch(group *tasks.Group, tried func()) {
	group.Loop(reconnectEvery, func(ctx context.Context, next *tasks.Next) {
		next.In(0)
		if err := r.stayConnected(ctx, tried); ctx.Err() == nil {
			r.setStatus(engine.Info{}, err)
			tried()
		}
	})
}

// stayConnected subscribes before it lists, so that nothing falls between the two.
func (r *Roster) stayConnected(ctx context.Context, connected func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	info, err := r.engine.Ping(ctx)
	if err != nil {
		return err
	}
	r.forgetEvents()
	broken, err := r.engine.Events(ctx, r.onEvent)
	if err != nil {
		return err
	}
	boot, err := r.engine.Boot(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.boot = boot
	r.mu.Unlock()
	if err := r.unlessFrozen(ctx, r.Refresh); err != nil {
		return err
	}
	r.setStatus(info, nil)
	connected()

	relist := time.NewTicker(relistEvery)
	defer relist.Stop()
	for err == nil {
		select {
		case <-r.wakeWatcher:
			err = r.unlessFrozen(ctx, r.catchUp)
		case <-relist.C:
			err = r.unlessFrozen(ctx, func(ctx context.Context) error { return r.refresh(ctx, r.longestUnseen()) })
		case err = <-broken:
			return api.Errorf(api.EngineUnavailable, "the Docker engine's event stream ended: %v", err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

// unlessFrozen pings the engine while work is slow, and gives up when a ping fails. A busy engine may take a minute
// over a listing, but only a frozen one leaves a ping unanswered.
func (r *Roster) unlessFrozen(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var result error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		result = tasks.Guard(r.log, func() error { return work(ctx) })
	}()
	for {
		select {
		case <-done:
			return result
		case <-time.After(slowAnswer):
		}
		if _, err := r.engine.Ping(ctx); err != nil && ctx.Err() == nil {
			cancel()
			<-done
			return err
		}
	}
}

// forgetEvents drops the events from before an outage, since an engine's shutdown sends the same ones as `docker stop`.
func (r *Roster) forgetEvents() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.traces)
	r.heardFrom = time.Now()
	r.looks++
	for _, s := range r.tracked {
		s.event = r.looks
	}
}

// onEvent only marks things dirty, since the engine drops the events of a slow subscriber.
func (r *Roster) onEvent(ev engine.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ev.Image {
		r.imagesDirty = true
		trySend(r.wakeWatcher)
		return
	}
	s := r.trackedFor(ev)
	if s == nil {
		return
	}
	if r.traces[ev.ID] == nil {
		r.traces[ev.ID] = &trace{heardFrom: r.heardFrom}
	}
	r.traces[ev.ID].add(ev, s.seen.withID(ev.ID), s.agent.StoppedByDrover, r.booted)
	r.looks++
	s.event = r.looks
	trySend(r.wakeWatcher)
}

func (r *Roster) trackedFor(ev engine.Event) *trackedAgent {
	if s := r.tracked[strings.TrimSuffix(strings.TrimSuffix(ev.Name, SuffixNew), SuffixParked)]; s != nil {
		return s
	}
	for _, s := range r.tracked {
		if s.agent.Container == ev.ID || s.seen.Foreign != nil && s.seen.Foreign.ID == ev.ID {
			return s
		}
	}
	return nil
}

func (r *Roster) catchUp(ctx context.Context) error {
	r.mu.Lock()
	var dirty []string
	for name, s := range r.tracked {
		if s.event > s.look && !r.changing[name] {
			dirty = append(dirty, name)
		}
	}
	images := r.imagesDirty
	r.mu.Unlock()

	if err := r.lookAt(ctx, dirty, r.Look); err != nil || !images {
		return err
	}
	return r.listImages(ctx)
}

// Status is the state of the connection to the engine.
func (r *Roster) Status() api.EngineStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.status
	status.Endpoint = r.engine.Endpoint()
	return status
}

// NeedEngine refuses a request that could only fail.
func (r *Roster) NeedEngine() error {
	if status := r.Status(); !status.OK {
		return api.Errorf(api.EngineUnavailable, "the Docker engine is unreachable, so nothing was changed. %s", status.Error)
	}
	return nil
}

// AwaitEngine lets a resumed operation outlast an engine that boots more slowly than drover.
func (r *Roster) AwaitEngine(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, EngineWait, api.Errorf(api.EngineUnavailable,
		"the Docker engine did not come back within %s; once it is back, drover repairs what it finds, and you can ask again", EngineWait))
	defer cancel()
	return r.Await(ctx, func() (bool, error) { return r.Status().OK, nil })
}

// EngineStaysUp is how long the engine must stay up before an exit is believed to be what it looks like.
// A shutdown of the engine looks like `docker stop`, and one of the host like a job's end.
const EngineStaysUp = 3 * time.Second

// EngineStayedUp reports whether the engine answers, and has not restarted since the roster subscribed to its events.
// An answer alone proves nothing, since systemd's socket keeps a call waiting through a restart.
func (r *Roster) EngineStayedUp(ctx context.Context) bool {
	boot, err := r.engine.Boot(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	return err == nil && boot == r.boot
}

// Self returns the ID of the container that drover runs in, if any.
func (r *Roster) Self() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.self
}

func (r *Roster) setStatus(info engine.Info, err error) {
	r.mu.Lock()
	was := r.status.Health
	if err == nil {
		r.self = info.Self
		r.status = api.EngineStatus{Health: api.Health{OK: true}, Version: info.Version, APIVersion: info.APIVersion}
	} else {
		r.status.OK, r.status.Error = false, err.Error()
		if was.Since == nil {
			r.status.Since = new(time.Now().UTC())
		}
	}
	r.mu.Unlock()

	entry := api.Entry{Actor: api.System, Action: api.ActionEngine}
	switch {
	case err == nil:
		r.log.Info().Str("endpoint", r.engine.Endpoint()).Str("version", info.Version).Msg("connected to the Docker engine")
		if was.Since != nil {
			entry.Outcome = api.Available
			r.audit.Record(entry)
		}
	case was.Since == nil:
		r.log.Error().Err(err).Msg("the Docker engine is unreachable; drover repairs nothing until it is back")
		entry.Outcome, entry.Details.Message = api.Unavailable, err.Error()
		r.audit.Record(entry)
	case was.Error == err.Error():
		return
	}
	r.changed.Notify()
}
