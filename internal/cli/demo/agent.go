package demo

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

type role struct {
	verb     string
	capacity int // how many tasks fill its context
}

var roles = map[string]role{"scout": {"researching", 10}, "writer": {"drafting a note on", 16}, "reviewer": {"checking the note on", 22}}

var topics = []string{"tide tables", "sheepdog whistles", "old drove roads", "the price of wool", "river crossings", "winter pasture"}

// sharedLock is what the agents take turns at.
const sharedLock = "notebook"

// agent pretends to think, and is real in all else: it does through the API what any agent would.
type agent struct {
	role
	name    string
	api     *client.Client
	log     *log.Logger
	done    int // tasks, its predecessors' included
	context int // tasks that it remembers
}

// Work is the life of a demo agent. It returns when ctx ends.
func Work(ctx context.Context, c *client.Client, name string, out *log.Logger) error {
	a := &agent{role: roles[os.Getenv("DEMO_ROLE")], name: name, api: c, log: out}
	a.log.Printf("starting build %s", os.Getenv("DEMO_BUILD"))
	var err error
	if a.done, err = openMemory(); err != nil {
		return err
	}
	a.log.Printf("opened my memory: format %s, with %d tasks on record", knownFormat, a.done)
	switch Release(os.Getenv("DEMO_RELEASE")) {
	case Broken:
		return errors.New("cannot load /etc/agent/model.toml: this build is broken on purpose")
	case Stuck:
		a.log.Print("waiting for a plugin that will never load: this build is stuck on purpose")
		<-ctx.Done()
		return nil
	case Migrating:
		a.log.Print("migrating my memory to format 2, which older builds refuse")
		return errors.Join(migrateMemory(), errors.New("this build crashes after its migration, on purpose"))
	}
	status, err := serveStatus(name)
	if err != nil {
		return err
	}
	defer status.Close() //nolint:errcheck // the process ends next
	for rest := time.Duration(0); client.Sleep(ctx, rest); rest = between(time.Second, 3*time.Second) {
		rolling, err := a.handOver(ctx)
		if err == nil && !rolling {
			err = a.task(ctx)
		}
		switch {
		case api.CodeOf(err) == api.Draining:
			a.log.Print("drover is draining me, so I begin no new task")
		case err != nil && ctx.Err() == nil:
			a.log.Printf("will try again: %v", err)
		}
	}
	a.log.Print("stopping")
	return nil
}

func (a *agent) task(ctx context.Context) (err error) {
	hold := api.BusyRequest{Hold: fmt.Sprintf("task-%d", a.done+1), TTL: api.Duration(time.Minute)}
	if _, err := a.api.Busy(ctx, a.name, hold); err != nil {
		return err
	}
	defer func() {
		_, failed := a.api.Idle(ctx, a.name, hold)
		err = errors.Join(err, failed)
	}()
	doing := a.verb + " " + topics[rand.N(len(topics))]
	a.log.Printf("task %d: %s", a.done+1, doing)
	if err := a.ask(ctx, doing); err != nil {
		return err
	}
	if !client.Sleep(ctx, between(time.Second, 2*time.Second)) {
		a.log.Printf("task %d was cut off", a.done+1)
		return ctx.Err()
	}
	lease, err := a.api.Acquire(ctx, api.AcquireRequest{Key: sharedLock, TTL: api.Duration(10 * time.Second), Wait: api.Duration(10 * time.Second)})
	if err != nil {
		return err
	}
	a.log.Printf("task %d: writing in the shared %s, fence %d", a.done+1, sharedLock, lease.Fence)
	client.Sleep(ctx, time.Second)
	if _, err := a.api.Release(ctx, api.ReleaseRequest{Key: sharedLock, Token: lease.Token}); err != nil {
		return err
	}
	a.done++
	a.context++
	a.log.Printf("task %d done; context %d%% full", a.done, a.full())
	return errors.Join(addToJournal(doing), a.remember("I have just finished "+doing))
}

func (a *agent) full() int { return 100 * a.context / max(a.capacity, 1) }

func between(least, most time.Duration) time.Duration { return least + rand.N(most-least) }
