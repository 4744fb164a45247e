package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/docker/docker/api/types/events"
)

// keeper is a drover whose one agent has a folder of the host as its data.
type keeper struct {
	*drover
	fleet *fleet
	agent string
}

// withKeeper calls use with a new drover and its agent, which has no checkpoint yet and ignores its stop signal.
func (b *bench) withKeeper(ctx context.Context, data string, checkpoints bool, use func(*keeper) error) error {
	if os.Geteuid() != 0 {
		return errors.New("this row needs root, to measure and remove checkpoints")
	}
	return b.withFleet(ctx, 1, dockerDefault, func(f *fleet) (err error) {
		d, err := b.startDrover(ctx)
		if err != nil {
			return err
		}
		defer also(&err, func() error { return os.RemoveAll(d.dir) })
		defer d.stop()
		apply := func(settings string) error {
			file := fmt.Appendf(nil, `{name: %s, services: {%s: {image: %[1]s, pull_policy: never, network_mode: none, volumes: [%[3]q],
				environment: {AGENT_STOP_TAKES: 1h}, stop_grace_period: 30s, x-drover: {min_uptime: 100ms, %s}}}}`,
				f.name, f.services[0], data+":/data", settings)
			if err := os.WriteFile(f.file, file, 0o600); err != nil {
				return err
			}
			return d.run(ctx, "apply", "-f", f.file)
		}
		if err = apply(""); err == nil && checkpoints {
			err = apply("checkpoint: true")
		}
		if err != nil {
			return err
		}
		return use(&keeper{d, f, f.name + "-" + f.services[0] + "-1"})
	})
}

// replace runs a command that replaces the agent's container, and gives the agent's downtime. lastWrites runs
// once the agent is told to stop, so that what it changes falls between a checkpoint's two passes.
func (k *keeper) replace(ctx context.Context, lastWrites func(context.Context) error, args ...string) ([]float64, error) {
	syscall.Sync()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, broken := k.fleet.docker.Events(ctx, events.ListOptions{Filters: k.fleet.filter()})
	ended := make(chan error, 1)
	go func() { ended <- k.run(ctx, args...) }()

	down, told := newDowntimes(), false
	for running := true; running || len(down.ended) == 0; {
		var err error
		select {
		case event := <-stream:
			if down.see(event); event.Action == events.ActionKill && !told {
				told = true
				err = errors.Join(lastWrites(ctx), k.fleet.docker.ContainerKill(ctx, event.Actor.ID, "KILL"))
			}
		case err = <-ended:
			running = false
		case err = <-broken:
		}
		if err != nil {
			return nil, err
		}
	}
	return down.seconds(), nil
}

// upgrades is a contender whose agent changes its data before the upgrade, and again as it stops.
func (k *keeper) upgrades(name string, change func(context.Context) error) *contender {
	return &contender{name: name, round: func(ctx context.Context) ([]float64, error) {
		if err := errors.Join(change(ctx), k.fleet.release(ctx)); err != nil {
			return nil, err
		}
		return k.replace(ctx, change, "upgrade")
	}}
}

// restores is upgrades with a restore of the newest checkpoint in place of the new image.
func (k *keeper) restores(name string, change func(context.Context) error) *contender {
	return &contender{name: name, round: func(ctx context.Context) ([]float64, error) {
		list, err := k.client.Checkpoints(ctx, k.agent)
		if err = errors.Join(err, change(ctx)); err != nil {
			return nil, err
		}
		return k.replace(ctx, change, "checkpoint", "restore", k.agent, list.Items[0].ID)
	}}
}

func (k *keeper) save(ctx context.Context) error { return k.run(ctx, "checkpoint", "create", k.agent) }

// saveTwice prints what a second checkpoint of the same data adds to the disk.
func (k *keeper) saveTwice(ctx context.Context) error {
	var used [2]float64
	for i := range used {
		err := k.save(ctx)
		if err == nil {
			used[i], err = diskUse(filepath.Join(k.dir, "checkpoints"))
		}
		if err != nil {
			return err
		}
	}
	fmt.Printf("a checkpoint takes %s MB, and a second of the same data %.2f%% more, folders aside\n", figure(used[0]/1e6), 100*(used[1]/used[0]-1))
	return nil
}

// copiers are the tools that would copy a stopped agent's data. Each has made a copy before, and each copy is synced.
func (s *dataSet) copiers(ctx context.Context) (tools []*contender, err error) {
	to := filepath.Join(s.dir, "copy")
	restic := []string{"restic", "--quiet", "--repo", to + ".restic", "--password-command", "echo bench"}
	if _, err := output(s.command(ctx, restic[0], append(restic[1:], "init")...)); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"rsync", "--inplace", "--no-whole-file", "-aHAX", "--delete", "--modify-window=-1", s.path + "/", to},
		{"tar", "-cf", to + ".tar", "-C", s.path, "."},
		slices.Concat(restic, []string{"backup", s.path}),
	} {
		copyData := func() error {
			defer syscall.Sync()
			_, err := output(s.command(ctx, args[0], args[1:]...))
			return err
		}
		if err := copyData(); err != nil {
			return nil, err
		}
		tools = append(tools, &contender{name: args[0], round: func(ctx context.Context) ([]float64, error) {
			syscall.Sync()
			if err := s.change(ctx); err != nil {
				return nil, err
			}
			took, err := seconds(copyData)
			return []float64{took}, err
		}})
	}
	return tools, nil
}

// checkpointRow gives what saving and restoring cost as differences between the downtimes of real replacements.
func (b *bench) checkpointRow(ctx context.Context) error {
	data, err := b.newDataSet(ctx)
	if err != nil {
		return err
	}
	tools, err := data.copiers(ctx)
	if err != nil {
		return err
	}
	unchanged := func(context.Context) error { return nil }
	other := filepath.Join(b.dir, "other-data") // a restore would leave a shared folder alone
	return b.withKeeper(ctx, data.path, true, func(with *keeper) error {
		if err := with.saveTwice(ctx); err != nil {
			return err
		}
		return b.withKeeper(ctx, other, false, func(without *keeper) error {
			plain := without.upgrades("upgrade without checkpoint", unchanged)
			saving, restoring := with.upgrades("upgrade with checkpoint", data.change), with.restores("restore, which saves too", data.change)
			compare := func(more ...*contender) error {
				return b.compare(ctx, []measure{{name: "downtime or copy, s"}}, slices.Concat([]*contender{plain, saving, restoring}, more, tools)...)
			}
			if b.baseline == "" {
				err = compare()
			} else {
				older := *b
				older.drover = b.baseline
				err = older.withKeeper(ctx, other, false, func(k *keeper) error { return compare(k.upgrades("upgrade by -baseline", unchanged)) })
			}
			if err != nil {
				return err
			}
			fmt.Println()
			return report([]measure{{name: "added downtime, s"}},
				slices.Concat(tools, []*contender{difference("drover, saving", saving, plain), difference("drover, restoring", restoring, saving)})...)
		})
	})
}

// difference is how much longer one contender took than another, round by round.
func difference(name string, longer, shorter *contender) *contender {
	c := &contender{name: name}
	for round, result := range longer.results {
		c.results = append(c.results, []float64{result[0] - shorter.results[round][0]})
	}
	return c
}
