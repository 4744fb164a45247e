package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// loseHost stops drover, removes every container, network, volume and image of the test, and goes on with a second,
// empty data directory.
func (s *server) loseHost() {
	s.t.Helper()
	s.terminate()
	ctx, named := s.t.Context(), filters.NewArgs(filters.Arg("name", s.project))
	agents := s.containers()
	enginetest.RemoveContainers(s.t, s.docker, filters.Arg("label", "drover.instance="+s.instance))
	for _, c := range agents {
		if _, err := s.docker.ImageRemove(ctx, c.ImageID, image.RemoveOptions{Force: true}); !cerrdefs.IsNotFound(err) {
			check(s.t, err)
		}
	}
	networks, err := s.docker.NetworkList(ctx, network.ListOptions{Filters: named})
	check(s.t, err)
	for _, n := range networks {
		_ = s.docker.NetworkRemove(ctx, n.ID) // see removeAll
	}
	volumes, err := s.docker.VolumeList(ctx, volume.ListOptions{Filters: named})
	check(s.t, err)
	for _, v := range volumes.Volumes {
		// The engine may still be creating the worker of a backup that the shutdown has cut.
		eventually(s.t, v.Name+" is removed", func() bool {
			enginetest.RemoveContainers(s.t, s.docker, filters.Arg("volume", v.Name))
			return s.docker.VolumeRemove(ctx, v.Name, true) == nil
		})
	}
	check(s.t, os.RemoveAll(s.dir))
	s.dir += "2"
}

// useRestic makes a repository, which restic finds from then on.
func (s *server) useRestic() {
	s.t.Helper()
	if _, err := exec.LookPath("restic"); err != nil {
		enginetest.Missing(s.t, "restic: apt install restic")
	}
	s.env = append(s.env, "RESTIC_REPOSITORY="+filepath.Join(filepath.Dir(s.dir), "repository"), "RESTIC_PASSWORD=test")
	s.shell("restic init").expect(s.t, 0)
}

// shell runs a line of bash, in which drover finds this server.
func (s *server) shell(line string) result {
	s.t.Helper()
	like, cmd := s.command(), exec.Command("bash", "-o", "pipefail", "-c", line)
	cmd.Dir, cmd.Env = like.Dir, like.Env
	return runCommand(s.t, cmd)
}

func (s *server) backupStatus() api.BackupStatus {
	s.t.Helper()
	status, err := s.api.Status(s.t.Context())
	check(s.t, err)
	return status.Backup
}

func (s *server) awaitRunning(services ...string) {
	s.t.Helper()
	for _, service := range services {
		eventually(s.t, service+" runs", func() bool { return s.agent(service).State == api.StateRunning })
	}
}

func (s *server) expectFile(service, path, content string) {
	s.t.Helper()
	if r := s.exec(s.name(service), enginetest.Agent, "cat", path); r.stdout != content {
		s.t.Errorf("%s of %s should hold %q: %s", path, service, content, r)
	}
}

func (s *server) query(sql string) string {
	s.t.Helper()
	return strings.TrimSpace(s.exec(s.name("db"), "psql", "-Atc", sql).stdout)
}

// wholeStack has a database that is written to all the time, each transaction to two tables.
const wholeStack = `
x-drover-project:
  defaults: {min_uptime: 100ms}
  models:
    anthropic: {url: "http://model", key: ` + modelKey + `}
services:
  db:
    image: ${P}-postgres
    volumes: [db:` + enginetest.PostgresData + `]
  writer:
    image: ${P}-postgres
    depends_on: {db: {condition: service_healthy}}
    environment: {PGHOST: db}
    healthcheck: {disable: true}
    stop_signal: SIGKILL
    entrypoint:
      - sh
      - -c
      - |
        psql -qc 'create table if not exists a (n serial primary key); create table if not exists b (n int primary key)'
        while :; do printf '%s\n' 'with new as (insert into a default values returning n) insert into b select n from new \watch 0.005' | psql -qo /dev/null; done
  model:
    image: ${P}-agent
    entrypoint: [/run/drover/drover, gateway, stand-in, --key, ` + modelKey + `]
    x-drover: {api: true}
  scout:
    image: ${P}-scout
    restart: "no"
    volumes: [./home:/home, ./home/notes:/notes, ./prompt.md:/prompt.md:ro, shared:/shared, /etc/passwd:/passwd:ro]
    secrets: [key]
    x-drover: {models: [anthropic], checkpoint: {exclude: [session]}}
  peer:
    image: ${P}-agent
    volumes: [own:/own, shared:/shared]
  cache:
    image: ${P}-agent
    volumes: [cache:/cache]
    x-drover: {checkpoint: false}
volumes: {db: {}, shared: {}, own: {}, cache: {}}
secrets: {key: {file: ./key.txt}}
`

