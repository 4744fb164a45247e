package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// findCompose checks Compose's version, and installs it as `docker compose` for the programs that the
// benchmark runs. That is how users call it, and how `drover apply` does, for its config hashes.
func (b *bench) findCompose(ctx context.Context) error {
	version, err := output(b.command(ctx, b.compose, "version", "--short"))
	if err != nil {
		return err
	}
	if strings.HasPrefix(version, "1.") {
		return fmt.Errorf("%s is version %s: give -compose version 2 or later", b.compose, version)
	}
	fmt.Println("Compose", version)
	path, err := exec.LookPath(b.compose)
	if err != nil {
		return err
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	plugins := filepath.Join(b.dir, "cli-plugins")
	if err := os.Mkdir(plugins, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Symlink(path, filepath.Join(plugins, "docker-compose"))
}

func (f *fleet) composeUp(ctx context.Context, args ...string) error {
	_, err := output(f.command(ctx, "docker", append([]string{"compose", "-f", f.file, "up", "-d"}, args...)...))
	return err
}

// composed calls use with a new fleet that Compose runs, and removes it afterwards.
func (b *bench) composed(ctx context.Context, kind agentKind, use func(*fleet) error) error {
	return b.withFleet(ctx, b.agents, kind, func(f *fleet) error {
		if err := f.composeUp(ctx); err != nil {
			return err
		}
		return use(f)
	})
}
