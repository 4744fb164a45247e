package enginetest

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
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
// no password. Its health check passes once it takes connections. It also has sh, psql and pgbench, so an image of it
// can be a client: set PGHOST, and an entrypoint.
func PostgresImage(t testing.TB, ref string) string {
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // the pattern is valid
	if len(servers) == 0 {
		Missing(t, "PostgreSQL: apt install postgresql")
	}
	bin := filepath.Dir(servers[0])
	layer := cachedLayer(t, bin, func(l *hostLayer) {
		for _, name := range []string{"bin/postgres", "bin/initdb", "bin/psql", "bin/pgbench", "bin/pg_isready", "lib/plpgsql.so", "lib/dict_snowball.so"} {
			l.program(filepath.Join(bin, "..", name))
		}
		l.program("/bin/sh")
		l.folder(filepath.Join("/usr/share/postgresql", filepath.Base(filepath.Dir(bin))))
		l.copy("/usr/share/zoneinfo/UTC", "/usr/share/zoneinfo/UTC")
		l.add("/etc/passwd", []byte("root:x:0:0::/:/bin/sh\npostgres:x:999:999::/:/bin/sh\n"))
		l.ownFolder(PostgresData)
		l.ownFolder("/var/run/postgresql")
	})
	const start = `if [ ! -s "$PGDATA/PG_VERSION" ]; then
	initdb --no-sync --no-locale --encoding=UTF8 --auth=trust && echo "host all all all trust" >>"$PGDATA/pg_hba.conf" || exit
fi
exec postgres -c "listen_addresses=*" -c shared_buffers=16MB "$@"`
	return loadDatabase(t, ref, layer, container.Config{
		Entrypoint: []string{"/bin/sh", "-c", start, "postgres"}, StopSignal: "SIGINT", Volumes: map[string]struct{}{PostgresData: {}},
		Env:         []string{"PATH=/bin:" + bin, "PGDATA=" + PostgresData, "PGUSER=postgres", "TZ=UTC"},
		Healthcheck: &container.HealthConfig{Test: []string{"CMD", "pg_isready", "-h", "127.0.0.1"}},
	})
}

// RedisImage makes an image of this host's Redis at ref, as Build does, or skips the test. It returns the ID.
//
// It saves to RedisData as it stops, and takes further settings as its command. It also has sh and redis-cli.
// drover knows it for a database only if the repository in ref ends in /redis.
func RedisImage(t testing.TB, ref string) string {
	t.Helper()
	// Debian's server is this program under another name, so the package with the service is not needed.
	server, err := exec.LookPath("redis-check-rdb")
	if err != nil {
		Missing(t, "Redis: apt install redis-tools")
	}
	layer := cachedLayer(t, server, func(l *hostLayer) {
		l.copy(server, "/usr/bin/redis-server")
		l.libraries(server)
		l.program("/usr/bin/redis-cli")
		l.program("/bin/sh")
		l.ownFolder(RedisData)
	})
	return loadDatabase(t, ref, layer, container.Config{
		Entrypoint: []string{"redis-server", "--protected-mode", "no"}, WorkingDir: RedisData, Volumes: map[string]struct{}{RedisData: {}},
		Env:         []string{"PATH=/bin:/usr/bin"},
		Healthcheck: &container.HealthConfig{Test: []string{"CMD", "redis-cli", "-e", "ping"}},
	})
}

func loadDatabase(t testing.TB, ref string, layer []byte, config container.Config) string {
	t.Helper()
	config.User, config.Labels = "999:999", map[string]string{buildLabel: rand.Text()}
	config.Healthcheck.Interval, config.Healthcheck.StartPeriod = 500*time.Millisecond, 2*time.Minute
	archive, err := archiveWith(ref, config, "", layer)
	if err != nil {
		t.Fatal(err)
	}
	return load(t, ref, archive)
}

// hostLayer is a layer of this host's files.
type hostLayer struct {
	t   testing.TB
	tar *tar.Writer
	has map[string]bool
}

var hostLayers sync.Map

func cachedLayer(t testing.TB, key string, fill func(*hostLayer)) []byte {
	if layer, made := hostLayers.Load(key); made {
		return layer.([]byte)
	}
	var layer bytes.Buffer
	l := &hostLayer{t, tar.NewWriter(&layer), map[string]bool{}}
	fill(l)
	l.check(l.tar.Close())
	hostLayers.Store(key, layer.Bytes())
	return layer.Bytes()
}

func (l *hostLayer) check(err error) {
	if err != nil {
		l.t.Fatalf("making an image of this host's files: %v", err)
	}
}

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