func TestAStackComesBackOnAnEmptyHostThroughRestic(t *testing.T) {
	needRoot(t)
	t.Parallel()
	s := newServer(t)
	s.useRestic()
	s.boot()
	enginetest.PostgresImage(afterServer{t, s}, s.ref("postgres"))
	s.image("agent", enginetest.Behaviour{})
	good := s.image("scout", enginetest.Behaviour{Volumes: []string{"/anonymous"}})
	s.write("prompt.md", "be brief")
	s.write("key.txt", "a secret")
	s.mustApply(wholeStack)
	files := []string{"/home/session", "/notes/today", "/shared/plan", "/anonymous/memory"}
	for _, path := range files {
		s.exec(s.name("scout"), enginetest.Agent, "write", path, "in "+path).expect(t, 0)
	}
	bad := s.image("scout", enginetest.Behaviour{Volumes: []string{"/anonymous"}, Check: true, ReadyAfter: enginetest.Forever, Exits: true, ExitCode: 1})
	s.run("upgrade", "scout").expect(t, 1)
	gatewayURL := s.exec(s.name("scout"), enginetest.Agent, "env", "ANTHROPIC_BASE_URL").stdout
	oldToken, started := s.token, s.inspect(s.name("db")).State.StartedAt

	s.terminate()
	s.flags = []string{"--backup-schedule", "@every 5s", "--backup-command", "restic backup --stdin"}
	var rows int
	eventually(t, "rows are written", func() bool { rows, _ = strconv.Atoi(s.query("select count(*) from b")); return rows > 0 })
	s.boot()
	eventually(t, "a backup is whole", func() bool { return s.backupStatus().LastWhole != nil })
	s.run("status").expect(t, 0, "Last backup", " ago)", "Next backup")
	if now := s.inspect(s.name("db")).State.StartedAt; now != started {
		t.Errorf("the database was started again at %s", now)
	}
	s.loseHost()
	check(t, errors.Join(os.RemoveAll(s.work), os.Mkdir(s.work, 0o755)))

	moved := filepath.Join(filepath.Dir(s.work), "moved", s.project)
	restore := "restic dump latest stdin | drover restore - --map " + s.work + "=" + moved
	s.shell(restore+" --dry-run").expect(t, 0, moved+"/home/notes", moved+"/prompt.md", moved+"/key.txt", "the volume "+s.project+"_db",
		"/etc/passwd is left out", s.project+"_cache is left out")
	if _, err := os.Stat(s.dir); err == nil {
		t.Error("the dry run made the data directory")
	}
	s.shell(restore).expect(t, 0, "Restored")
	s.flags = nil
	s.boot()
	s.awaitRunning("db", "writer", "model", "scout", "peer", "cache", s.project+"-drover-gateway")

	for _, path := range files {
		s.expectFile("scout", path, "in "+path)
	}
	s.expectFile("scout", "/prompt.md", "be brief")
	s.expectFile("scout", "/run/secrets/key", "a secret")
	s.expectFile("peer", "/shared/plan", "in /shared/plan")
	if left, _ := os.ReadDir(s.work); len(left) > 0 {
		t.Errorf("the old path holds %v", left)
	}
	eventually(t, "the database has its rows", func() bool {
		return s.query(fmt.Sprintf("select count(*) >= %d and count(*) = (select count(*) from a) from b", rows)) == "t"
	})
	if url := s.exec(s.name("scout"), enginetest.Agent, "env", "ANTHROPIC_BASE_URL").stdout; url != gatewayURL {
		t.Errorf("the gateway URL %q has become %q", gatewayURL, url)
	}
	s.callModel(200, `"hello"`)
	_, err := s.as(oldToken).Status(t.Context())
	check(t, err)
	if now := s.inspect(s.name("scout")).Image; now != good {
		t.Errorf("scout runs %s, not %s", now, good)
	}
	check(t, s.docker.ImageTag(t.Context(), bad, s.ref("scout")))
	eventually(t, "the failed release is still rejected", func() bool { return s.agent("scout").Rejected })
	eventually(t, "the staged backup has gone", func() bool {
		staged, _ := filepath.Glob(filepath.Join(s.dir, "restoring-*"))
		return staged == nil
	})
	if status := s.backupStatus(); status.Restore != nil || status.LastWhole == nil {
		t.Errorf("the status is %+v", status)
	}
}

