// Command bench runs drover beside its peers, in interleaved rounds, and prints the ratios.
// It needs Linux and a local Docker engine. docs/performance.md has the method.
//
// It is a module of its own, so that the clients of its peers are not among drover's dependencies.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	docker "github.com/docker/docker/client"
)

const module = "github.com/drover/drover"

// bench is what every row shares.
type bench struct {
	drover, compose, etcd, redis, nginx string // programs
	baseline                            string // another drover, if any
	rounds, agents, files, scale        int
	burst, idle, soak                   time.Duration

	dir    string // holds every file that the run makes
	docker *docker.Client
}

type row struct {
	name, about string
	run         func(*bench, context.Context) error
}

var rows = []row{
	{"upgrade-fast-check", "an upgrade with a health check that has start_interval, beside Compose and bare engine calls; needs Engine 25",
		upgradeRow(agentKind{interval: defaultInterval, startInterval: time.Second})},
	{"upgrade-slow-start", "the same with agents that are ready after 3 s",
		upgradeRow(agentKind{interval: defaultInterval, startInterval: time.Second, readyAfter: 3 * time.Second})},
	{"upgrade-30s", "an upgrade with Docker's default health check, every 30 s", upgradeRow(dockerDefault)},
	{"upgrade-1s", "an upgrade with a health check every second", upgradeRow(agentKind{interval: time.Second})},
	{"upgrade-defaults", "an upgrade of agents with a volume, a port and no settings, beside Compose and the defaults turned off", (*bench).defaultsRow},
	{"stack", "an upgrade of an app and its worker on PostgreSQL, beside Compose with rsync, with pg_dump and alone", (*bench).stackRow},
	{"apply", "applying an unchanged project, beside Compose", (*bench).applyRow},
	{"list", "GET /agents, beside the engine's container list", (*bench).listRow},
	{"leases", "leases, beside etcd, Redis and a bare Echo handler", (*bench).leasesRow},
	{"idle", "memory and CPU at rest, beside etcd and Redis", (*bench).idleRow},
	{"scale", "boot, listing and upgrade with ten times the agents", (*bench).scaleRow},
	{"checkpoint", "what saving and restoring an agent's data add to its downtime, beside rsync, tar and restic", (*bench).checkpointRow},
	{"checkpoint-scale", "checkpoints of ten times the files", (*bench).checkpointScaleRow},
	{"backup", "a backup with data, beside tar, and what it adds to a restic repository", (*bench).backupRow},
	{"gateway", "the model gateway, beside a direct call, a bare Go proxy and nginx", (*bench).gatewayRow},
	{"soak", "restarts, leases and streams for a long time; runs only when named", (*bench).soakRow},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if address := os.Getenv(echoAddress); address != "" {
		return serveEcho(ctx, address)
	}
	if address := os.Getenv(proxyAddress); address != "" {
		return serveProxy(ctx, address)
	}

	b := &bench{}
	flag.StringVar(&b.drover, "drover", "", "drover's `program` (default: built from this tree)")
	flag.StringVar(&b.compose, "compose", "docker-compose", "Compose's `program`; most rows need version 2 or later")
	flag.StringVar(&b.etcd, "etcd", "etcd", "etcd's `program`")
	flag.StringVar(&b.redis, "redis", "redis-server", "Redis's `program`")
	flag.StringVar(&b.nginx, "nginx", "nginx", "nginx's `program`")
	flag.StringVar(&b.baseline, "baseline", "", "an older drover's `program`, whose upgrade the checkpoint row times too")
	flag.IntVar(&b.files, "files", 24_600, "files in the checkpoint rows' data, whose database grows with them")
	flag.IntVar(&b.scale, "scale", 40, "size of the stack row's database, as pgbench -s takes it")
	flag.IntVar(&b.rounds, "rounds", 3, "rounds of each comparison")
	flag.IntVar(&b.agents, "agents", 20, "agents in a fleet")
	flag.DurationVar(&b.burst, "burst", 3*time.Second, "length of one round of requests")
	flag.DurationVar(&b.idle, "idle", time.Minute, "how long the idle row watches")
	flag.DurationVar(&b.soak, "soak", 30*time.Minute, "how long the soak row lasts")
	flag.Usage = usage
	flag.Parse()
	if min(b.rounds, b.agents, b.scale) < 1 || min(b.burst, b.idle, b.soak) < time.Millisecond {
		return errors.New("counts and durations must be above zero")
	}
	if b.files <= changedRows {
		return fmt.Errorf("-files must be above %d", changedRows)
	}
	chosen, err := choose(flag.Args())
	if err != nil {
		return err
	}

	if b.dir, err = os.MkdirTemp("", "drover-bench-"); err != nil {
		return err
	}
	defer also(&err, func() error { return os.RemoveAll(b.dir) })
	if err := b.prepare(ctx); err != nil {
		return err
	}
	for _, r := range chosen {
		began := time.Now()
		fmt.Printf("\n== %s: %s\n", r.name, r.about)
		limited, cancel := context.WithTimeout(ctx, b.limit())
		if failure := r.run(b, limited); failure != nil {
			fmt.Println("failed:", failure)
			err = errors.Join(err, fmt.Errorf("%s failed", r.name))
		}
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		fmt.Printf("(took %s)\n", time.Since(began).Round(time.Second))
	}
	return err
}

func usage() {
	fmt.Fprint(os.Stderr, "Usage: go run -C internal/test/bench . [flags] [row]...\n\nRows:\n")
	for _, r := range rows {
		fmt.Fprintf(os.Stderr, "  %-19s %s\n", r.name, r.about)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
}

func choose(names []string) (chosen []row, err error) {
	if len(names) == 0 {
		return rows[:len(rows)-1], nil
	}
	for _, name := range names {
		i := slices.IndexFunc(rows, func(r row) bool { return r.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no row %q: -h lists them, and flags go before rows", name)
		}
		chosen = append(chosen, rows[i])
	}
	return chosen, nil
}

// limit ends a row that hangs. It is far above what any row needs.
func (b *bench) limit() time.Duration {
	return b.soak + b.idle + time.Duration(b.rounds)*(10*b.burst+time.Duration(b.agents)*time.Minute)
}

// prepare finds the engine and builds the programs that come from this tree.
func (b *bench) prepare(ctx context.Context) (err error) {
	if b.docker, err = docker.NewClientWithOpts(docker.FromEnv, docker.WithAPIVersionNegotiation()); err != nil {
		return err
	}
	engine, err := b.docker.Info(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%d cores, %s, Docker Engine %s (%s), %d other containers running\n",
		runtime.NumCPU(), runtime.Version(), engine.ServerVersion, engine.Driver, engine.ContainersRunning)
	if b.drover == "" {
		b.drover = filepath.Join(b.dir, "drover")
		if err := build(ctx, b.drover, module); err != nil {
			return err
		}
	}
	return build(ctx, filepath.Join(b.rootfs(), "agent"), agentPackage)
}

func build(ctx context.Context, program, pkg string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", program, pkg)
	cmd.Dir = "../../.." // drover's own module, so that it is built with its own dependencies
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(cmd)
	return err
}

// also runs a deferred clean-up and adds its error to the function's own.
func also(err *error, cleanUp func() error) { *err = errors.Join(*err, cleanUp()) }
