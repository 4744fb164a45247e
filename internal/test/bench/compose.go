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

// findCompose checks Compose's version, and installs it as `docker compose`, which is how `drover apply` calls it
// for its config hashes.
func (b *bench) findCompose(ctx context.Context) error {
	version, err := b.composeVersion(ctx)
	if err != nil {
		return err
	}
	if strings.HasPrefix(version, "1.") {
		return fmt.Errorf("%s is version %s: give -compose version 2 or later", b.compose, version)
	}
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

// composeVersion prints it too.
func (b *bench) composeVersion(ctx context.Context) (string, error) {
	version, err := output(b.command(ctx, b.compose, "version", "--short"))
	if err == nil {
		fmt.Println("Compose", version)
	}
	return version, err
}

func (f *fleet) runCompose(ctx context.Context, args ...string) error {
	_, err := output(f.command(ctx, f.compose, append([]string{"-f", f.file}, args...)...))
	return err
}

func (f *fleet) composeUp(ctx context.Context, args ...string) error {
	return f.runCompose(ctx, append([]string{"up", "-d"}, args...)...)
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