// serveNotes runs one agent with a volume, and a folder of the host that drover itself need not be able to read.
func (s *server) serveNotes(notes string) (folder string) {
	s.t.Helper()
	folder = filepath.Join(s.t.TempDir(), "folder")
	s.boot()
	s.image("app", enginetest.Behaviour{})
	s.mustApply(fmt.Sprintf(`
services:
  app: {image: "${P}-app", network_mode: none, volumes: [data:/data, "%s:/folder"], x-drover: {min_uptime: 100ms}}
volumes: {data: {}}`, folder))
	s.exec(s.name("app"), enginetest.Agent, "write", "/data/notes", "in the volume").expect(s.t, 0)
	check(s.t, os.WriteFile(filepath.Join(folder, "notes"), []byte(notes), 0o600))
	return folder
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to remove what containers write")
	}
}

func TestABackupNeedsNoPrivilegesOfDroversOwn(t *testing.T) {
	onlyInDeep(t)
	needRoot(t)
	t.Parallel()
	for name, confine := range map[string]func(s *server, root, socket string) []string{
		"as another user": func(s *server, root, socket string) []string {
			info, err := os.Stat(socket)
			check(s.t, errors.Join(err, os.Chown(root, 4321, 4321), os.Chown(s.work, 4321, 4321), os.Chmod(filepath.Dir(binary(s.t)), 0o755)))
			s.env = append(s.env, "HOME="+root)
			return []string{"setpriv", "--reuid=4321", "--regid=4321", fmt.Sprint("--groups=", info.Sys().(*syscall.Stat_t).Gid)}
		},
		"with no capabilities, as under the unit": func(*server, string, string) []string {
			return []string{"setpriv", "--bounding-set=-all", "--no-new-privs"}
		},
		"in a container": func(s *server, root, socket string) []string {
			s.image("drover", enginetest.Behaviour{})
			return []string{
				"docker", "run", "--rm", "--network=host", "--entrypoint=", "--tmpfs=/tmp", "--workdir", s.work, "--env=DROVER_DATA_DIR",
				"-v", root + ":" + root, "-v", binary(s.t) + ":" + binary(s.t), "-v", socket + ":/var/run/docker.sock", s.ref("drover"),
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(t)
			s.under = confine(s, filepath.Dir(s.dir), strings.TrimPrefix(s.docker.DaemonHost(), "unix://"))
			folder := s.serveNotes("on the host")
			s.must("backup", "--data", "all.tar")
			s.loseHost()
			check(t, os.RemoveAll(folder))
			s.must("restore", "all.tar")
			s.boot()
			s.awaitRunning("app")
			s.expectFile("app", "/data/notes", "in the volume")
			s.expectFile("app", "/folder/notes", "on the host")
			s.settle()
			s.terminate()
		})
	}
}

