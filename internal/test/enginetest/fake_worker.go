package enginetest

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

// WorkerCall is a worker that runs in the fake.
type WorkerCall struct {
	engine.Worker
	Disk           Disk // where its mounts really are, with OnDisk; none is really read-only
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Program makes run the program of the workers whose first argument is name. run returns the exit code, and may
// block and use the fake. When its container is killed, its context ends and its input and output fail;
// KillWorker then waits for it to return.
func (f *Fake) Program(name string, run func(context.Context, WorkerCall) int) {
	f.locked(func() { f.programs[name] = run })
}

// StartWorker is as engine.Docker's. A worker needs no image here, and OnStart does not hear of it.
func (c *Client) StartWorker(ctx context.Context, w engine.Worker) (engine.WorkerStream, error) {
	return read(ctx, c, "StartWorker", func() (engine.WorkerStream, error) {
		f := c.f
		b, err := f.createWorker(w)
		if err != nil {
			return nil, err
		}
		b.begin(engine.Running)
		b.StartedAt = f.stamp()
		f.announce(b, "start")

		s := &workerStream{id: b.ID, link: f.link, in: newPipe(), out: newPipe(), done: make(chan struct{})}
		b.working = s.done
		life, run := b.run.ctx, f.programs[cmp.Or(w.Args[:min(len(w.Args), 1)]...)]
		var stderr bytes.Buffer
		call := WorkerCall{w, f.diskOf(b), s.in, s.out, &stderr}
		f.workers.Go(func() {
			defer close(s.done)
			defer context.AfterFunc(ctx, func() { s.hangUp(engine.Interrupted(ctx)) })()
			defer context.AfterFunc(s.link, func() { s.hangUp(engine.ErrUnknown) })()
			defer context.AfterFunc(life, s.ended)()
			code := 2
			if run != nil {
				code = run(life, call)
			} else {
				stderr.WriteString("unknown command")
			}
			f.locked(func() {
				if b.hasProcess() {
					f.exit(b, code)
				}
				s.result = engine.WorkerError{Exit: b.ExitCode, Stderr: strings.TrimSpace(stderr.String())}
				if w.AutoRemove && f.containers[b.ID] == b {
					f.destroy(b)
				}
			})
			s.ended()
		})
		return s, nil
	})
}

func (f *Fake) createWorker(w engine.Worker) (*box, error) {
	id := f.newID()
	b := &box{serial: f.serial, files: files{}, Container: engine.Container{Policy: "no", Summary: engine.Summary{
		ID: id, Name: "drover-worker-" + id[:10], Status: engine.Created, Labels: merge(w.Labels, map[string]string{engine.WorkerLabel: "fake"}),
	}}}
	for _, m := range w.Mounts {
		if err := f.checkSource(m); err != nil {
			return nil, err
		}
		mount := spec.Mount{Type: "bind", Source: m.Volume + m.HostPath + m.OwnPath, Subpath: m.Subpath, Target: m.Target, ReadOnly: !m.Writable}
		if m.Volume != "" {
			mount.Type = "volume"
		}
		b.Mounts = append(b.Mounts, f.mountOf(mount))
	}
	slices.SortFunc(b.Mounts, func(a, b engine.Mount) int { return cmp.Compare(a.Target, b.Target) })
	if w.PIDsOf != "" {
		other := f.find(w.PIDsOf)
		if other == nil || !other.hasProcess() {
			return nil, refused("cannot join the PID namespace of a non running container: %s", w.PIDsOf)
		}
		b.Joins = []string{other.ID}
	}
	if other := f.find(w.NetworkOf); w.NetworkOf != "" && (other == nil || !other.hasProcess()) {
		return nil, refused("cannot join network of a non running container: %s", w.NetworkOf)
	}
	f.containers[id] = b
	f.announce(b, "create")
	return b, nil
}

func (f *Fake) checkSource(m engine.WorkerMount) error {
	if err := m.Validate(); err != nil {
		return err
	}
	if m.Volume != "" && f.volumes[m.Volume] == nil {
		return &engine.MissingSourceError{Source: m.Volume, Err: missing("volume", m.Volume)}
	}
	if m.Volume == "" && f.disk != "" && !m.Create {
		if _, err := os.Stat(f.realPath(m.HostPath + m.OwnPath)); err != nil {
			return engine.Refused("bind source path does not exist: " + m.HostPath + m.OwnPath)
		}
	}
	return nil
}

// Workers is as engine.Docker's.
func (c *Client) Workers(ctx context.Context, labels map[string]string) ([]engine.Summary, error) {
	return read(ctx, c, "Workers", func() ([]engine.Summary, error) {
		return c.f.list(func(b *box) bool {
			for name, value := range labels {
				if b.Labels[name] != value {
					return false
				}
			}
			return b.working != nil
		}), nil
	})
}

// KillWorker is as engine.Docker's.
func (c *Client) KillWorker(ctx context.Context, id string) error {
	return c.endWorker(ctx, "KillWorker", id, func(*box) {})
}

// RemoveWorker is as engine.Docker's.
func (c *Client) RemoveWorker(ctx context.Context, id string) error {
	return c.endWorker(ctx, "RemoveWorker", id, c.f.destroy)
}

func (c *Client) endWorker(ctx context.Context, call, id string, then func(*box)) error {
	_, err := ask(ctx, c, call, func(*struct{}) (func() error, error) {
		b, link := c.f.find(id), c.f.link
		if b == nil {
			return nil, nil
		}
		if b.working == nil {
			return nil, api.Errorf(api.Invalid, "container %s is not a worker of drover's", id)
		}
		c.f.kill(b)
		return func() error {
			err := await(ctx, link, b.working)
			c.f.locked(func() {
				if err == nil && c.f.containers[b.ID] == b {
					then(b)
				}
			})
			return err
		}, nil
	})
	return err
}
