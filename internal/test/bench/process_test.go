package main

import (
	"os"
	"testing"

	docker "github.com/docker/docker/client"
)

func TestAProgramNamedByARelativePathRunsFromAnotherFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("peer", []byte("#!/bin/sh\necho \"$XDG_CACHE_HOME\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	b := &bench{dir: t.TempDir(), docker: &docker.Client{}}
	cmd := b.command(t.Context(), "./peer")
	cmd.Dir = b.dir
	if cache, err := output(cmd); err != nil || cache != b.dir {
		t.Fatalf("it gave %q, %v; want it to run with its cache in %s", cache, err, b.dir)
	}
}