func TestARestoreRefusesACutBackupOverwritesNothingAndWaitsForRoom(t *testing.T) {
	needRoot(t)
	t.Parallel()
	s, notes := newServer(t), strings.Repeat("x", 3<<20)
	folder := s.serveNotes(notes)
	s.shell("drover backup --data - >/dev/full").expect(t, 1, "no space")
	if last := s.backupStatus().LastWhole; last != nil {
		t.Errorf("a backup that was not stored counts, as of %s", last)
	}
	s.must("backup", "--data", "all.tar")
	s.exec(s.name("app"), enginetest.Agent, "write", "/data/notes", "newer").expect(t, 0)
	s.terminate()
	s.shell("head -c 2000000 all.tar | drover restore -").expect(t, 1, "nothing was restored", "cut short")
	if left, _ := filepath.Glob(filepath.Join(s.dir, "*restor*")); left != nil {
		t.Errorf("a cut backup has left %q", left)
	}

	check(t, s.docker.ContainerRemove(t.Context(), s.name("app"), container.RemoveOptions{Force: true}))
	if err := syscall.Mount("small", folder, "tmpfs", 0, "size=10m"); err != nil {
		t.Skip("needs to mount a small disk:", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(folder, syscall.MNT_DETACH) })
	s.must("restore", "all.tar")
	s.boot()
	s.run("start", "app").expect(t, 1, folder+" cannot be filled", "not enough room", "--accept-data")
	s.run("backup", "--data", "part.tar").expect(t, 1, "a restore is unfinished")
	if left, _ := os.ReadDir(folder); len(s.containers()) > 0 {
		t.Fatalf("the agent has a container, on %v", left)
	}
	s.kill()
	check(t, syscall.Mount("small", folder, "tmpfs", syscall.MS_REMOUNT, "size=64m"))
	s.boot()
	s.awaitRunning("app")
	s.expectFile("app", "/folder/notes", notes)
	s.expectFile("app", "/data/notes", "newer")
	s.run("status").expect(t, 0, "the volume "+s.project+"_data was left as it is")
}

func TestABackupCommandNeverSeesTheEndOfACutStream(t *testing.T) {
	needRoot(t)
	t.Parallel()
	s := newServer(t)
	s.serveNotes(strings.Repeat("x", 3<<20))
	schedule := func(command string) {
		if s.alive() {
			s.terminate()
		}
		s.flags = []string{"--backup-schedule", "@every 1s", "--backup-command", command}
		s.boot()
	}
	schedule("sh -c 'cat >/dev/null; echo the password is wrong; exit 3'")
	eventually(t, "the command's failure shows", func() bool { return strings.Contains(s.backupStatus().Error, "exit status 3") })
	s.run("status").expect(t, 0, "exit status 3").without(t, "password")
	schedule("head -c 1")
	eventually(t, "a command that reads too little fails", func() bool { return strings.Contains(s.backupStatus().Error, "before it had read all") })

	// The reader is not drover's child, and holds the stream up until the file "go" is there.
	schedule(`sh -c 'cat | sh -c "head -c 1000000 >/dev/null; echo \$\$ >reading; until [ -e go ]; do sleep 0.05; done; cat >/dev/null; touch whole"'`)
	var reader []byte
	eventually(t, "the command reads", func() bool { reader, _ = os.ReadFile(filepath.Join(s.work, "reading")); return len(reader) > 0 })
	s.kill()
	s.write("go", "")
	eventually(t, "the command has ended", func() bool {
		line, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(reader)) + "/cmdline")
		return len(line) == 0
	})
	if _, err := os.Stat(filepath.Join(s.work, "whole")); err == nil {
		t.Error("the command saw the end of a stream that was cut")
	}
	s.flags = nil
	s.boot()
	eventually(t, "the copies have gone", func() bool {
		copies, err := os.ReadDir(filepath.Join(s.dir, "checkpoints", ".backup"))
		return err == nil && len(copies) == 0
	})
	if last := s.backupStatus().LastWhole; last != nil {
		t.Errorf("a backup counts as whole, as of %s", last)
	}
}

func TestPageShowsTheLastBackupAndAFailure(t *testing.T) {
	t.Parallel()
	s := serve(t, "--backup-schedule", "@every 5s", "--backup-command", "false")
	s.image("app", enginetest.Behaviour{})
	s.mustApply(`services: {app: {image: "${P}-app", network_mode: none, x-drover: {min_uptime: 100ms}}}`)
	b := signedIn(t, s, api.Viewer)
	b.sees(".runs", "No backup with data")
	b.sees(".notices", "The last scheduled backup failed", "exit status 1")
	s.must("backup", "--data", "all.tar")
	b.sees(".runs", "Last backup")
}
