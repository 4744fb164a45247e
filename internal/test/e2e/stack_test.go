package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// upgrade runs onto the release that was last shipped, and checks the end.
func (k *stack) upgrade(good bool) api.Operation {
	k.t.Helper()
	op := k.wait(k.api.FleetRestart(context.Background(), api.FleetRequest{OnlyDrifted: true}))
	k.expectEnd(op, good)
	return op
}

func TestAStackWithNoSettingsGoesForwardAndBackAsOne(t *testing.T) {
	t.Parallel()
	s := serve(t)
	enginetest.RedisImage(afterServer{t, s}, s.project+"/redis")
	s.env = append(s.env, "CACHE=cache")
	k := s.stack("  cache: {image: '${P}/redis', restart: always, healthcheck: {test: [CMD, redis-cli, -e, ping], interval: 30s}}\n")
	first := k.good
	ids := func(services ...string) (ids []string) {
		for _, service := range services {
			ids = append(ids, s.inspect(s.name(service)).ID)
		}
		return ids
	}
	before := ids("db", "cache", "app", "worker")

	// Its job commits a migration, and then its app fails. The old release's last words come after the first copy.
	k.ship(2, false)
	s.run("upgrade", "--dry-run").expect(t, 0, "form the group app", "the database db is used by", "the database cache is used by")
	s.exec(s.name("cache"), "redis-cli", "set", "unsaved", "kept").expect(t, 0)
	k.notes = append(k.notes, "app 1 has stopped", "worker 1 has stopped")
	k.upgrade(false)
	if now := ids("db", "cache", "app", "worker"); !slices.Equal(now, before) {
		t.Fatalf("the containers are %v, want %v", now, before)
	}
	s.exec(s.name("cache"), "redis-cli", "get", "unsaved").expect(t, 0, "kept")

	k.ship(3, true)
	k.upgrade(true)
	if now := ids("db", "cache"); !slices.Equal(now, before[:2]) {
		t.Fatalf("the databases' containers are %v, want %v", now, before[:2])
	}

	k.sql("insert into notes values ('after the upgrade'); checkpoint")
	started := s.inspect(s.name("db")).State.StartedAt
	s.run("rollback", "app", "--data", "--dry-run").expect(t, 0, "would change as one", s.name("db"), "would be rewound to")
	if s.inspect(s.name("db")).State.StartedAt != started {
		t.Fatal("the dry run has restarted the database")
	}
	s.must("rollback", "app", "--data")
	k.good, k.undone = first, append(k.undone, "after the upgrade", "app 3 has started")
	k.expectWhole()
}

func TestAStackWaitsForADatabaseWithNoHealthCheckAndSparesOneThatOthersUse(t *testing.T) {
	onlyInDeep(t)
	t.Parallel()
	s := serve(t)
	k := s.stack("")
	const slowAndUnchecked = `healthcheck: {disable: true}
    entrypoint: [sh, -c, "sleep 2; exec postgres -c 'listen_addresses=*' -c shared_buffers=16MB"]
    x-replaced: `
	s.mustApply(strings.NewReplacer("healthcheck: {test: [CMD, pg_isready", slowAndUnchecked+"{test: [CMD, pg_isready",
		"service_healthy", "service_started").Replace(stackFile))
	k.ship(2, true)
	k.upgrade(true)

	enginetest.ClientImage(afterServer{t, s}, s.ref("report"), `exec psql -h db -c "select pg_sleep(1000)"`)
	report, err := s.docker.ContainerCreate(t.Context(), &container.Config{Image: s.ref("report")},
		&container.HostConfig{NetworkMode: container.NetworkMode(s.project + "_default")}, nil, nil, s.name("report"))
	check(t, err)
	check(t, s.docker.ContainerStart(t.Context(), report.ID, container.StartOptions{}))
	eventually(t, "the report is connected", func() bool {
		return k.sql("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "1"
	})
	says := s.inspect(report.ID).NetworkSettings.Networks[s.project+"_default"].IPAddress + ", outside the group, is connected to " + s.name("db")

	k.ship(3, false)
	s.run("upgrade", "--dry-run").expect(t, 0, says)
	s.untidy = true // the old release cannot run on this schema, and a person must decide
	s.run("upgrade").expect(t, 1, says, "would rewind none of it")
	eventually(t, "the database is back", func() bool { return s.exec(s.name("db"), "pg_isready").code == 0 })
	if schema := k.sql("table release"); schema != "3" {
		t.Fatalf("the schema is that of release %s, so the database was rewound", schema)
	}
}
