package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
)

// backupRow times a backup with data into a file, beside tar. Both are synced. It then pipes backups to restic.
func (b *bench) backupRow(ctx context.Context) error {
	data, err := b.newDataSet(ctx)
	if err != nil {
		return err
	}
	file := filepath.Join(b.dir, "backup.tar")
	timed := func(name string, write func() error) *contender {
		return &contender{name: name, round: func(ctx context.Context) ([]float64, error) {
			if err := errors.Join(os.RemoveAll(file), data.change(ctx)); err != nil {
				return nil, err
			}
			syscall.Sync()
			took, err := seconds(write)
			return []float64{took}, err
		}}
	}
	return b.withKeeper(ctx, data.path, true, func(k *keeper) error {
		if err := k.save(ctx); err != nil {
			return err
		}
		err := b.compare(ctx, []measure{{name: "backup, s"}},
			timed("tar", func() error {
				_, err := output(b.command(ctx, "sh", "-c", `tar -cf "$0" -C "$1" . && sync "$0"`, file, data.path))
				return err
			}),
			timed("drover", func() error { return k.run(ctx, "backup", "--data", file) }))
		if err != nil {
			return err
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", k.cmd.Process.Pid))
		if err != nil {
			return err
		}
		fmt.Printf("\nthe server's memory peaked at %s\n", regexp.MustCompile(`VmHWM:\s*(.*)`).FindSubmatch(status)[1])
		return k.intoRestic(ctx, data)
	})
}

// intoRestic prints what later backups add to a repository, and what they would with restic reading the files itself.
func (k *keeper) intoRestic(ctx context.Context, data *dataSet) error {
	for _, way := range []struct{ name, line string }{
		{"drover", `"$0" backup --data - | restic backup --stdin`},
		{"restic alone", `restic backup "$1"`},
	} {
		repository := filepath.Join(k.bench.dir, "repository")
		var used []float64
		for _, step := range []struct {
			line    string
			changes bool
		}{{"restic init && " + way.line, false}, {way.line, false}, {way.line, true}} {
			if step.changes {
				if err := data.change(ctx); err != nil {
					return err
				}
			}
			cmd := k.bench.command(ctx, "bash", "-o", "pipefail", "-c", step.line, k.bench.drover, data.path)
			cmd.Env = append(cmd.Env, "DROVER_URL=http://"+k.address, "DROVER_TOKEN="+k.token,
				"RESTIC_REPOSITORY="+repository, "RESTIC_PASSWORD=bench", "RESTIC_CACHE_DIR="+repository+".cache")
			_, err := output(cmd)
			size, failed := diskUse(repository)
			if err := errors.Join(err, failed); err != nil {
				return err
			}
			used = append(used, size)
		}
		fmt.Printf("%s: the first backup takes %s MB in restic; the same data again adds %.1f%%, and the changed data %.1f%%\n",
			way.name, figure(used[0]/1e6), 100*(used[1]-used[0])/used[0], 100*(used[2]-used[1])/used[0])
		if err := os.RemoveAll(repository); err != nil {
			return err
		}
	}
	return nil
}
