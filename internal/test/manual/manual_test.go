// Package manual holds the docs to the code. It writes their tables of routes, commands, metrics and MCP tools, runs
// their Compose files through `apply --dry-run`, and checks that the commands which they show exist.
package manual

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/internal/server/notify"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor"
	"github.com/drover/drover/web"
)

const root = "../../.."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files lists the repository's files that match the patterns, by their paths from its root.
func files(patterns ...string) (names []string) {
	for _, pattern := range patterns {
		for _, path := range must(filepath.Glob(filepath.Join(root, pattern))) {
			names = append(names, must(filepath.Rel(root, path)))
		}
	}
	return names
}

// pages lists what users read. The changelog is left out, since it may name what is gone.
func pages() []string {
	return files("README.md", "SECURITY.md", "CONTRIBUTING.md", "docs/*.md", "examples/*/README.md")
}

func read(name string) string { return string(must(os.ReadFile(filepath.Join(root, name)))) }

var fenced = regexp.MustCompile("(?ms)^[ \t]*```(\\w*)\n(.*?)^[ \t]*```")

// block is a fenced block of code.
type block struct {
	language, text string
	line           int
}

func blocks(page string) (all []block) {
	for _, at := range fenced.FindAllStringSubmatchIndex(page, -1) {
		all = append(all, block{page[at[2]:at[3]], page[at[4]:at[5]], 1 + strings.Count(page[:at[0]], "\n")})
	}
	return all
}

// serve starts a drover on the fake engine, and returns its address and its admin token.
func serve(t *testing.T) (url, token string) {
	dir, log, docker := t.TempDir(), zerolog.Nop(), enginetest.NewFake()
	t.Cleanup(docker.Close)
	cfg := web.Config{Store: storetest.OpenAt(t, storetest.Path(t)), Log: log}
	cfg.Audit = must(audit.Open(cfg.Store, audit.Options{Log: log}))
	t.Cleanup(cfg.Audit.Close)
	cfg.Locks = must(locks.Open(cfg.Store, locks.Options{Log: log, Audit: cfg.Audit.Append}))
	t.Cleanup(cfg.Locks.Close)
	cfg.Auth = must(auth.Open(cfg.Store, cfg.Audit))
	token = must(cfg.Auth.ResetAdmin(filepath.Join(dir, "admin.token")))
	cfg.Notify = must(notify.New(cfg.Store, cfg.Audit, log, nil, ""))
	cfg.Supervisor = must(supervisor.New(supervisor.Config{
		Store: cfg.Store, Locks: cfg.Locks, Audit: cfg.Audit, Engine: docker.Client(nil), Log: log,
		AgentDir: t.TempDir(), CheckpointDir: filepath.Join(dir, "checkpoints"),
	}))
	cfg.Supervisor.Start()
	t.Cleanup(cfg.Supervisor.Close)

	server, listener := must(web.New(cfg)), must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		ok(t, <-served)
	})
	return "http://" + listener.Addr().String(), token
}
