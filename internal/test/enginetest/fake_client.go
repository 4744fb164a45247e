package enginetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/engine"
)

// Client is one process's connection to a Fake. It has the methods of engine.Docker.
type Client struct {
	f         *Fake
	intercept func(call string, do func() error) error
}

// Client connects. intercept, which may be nil, wraps each call, named as its method. It may fail the call,
// delay it, fail after do, or keep do and run it later, as a call that lands after its client has died.
// A call whose context has already ended is not sent, so it never reaches intercept.
func (f *Fake) Client(intercept func(call string, do func() error) error) *Client {
	if intercept == nil {
		intercept = func(_ string, do func() error) error { return do() }
	}
	return &Client{f, intercept}
}

// ask runs fn under the lock. A call that takes time goes on in the function that fn returns.
func ask[T any](ctx context.Context, c *Client, call string, fn func(result *T) (rest func() error, err error)) (T, error) {
	if ctx.Err() != nil {
		return *new(T), engine.Interrupted(ctx)
	}
	var answer atomic.Pointer[T]
	err := c.intercept(call, func() (err error) {
		if err := c.f.admit(ctx, call); err != nil {
			return err
		}
		var result T
		var rest func() error
		c.f.locked(func() {
			if err = engine.ErrUnknown; c.f.link.Err() == nil {
				rest, err = fn(&result)
			}
		})
		if err == nil && rest != nil {
			err = rest()
		}
		answer.Store(&result)
		return err
	})
	if result := answer.Load(); err == nil && result != nil {
		return *result, nil
	}
	if ctx.Err() != nil && errors.Is(err, engine.ErrUnknown) {
		err = engine.Interrupted(ctx)
	}
	return *new(T), err
}

// read is ask for a call that answers at once.
func read[T any](ctx context.Context, c *Client, call string, fn func() (T, error)) (T, error) {
	return ask(ctx, c, call, func(result *T) (_ func() error, err error) {
		*result, err = fn()
		return nil, err
	})
}

// about is read for a call that names a container.
func about[T any](ctx context.Context, c *Client, call, id string, fn func(*box) (T, error)) (T, error) {
	return read(ctx, c, call, func() (T, error) {
		if b := c.f.find(id); b != nil {
			return fn(b)
		}
		return *new(T), missing("container", id)
	})
}

// change is about for a call with no result.
func (c *Client) change(ctx context.Context, call, id string, fn func(*box) error) error {
	_, err := about(ctx, c, call, id, func(b *box) (struct{}, error) { return struct{}{}, fn(b) })
	return err
}

// await waits for done, unless the caller leaves or the connection is lost first.
func await(ctx, link context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
		return engine.Interrupted(ctx)
	case <-link.Done():
	}
	if link.Err() != nil {
		return engine.ErrUnknown
	}
	return nil
}

// Close does nothing.
func (*Client) Close() error { return nil }

// Endpoint is no real address.
func (*Client) Endpoint() string { return "fake://engine" }

// Ping fails as soon as a shutdown has begun.
func (c *Client) Ping(ctx context.Context) (engine.Info, error) {
	return read(ctx, c, "Ping", func() (engine.Info, error) {
		if c.f.stopping {
			return engine.Info{}, engine.ErrUnknown
		}
		return engine.Info{Version: "fake", APIVersion: "1.41", Platform: "linux/amd64", Self: c.f.self}, nil
	})
}

// Boot is as engine.Docker's. It changes whenever connections were lost.
func (c *Client) Boot(ctx context.Context) (string, error) {
	return read(ctx, c, "Boot", func() (string, error) {
		if c.f.stopping {
			return "", engine.ErrUnknown
		}
		return fmt.Sprint("boot ", c.f.boots), nil
	})
}

// Events delivers each event some time after it happened, as a stream does.
func (c *Client) Events(ctx context.Context, handle func(engine.Event)) (<-chan error, error) {
	return read(ctx, c, "Events", func() (<-chan error, error) {
		f, link, done := c.f, c.f.link, make(chan error, 1)
		if f.stopping {
			return nil, engine.ErrUnknown
		}
		w := &watcher{wake: make(chan struct{}, 1)}
		f.watchers[w] = true
		f.workers.Go(func() {
			var err error
			for err == nil {
				err = await(ctx, link, w.wake)
				var events []engine.Event
				f.locked(func() {
					if !f.frozen {
						events, w.queue = w.queue, nil
					}
				})
				for _, e := range events { // what was sent before the connection broke still arrives
					if ctx.Err() == nil {
						handle(e)
					}
				}
			}
			f.locked(func() { delete(f.watchers, w) })
			done <- err
		})
		return done, nil
	})
}

