package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/test/enginetest"
)

// stackFile takes the project's name. It has no x-drover key, and gives PostgreSQL its usual memory.
const stackFile = `
volumes: {db: {}}
services:
  db: {image: %[1]s-postgres, container_name: %[1]s-db, command: [-c, shared_buffers=128MB], volumes: ["db:` + enginetest.PostgresData + `"]}
  app: {image: %[1]s, container_name: %[1]s-app, depends_on: {db: {condition: service_healthy}}}
  worker: {image: %[1]s, container_name: %[1]s-worker, depends_on: {db: {condition: service_healthy}}}
`

// stack is an app and its worker, which share an image, and their PostgreSQL.
type stack struct{ *fleet }

// stackRow has drover run one stack, and Compose another for all the other ways.
func (b *bench) stackRow(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return errors.New("this row needs root, to copy a volume and to remove checkpoints")
	}
	if _, err := b.composeVersion(ctx); err != nil {
		return err
	}
	return b.withStack(ctx, func(composed stack) error {
		return b.withStack(ctx, func(supervised stack) error {
			d, err := b.startDrover(ctx)
			if err != nil {
				return err
			}
			defer d.stop()
			if err := errors.Join(d.run(ctx, "apply", "-f", supervised.file), composed.composeUp(ctx)); err != nil {
				return err
			}
			if err := errors.Join(supervised.fill(ctx), composed.fill(ctx)); err != nil {
				return err
			}
			saving := []*contender{
				supervised.upgrades("drover upgrade", func(ctx context.Context) error { return d.run(ctx, "upgrade") }),
				composed.upgrades("compose stop, rsync, up", composed.upAfterRsync),
			}
			for _, c := range saving { // the first copies
				if _, err := c.round(ctx); err != nil {
					return err
				}
			}
			return b.compare(ctx, []measure{{name: "the app's downtime, s"}, {name: "wall, s"}}, append(saving,
				composed.upgrades("compose stop app, pg_dump, up", composed.upAfterDump),
				composed.upgrades("compose up, with no copy", func(ctx context.Context) error { return composed.composeUp(ctx) }),
				composed.upgrades("bare stops and starts, with no copy", composed.bareRestart))...)
		})
	})
}

func (b *bench) withStack(ctx context.Context, use func(stack) error) error {
	return b.withFleet(ctx, 0, agentKind{}, func(f *fleet) error {
		archive, err := enginetest.PostgresArchive(f.name + "-postgres")
		if err != nil {
			return err
		}
		f.images = append(f.images, f.name+"-postgres")
		loaded, err := f.docker.ImageLoad(context.WithoutCancel(ctx), archive, client.ImageLoadWithQuiet(true))
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, loaded.Body)
		if err := errors.Join(err, loaded.Body.Close(), os.WriteFile(f.file, fmt.Appendf(nil, stackFile, f.name), 0o600)); err != nil {
			return err
		}
		return use(stack{f})
	})
}

func (s stack) inDatabase(ctx context.Context, args ...string) error {
	_, err := output(s.command(ctx, "docker", append([]string{"exec", s.name + "-db"}, args...)...))
	return err
}

func (s stack) fill(ctx context.Context) error {
	return s.inDatabase(ctx, "pgbench", "--initialize", "--quiet", "--scale", strconv.Itoa(s.scale))
}

// upgrades is a contender whose database takes 200 transactions before each upgrade.
func (s stack) upgrades(name string, upgrade func(context.Context) error) *contender {
	return &contender{name: name, round: func(ctx context.Context) ([]float64, error) {
		if err := errors.Join(s.inDatabase(ctx, "pgbench", "--no-vacuum", "--transactions", "200"), s.release(ctx)); err != nil {
			return nil, err
		}
		syscall.Sync()
		watch, cancel := context.WithCancel(ctx)
		defer cancel()
		filter := filters.NewArgs(filters.Arg("label", projectLabel+"="+s.name), filters.Arg("label", serviceLabel+"=app"),
			filters.Arg("event", string(events.ActionDie)), filters.Arg("event", string(events.ActionStart)))
		stream, broken := s.docker.Events(watch, events.ListOptions{Filters: filter})
		wall, err := seconds(func() error { return upgrade(ctx) })
		defer time.AfterFunc(time.Minute, cancel).Stop()
		at := map[events.Action]int64{}
		for err == nil && len(at) < 2 {
			select {
			case event := <-stream:
				at[event.Action] = event.TimeNano
			case err = <-broken:
			}
		}
		if err == nil {
			err = pause(ctx, settle)
		}
		return []float64{time.Duration(at[events.ActionStart] - at[events.ActionDie]).Seconds(), wall}, err
	}}
}

func (s stack) upAfterRsync(ctx context.Context) error {
	data, err := s.docker.VolumeInspect(ctx, s.name+"_db")
	if err == nil {
		err = s.runCompose(ctx, "stop")
	}
	if err == nil {
		_, err = output(s.command(ctx, "rsync", "--inplace", "--no-whole-file", "-aHAX", "--delete", data.Mountpoint+"/", filepath.Join(s.dir, "copy.postgres")))
	}
	if err != nil {
		return err
	}
	syscall.Sync()
	return s.composeUp(ctx)
}

func (s stack) upAfterDump(ctx context.Context) (err error) {
	file, err := os.Create(filepath.Join(s.dir, "postgres.dump"))
	if err != nil {
		return err
	}
	defer also(&err, file.Close)
	if err := s.runCompose(ctx, "stop", "app", "worker"); err != nil {
		return err
	}
	dump := s.command(ctx, "docker", "exec", s.name+"-db", "pg_dump", "-Fc")
	dump.Stdout, dump.Stderr = file, os.Stderr
	if err := errors.Join(dump.Run(), file.Sync()); err != nil {
		return err
	}
	return s.composeUp(ctx)
}

// bareRestart is the floor. It replaces nothing, and does not wait for the database to be ready.
func (s stack) bareRestart(ctx context.Context) error {
	stop := func(name string) error { return s.docker.ContainerStop(ctx, name, container.StopOptions{}) }
	start := func(name string) error { return s.docker.ContainerStart(ctx, name, container.StartOptions{}) }
	users, db := []string{"app", "worker"}, []string{"db"}
	for _, step := range []struct {
		do       func(string) error
		services []string
	}{{stop, users}, {stop, db}, {start, db}, {start, users}} {
		var group errgroup.Group
		for _, service := range step.services {
			group.Go(func() error { return step.do(s.name + "-" + service) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}
