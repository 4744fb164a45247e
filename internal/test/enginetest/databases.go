package enginetest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
)

// Where the database images keep their data, as the official ones do.
const (
	PostgresData = "/var/lib/postgresql/data"
	RedisData    = "/data"
)

// databaseUser is the ID under which both databases run.
const databaseUser = 999

// PostgresImage makes an image of this host's PostgreSQL at ref, as Build does, or skips the test. It returns the ID.
//
// On an empty PostgresData it makes the database "postgres", which the user "postgres" may enter from anywhere with
// no password. Its health check passes once it takes connections. It also has sh, sleep, psql, pg_dump and pgbench.
func PostgresImage(t testing.TB, ref string) string {
	t.Helper()
	return loadFromHost(t, ref, PostgresArchive)
}

// PostgresArchive is the image of PostgresImage, as `docker load` takes it.
func PostgresArchive(ref string) (io.Reader, error) {
	const start = `if [ ! -s "$PGDATA/PG_VERSION" ]; then
	initdb --no-sync --no-locale --encoding=UTF8 --auth=trust && echo "host all all all trust" >>"$PGDATA/pg_hba.conf" || exit
fi
exec postgres -c "listen_addresses=*" -c shared_buffers=16MB "$@"`
	return hostArchive(ref, postgresLayer, container.Config{
		Entrypoint: []string{"/bin/sh", "-c", start, "postgres"}, StopSignal: "SIGINT", Volumes: map[string]struct{}{PostgresData: {}},
		Env:         []string{"PATH=/bin:" + postgresPrograms(), "PGDATA=" + PostgresData, "PGUSER=postgres", "TZ=UTC"},
		Healthcheck: databaseCheck("pg_isready", "-h", "127.0.0.1"),
	})
}

func postgresPrograms() string {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // the pattern is valid
	return filepath.Dir(append(servers, "/usr/lib/postgresql/VERSION/bin/postgres")[0])
}

var postgresLayer = layerOnce(func(l *hostLayer) {
	bin := postgresPrograms()
	for _, name := range []string{"postgres", "initdb", "psql", "pgbench", "pg_dump", "pg_isready", "../lib/plpgsql.so", "../lib/dict_snowball.so"} {
		l.program(filepath.Join(bin, name))
	}
	l.folder(filepath.Join("/usr/share/postgresql", filepath.Base(filepath.Dir(bin))))
	l.copy("/usr/share/zoneinfo/UTC", "/usr/share/zoneinfo/UTC")
	l.ownFolder(PostgresData)
	l.ownFolder("/var/run/postgresql")
})

// RedisImage makes an image of this host's Redis at ref, as Build does, or skips the test. It returns the ID.
//
// It saves to RedisData as it stops, and takes further settings as its command. It also has sh and redis-cli.
// drover knows it for a database only if the repository in ref ends in /redis.
func RedisImage(t testing.TB, ref string) string {
	t.Helper()
	return loadFromHost(t, ref, func(ref string) (io.Reader, error) {
		return hostArchive(ref, redisLayer, container.Config{
			Entrypoint: []string{"redis-server", "--protected-mode", "no"}, WorkingDir: RedisData, Volumes: map[string]struct{}{RedisData: {}},
			Env: []string{"PATH=/bin:/usr/bin"}, Healthcheck: databaseCheck("redis-cli", "-e", "ping"),
		})
	})
}

var redisLayer = layerOnce(func(l *hostLayer) {
	const server = "/usr/bin/redis-check-rdb" // Debian's server is this under another name, so the package with the service is not needed
	l.copy(server, "/usr/bin/redis-server")
	l.libraries(server)
	l.program("/usr/bin/redis-cli")
	l.ownFolder(RedisData)
})

// ClientImage makes an image that runs a shell script, as Build does, or skips the test. It returns the ID.
// It has sleep, psql, pg_isready and redis-cli, and the container's command is the script's arguments.
func ClientImage(t testing.TB, ref, script string) string {
	t.Helper()
	return loadFromHost(t, ref, func(ref string) (io.Reader, error) {
		return hostArchive(ref, clientLayer, container.Config{
			Entrypoint: []string{"/bin/sh", "-c", script, "client"}, Env: []string{"PATH=/bin:/usr/bin:" + postgresPrograms(), "PGUSER=postgres"},
		})
	})
}

var clientLayer = layerOnce(func(l *hostLayer) {
	l.program(filepath.Join(postgresPrograms(), "psql"))
	l.program(filepath.Join(postgresPrograms(), "pg_isready"))
	l.program("/usr/bin/redis-cli")
})

func databaseCheck(command ...string) *container.HealthConfig {
	return &container.HealthConfig{Test: append([]string{"CMD"}, command...), Interval: 500 * time.Millisecond, StartPeriod: 2 * time.Minute}
}

func hostArchive(ref string, makeLayer func() ([]byte, error), config container.Config) (io.Reader, error) {
	layer, err := makeLayer()
	if err != nil {
		return nil, fmt.Errorf("making an image of this host's files: %w", err)
	}
	config.User, config.Labels = "999:999", map[string]string{buildLabel: rand.Text()}
	return archiveWith(ref, config, "", layer)
}

func loadFromHost(t testing.TB, ref string, makeArchive func(ref string) (io.Reader, error)) string {
	t.Helper()
	archive, err := makeArchive(ref)
	if errors.Is(err, fs.ErrNotExist) {
		Missing(t, "PostgreSQL and Redis (apt install postgresql redis-tools): "+err.Error())
	} else if err != nil {
		t.Fatal(err)
	}
	return load(t, ref, archive)
}

// hostLayer is a layer of this host's files.
type hostLayer struct {
	err error // the first
	tar *tar.Writer
	has map[string]bool
}

// layerOnce makes a layer with a shell, and what fill adds.
func layerOnce(fill func(*hostLayer)) func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		var layer bytes.Buffer
		l := &hostLayer{tar: tar.NewWriter(&layer), has: map[string]bool{}}
		l.program("/bin/sh")
		l.program("/bin/sleep")
		l.add("/etc/passwd", []byte("root:x:0:0::/:/bin/sh\npostgres:x:999:999::/:/bin/sh\n"))
		fill(l)
		l.check(l.tar.Close())
		return layer.Bytes(), l.err
	})
}

func (l *hostLayer) check(err error) { l.err = cmp.Or(l.err, err) }

func (l *hostLayer) add(path string, content []byte) {
	l.check(l.tar.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))}))
	_, err := l.tar.Write(content)
	l.check(err)
}

func (l *hostLayer) ownFolder(path string) {
	l.check(l.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path[1:] + "/", Mode: 0o700, Uid: databaseUser, Gid: databaseUser}))
}

func (l *hostLayer) copy(from, to string) {
	if !l.has[to] {
		content, err := os.ReadFile(from)
		l.check(err)
		l.add(to, content)
		l.has[to] = true
	}
}

func (l *hostLayer) folder(top string) {
	l.check(filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			l.copy(path, path)
		}
		return err
	}))
}

func (l *hostLayer) program(path string) {
	l.copy(path, path)
	l.libraries(path)
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

func (l *hostLayer) libraries(program string) {
	listed, err := exec.Command("ldd", program).Output()
	l.check(err)
	for _, found := range libraryPath.FindAllStringSubmatch(string(listed), -1) {
		l.copy(found[1], found[1])
	}
}