// List is as engine.Docker's.
func (c *Client) List(ctx context.Context, names ...string) ([]engine.Summary, error) {
	return read(ctx, c, "List", func() ([]engine.Summary, error) {
		return c.f.list(func(b *box) bool { return len(names) == 0 || slices.Contains(names, b.Name) }), nil
	})
}

// Inspect is as engine.Docker's.
func (c *Client) Inspect(ctx context.Context, id string) (engine.Container, error) {
	return about(ctx, c, "Inspect", id, func(b *box) (engine.Container, error) { return b.snapshot(), nil })
}

// Start is as engine.Docker's.
func (c *Client) Start(ctx context.Context, id string) error {
	return c.change(ctx, "Start", id, func(b *box) error {
		if c.f.stopping {
			return engine.ErrUnknown
		}
		return c.f.start(b)
	})
}

// Stop is as engine.Docker's.
func (c *Client) Stop(ctx context.Context, id string, timeout time.Duration) error {
	_, err := ask(ctx, c, "Stop", func(*struct{}) (func() error, error) {
		if b := c.f.find(id); b != nil {
			whole := (timeout + time.Second - 1).Truncate(time.Second)
			if r, link := c.f.stop(b, whole), c.f.link; r != nil && r.ctx.Err() == nil {
				return func() error { return await(ctx, link, r.ctx.Done()) }, nil
			}
		}
		return nil, nil
	})
	return err
}

// Pause is as engine.Docker's.
func (c *Client) Pause(ctx context.Context, id string) error {
	return c.change(ctx, "Pause", id, func(b *box) error {
		if !b.hasProcess() {
			return refused("container %s is not running", b.ID)
		}
		c.f.pause(b)
		return nil
	})
}

// Unpause is as engine.Docker's.
func (c *Client) Unpause(ctx context.Context, id string) error {
	_, err := read(ctx, c, "Unpause", func() (none struct{}, _ error) {
		if b := c.f.find(id); b != nil {
			c.f.unpause(b)
		}
		return none, nil
	})
	return err
}

// Rename is as engine.Docker's on Docker 20.10: it waits for the next run of a container that is Restarting.
func (c *Client) Rename(ctx context.Context, id, name string) error {
	_, err := ask(ctx, c, "Rename", func(*struct{}) (func() error, error) {
		b := c.f.find(id)
		if b == nil || b.Status != engine.Restarting || b.Name == name {
			return nil, c.f.rename(id, name)
		}
		r, link := b.run, c.f.link
		return func() (err error) {
			if err = await(ctx, link, r.ctx.Done()); err == nil {
				c.f.locked(func() { err = c.f.rename(id, name) })
			}
			return err
		}, nil
	})
	return err
}

func (f *Fake) rename(id, name string) error {
	b := f.find(id)
	if b == nil {
		return missing("container", id)
	}
	if b.Name == name {
		return nil
	}
	if err := f.vacant(name); err != nil {
		return err
	}
	b.Name = name
	f.announce(b, "rename")
	return nil
}

func (f *Fake) vacant(name string) error {
	if holder := f.find(name); holder != nil {
		return fmt.Errorf("the container name %q is already in use by container %s: %w", name, holder.ID, engine.ErrConflict)
	}
	return nil
}

// Remove is as engine.Docker's.
func (c *Client) Remove(ctx context.Context, id string) error {
	_, err := read(ctx, c, "Remove", func() (none struct{}, err error) {
		switch b := c.f.find(id); {
		case b == nil:
		case b.Up():
			err = refused("you cannot remove a %s container %s", b.Status, b.ID)
		default:
			c.f.destroy(b)
		}
		return none, err
	})
	return err
}

// SetPolicy is as engine.Docker's.
func (c *Client) SetPolicy(ctx context.Context, id, policy string) error {
	return c.change(ctx, "SetPolicy", id, func(b *box) error {
		b.Policy = cmp.Or(policy, "no")
		return nil
	})
}

// Usage has every running container use a tenth of a core and 64 MiB.
func (c *Client) Usage(ctx context.Context, id string) (engine.Usage, error) {
	return about(ctx, c, "Usage", id, func(b *box) (engine.Usage, error) {
		if !b.hasProcess() || c.f.noMemory {
			return engine.Usage{Time: time.Now()}, nil
		}
		return engine.Usage{Time: time.Now(), CPU: time.Since(b.run.began) / 10, Memory: 64<<20 + b.run.leaked, MemoryLimit: 1 << 30}, nil
	})
}
