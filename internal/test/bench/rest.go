package main

// The rows in this file measure a fleet at rest.

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"
	docker "github.com/docker/docker/client"
)

const mebibyte = 1 << 20

func (b *bench) applyRow(ctx context.Context) error {
	if err := b.findCompose(ctx); err != nil {
		return err
	}
	return b.supervised(ctx, b.agents, dockerDefault, func(d *drover, ours *fleet) error {
		return b.composed(ctx, dockerDefault, func(theirs *fleet) error {
			before, err := ours.containerIDs(ctx)
			if err != nil {
				return err
			}
			if err := b.compare(ctx, []measure{{name: "ms"}},
				b.timed("drover apply", func() error { return d.run(ctx, "apply", "-f", ours.file) }),
				b.timed("compose up -d", func() error { return theirs.composeUp(ctx) })); err != nil {
				return err
			}
			after, err := ours.containerIDs(ctx)
			if err == nil && !slices.Equal(before, after) {
				return errors.New("applying an unchanged project replaced a container")
			}
			return err
		})
	})
}

func (f *fleet) containerIDs(ctx context.Context) (ids []string, err error) {
	containers, err := f.docker.ContainerList(ctx, container.ListOptions{Filters: f.filter()})
	for _, c := range containers {
		ids = append(ids, c.ID)
	}
	slices.Sort(ids)
	return ids, err
}

// listRow reads both replies to the end, and decodes neither.
func (b *bench) listRow(ctx context.Context) error {
	return b.supervised(ctx, b.agents, dockerDefault, func(d *drover, _ *fleet) error {
		engine := b.docker.HTTPClient() // dials the engine, whatever the URL's host
		return b.compare(ctx, []measure{{name: "ms"}},
			b.timed("GET /agents", func() error { return d.list(ctx) }),
			b.timed("the engine's list", func() error {
				return get(ctx, engine, "http://"+docker.DummyHost+"/containers/json", http.Header{}, io.Discard)
			}))
	})
}

// idleRow watches the three servers through one window.
func (b *bench) idleRow(ctx context.Context) error {
	etcd, err := b.startEtcd(ctx)
	if err != nil {
		return err
	}
	defer etcd.stop()
	redis, err := b.startRedis(ctx)
	if err != nil {
		return err
	}
	defer redis.stop()
	return b.supervised(ctx, b.agents, dockerDefault, func(d *drover, _ *fleet) error {
		servers := []*server{d.server, etcd, redis}
		lines := []*contender{{name: "drover"}, {name: "etcd, empty"}, {name: "Redis, empty"}}
		if err := pause(ctx, settle); err != nil {
			return err
		}
		began, used := time.Now(), make([]float64, len(servers))
		for i, s := range servers {
			stat, err := s.stat()
			if err != nil {
				return err
			}
			used[i] = stat.CPUTime()
		}
		if err := pause(ctx, b.idle); err != nil {
			return err
		}
		for i, s := range servers {
			stat, err := s.stat()
			if err != nil {
				return err
			}
			status, err := s.status()
			if err != nil {
				return err
			}
			cpu := 100 * (stat.CPUTime() - used[i]) / time.Since(began).Seconds()
			lines[i].results = [][]float64{{float64(stat.ResidentMemory()) / mebibyte, float64(status.RssAnon) / mebibyte, cpu}}
		}
		return report([]measure{{name: "resident, MiB"}, {name: "not from files, MiB"}, {name: "% of a core"}}, lines...)
	})
}
