package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// stackScript is every release of a stack. Each has a schema of its own: its number in a table, and in the name of the
// notes' column. Its job commits the number first, so it takes a migration that was cut for a whole one, and it does not
// wait for a database that is down. Its services exit with refusedData on any other schema, and write a note as they
// start and as they stop.
const stackScript = `
sql() { psql -qAt -v ON_ERROR_STOP=1 -c "$1"; }
note() { sql "insert into notes (text_$release) values ('$1')"; }
if [ $1 = migrate ]; then
	while pg_isready -q; [ $? = 1 ]; do sleep 0.1; done
	found=$(sql "set client_min_messages = error; create table if not exists release as select 0 number;
		create table if not exists notes (text_0 text); table release") || exit 1
	[ $found -le $release ] || exit ` + refusedData + `
	[ $found = $release ] && exit
	sql "update release set number = $release" && sleep 0.3 && sql "alter table notes rename text_$found to text_$release" || exit 1
	[ -z "$REDIS_HOST" ] || redis-cli -e -h $REDIS_HOST set release $release
	exit
fi
trap 'note "$1 $release has stopped"; exit' TERM
until found=$(sql "table release"); do sleep 0.2; done
[ $found = $release ] && sql "select text_$release from notes limit 0" || exit ` + refusedData + `
[ -z "$REDIS_HOST" ] || [ "$(redis-cli -h $REDIS_HOST get release)" = $release ] || exit ` + refusedData + `
note "$1 $release has started"
$good || [ $1 = worker ] || exit 1
: >/dev/shm/ready
sleep 1000000 & wait
`

// stackFile has no x-drover key. drover runs the health checks itself, so the engine need not do so often.
const stackFile = `
x-release: &release
  image: ${P}-app
  environment: {PGHOST: db, REDIS_HOST: "${CACHE:-}"}
x-service: &service
  <<: *release
  restart: always
  healthcheck: {test: [CMD-SHELL, test -e /dev/shm/ready]}
  depends_on: {migrate: {condition: service_completed_successfully}}
volumes: {db: {}}
services:
  db:
    image: ${P}-postgres
    restart: always
    volumes: ["db:` + enginetest.PostgresData + `"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1], interval: 30s}
  migrate: {<<: *release, command: [migrate], depends_on: {db: {condition: service_healthy}}}
  app: {<<: *service, command: [app]}
  worker: {<<: *service, command: [worker]}
`

// quickGates is for a stack that is upgraded again and again.
const quickGates = "x-drover-project: {defaults: {min_uptime: 100ms}}\n"

// stack is an app, its worker and its migration job on a real PostgreSQL, with what it should have.
type stack struct {
	*server
	good, shipped stackRelease
	notes         []string // those that the database has acknowledged
	undone        []string // those of the releases that have failed
}

type stackRelease struct {
	number int
	image  string
}

// stack applies stackFile and more, on release 1.
func (s *server) stack(more string) *stack {
	s.t.Helper()
	k := &stack{server: s}
	enginetest.PostgresImage(afterServer{s.t, s}, s.ref("postgres"))
	k.build(1, true)
	k.good = k.shipped
	s.mustApply(stackFile + more)
	return k
}

func (k *stack) build(release int, good bool) {
	script := fmt.Sprintf("release=%d good=%v", release, good) + stackScript
	k.shipped = stackRelease{release, enginetest.ClientImage(afterServer{k.t, k.server}, k.ref("app"), script)}
}

// ship builds a release, and adds a note that no checkpoint has yet. The app of one that is not good fails after its job.
func (k *stack) ship(release int, good bool) {
	k.t.Helper()
	k.build(release, good)
	k.notes = append(k.notes, fmt.Sprint("before release ", release))
	k.sql(fmt.Sprintf("insert into notes values ('%s')", k.notes[len(k.notes)-1]))
}

func (k *stack) sql(query string) string {
	k.t.Helper()
	return strings.TrimSpace(k.exec(k.name("db"), "psql", "-qAtc", query).expect(k.t, 0).stdout)
}

// expectEnd checks the run that has upgraded to the release that was last shipped, and the stack after it.
func (k *stack) expectEnd(op api.Operation, good bool) {
	k.t.Helper()
	if good && op.State != api.OpSucceeded || !good && (op.State != api.OpFailed || op.Error.Code != api.GateFailed) {
		k.t.Fatalf("the run onto release %d (good: %v) is %s: %v\nrows: %+v", k.shipped.number, good, op.State, op.Error, op.Result.Agents)
	}
	if good {
		k.good = k.shipped
	} else {
		k.undone = append(k.undone, fmt.Sprintf("app %d has started", k.shipped.number))
	}
	k.expectWhole()
}

// expectWhole checks that the stack runs the last good release, on that one's schema and on all of its notes.
func (k *stack) expectWhole() {
	k.t.Helper()
	for _, service := range []string{"db", "app", "worker"} {
		eventually(k.t, service+" is ready", func() bool {
			c, err := k.docker.ContainerInspect(context.Background(), k.name(service))
			return err == nil && c.State.Running && k.exec(c.ID, "sh", "-c", "test -e /dev/shm/ready || pg_isready -h 127.0.0.1").code == 0
		})
	}
	k.settle()
	k.expectNoRefusal()
	for service, policy := range map[string]string{"app": "unless-stopped", "worker": "unless-stopped", "migrate": "no"} {
		c := k.inspect(k.name(service))
		if got := cmp.Or(string(c.HostConfig.RestartPolicy.Name), "no"); c.Image != k.good.image || got != policy || c.State.Running != (policy != "no") {
			k.t.Fatalf("%s is %s on %s with the restart policy %q, want %+v with %q", service, c.State.Status, c.Image, got, k.good, policy)
		}
	}
	got := strings.Split(k.sql(fmt.Sprintf("select text_%d from notes, release where number = %[1]d", k.good.number)), "\n")
	has := func(note string) bool { return slices.Contains(got, note) }
	if slices.ContainsFunc(k.notes, func(note string) bool { return !has(note) }) || slices.ContainsFunc(k.undone, has) {
		k.t.Fatalf("the notes are %q\nwant all of %q\nand none of %q", got, k.notes, k.undone)
	}
}
