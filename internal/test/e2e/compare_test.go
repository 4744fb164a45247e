package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// difference is a service, and how its next release differs from the present one.
type difference struct {
	old, next enginetest.Behaviour
	keys      string // of its service, beside the image
	nextKeys  string // if they change too
	says      string // in its result
}

type port = enginetest.Port

func serving(ports ...port) enginetest.Behaviour {
	return enginetest.Behaviour{Exposes: []int{8080}, Ports: ports}
}

const published = `network_mode: bridge, ports: ["127.0.0.1::8080"]`

var frontPage = port{Number: 8080, Status: 200}

// applyDifferences runs the old releases, calls between, and applies all the next ones at once. It returns the rows by service.
func (s *server) applyDifferences(table map[string]difference, between func()) map[string]api.Row {
	s.t.Helper()
	apply := func(next bool) api.Operation {
		file := "services:\n"
		for name, d := range table {
			if next {
				d.old, d.keys = d.next, cmp.Or(d.nextKeys, d.keys)
			} else if !strings.Contains(d.keys, "x-drover") {
				d.keys += ", x-drover: {min_uptime: 1s}" // only to set the test up sooner
			}
			s.image(name, d.old)
			file += fmt.Sprintf("  %s: {image: \"${P}-%[1]s\", %s}\n", name, d.keys)
		}
		var op api.Operation
		r := s.apply(file, "--json", "--keep-going", "--parallel", "16")
		if err := json.Unmarshal([]byte(r.stdout), &op); err != nil || op.Result.Run == nil || !next && r.code != 0 {
			s.t.Fatalf("drover apply: %s", r)
		}
		return op
	}
	apply(false)
	between()
	rows := map[string]api.Row{}
	for _, row := range apply(true).Result.Agents {
		rows[strings.TrimSuffix(strings.TrimPrefix(row.Agent, s.project+"-"), "-1")] = row
	}
	return rows
}

func (s *server) awaitListening(services ...string) {
	s.t.Helper()
	for _, name := range services {
		eventually(s.t, name+" listens", func() bool { return strings.Contains(s.must("logs", name), "listening on") })
	}
}

func TestNoGoodUpgradeFailsForADefault(t *testing.T) {
	t.Parallel()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	hostPort := free.Addr().(*net.TCPAddr).Port
	check(t, free.Close())
	same := func(does enginetest.Behaviour, keys, says string) difference {
		return difference{old: does, next: does, keys: keys, says: says}
	}
	web, onHost := serving(frontPage), enginetest.Behaviour{Exposes: []int{hostPort}, Ports: []port{{Number: hostPort, Address: "127.0.0.1"}}}
	job := enginetest.Behaviour{Exposes: []int{8080}, Ports: []port{frontPage}, Exits: true}
	database := serving(frontPage)
	database.Env = map[string]string{"PGDATA": "/data"}
	table := map[string]difference{ // no image has a shell
		"slow":     {old: web, next: serving(port{Number: 8080, Status: 200, After: 7 * time.Second}), keys: published, says: "answered GET / on port 8080 with 200"},
		"login":    {old: web, next: serving(port{Number: 8080, Status: 401}), keys: published, says: "with 401"},
		"redirect": {old: web, next: serving(port{Number: 8080, Status: 302, Paths: map[string]int{"/elsewhere": 500}}), keys: published, says: "with 302"},
		"not-http": same(serving(port{Number: 8080}), published, "listened on port 8080 and stayed up"),
		"moved": {
			old: web, next: serving(port{Number: 9090, Status: 200}), says: "listened on port 9090",
			keys: published, nextKeys: strings.Replace(published, "8080", "9090", 1),
		},
		"also-on-demand": {
			old: serving(frontPage, port{Number: 1455}), next: web, keys: published + ", expose: [1455]", says: "has not opened port 1455",
		},
		"only-on-demand": same(serving(port{Number: 8080, After: enginetest.Forever}), published+", x-drover: {ready_timeout: 2s, min_uptime: 1s}", "only stayed up"),
		"udp":            same(enginetest.Behaviour{Ports: []port{{Number: 5353, UDP: true}}}, `network_mode: bridge, ports: ["127.0.0.1::5353/udp"]`, "only stayed up for 5 s"),
		"loopback":       same(serving(port{Number: 8080, Address: "127.0.0.1"}), "network_mode: none", "listened on port 8080"),
		"host":           same(onHost, "network_mode: host", fmt.Sprint("listened on port ", hostPort)),
		"tunnel":         same(enginetest.Behaviour{}, published, "only stayed up for 5 s"),
		"behind-tunnel":  same(web, `network_mode: "service:tunnel"`, "stayed up"),
		"read-only":      same(web, published+", read_only: true, cap_drop: [ALL], user: '1000'", "with 200"),
		"job":            same(job, published, "ran to its end"),
		"database":       same(database, published, "listened on port 8080 and stayed up"),
	}
	s := serve(t)
	rows := s.applyDifferences(table, func() {
		s.exec(s.name("only-on-demand"), enginetest.Agent, "open")
		s.awaitListening("only-on-demand", "slow", "login", "redirect", "moved", "host", "read-only", "database")
	})
	for name, d := range table {
		if row := rows[name]; row.Outcome != api.Recreated || row.Error != nil || !strings.Contains(row.Tested, d.says) {
			t.Errorf("%s should pass, and say %q: %+v, %v", name, d.says, row.Change, row.Error)
		}
	}
	if output := s.must("logs", "database") + s.must("logs", "--previous", "database"); strings.Contains(output, "asked for") {
		t.Errorf("the database was sent a request:\n%s", output)
	}
}

func TestAReleaseThatStaysUpWithoutWorkingIsRolledBack(t *testing.T) {
	t.Parallel()
	const soon = published + ", x-drover: {min_uptime: 1s, ready_timeout: 6s"
	web, prints, crashes := serving(frontPage), serving(frontPage), serving(frontPage)
	prints.Output = "ERROR: docker_config_migrate.py failed"
	crashes.Exits, crashes.ExitCode, crashes.ExitAfter = true, 3, 5*time.Second
	ready := func(status int) enginetest.Behaviour {
		return serving(port{Number: 8080, Status: 200, Paths: map[string]int{"/health": status}})
	}
	table := map[string]difference{
		"closed":    {old: web, next: serving(), keys: soon + "}", says: "did not listen on port 8080"},
		"loopback":  {old: web, next: serving(port{Number: 8080, Address: "127.0.0.1", Status: 200}), keys: soon + "}", says: "only on loopback"},
		"error":     {old: web, next: serving(port{Number: 8080, Status: 500}), keys: soon + "}", says: "GET / on port 8080 with 500"},
		"known-url": {old: ready(200), next: ready(503), keys: soon + ", preset: open-webui}", says: "GET /health on port 8080 with 503"},
		"ready-url": {old: ready(204), next: ready(404), keys: soon + ", ready_url: 'http://localhost:8080/health'}", says: "with 404"},
		"hermes":    {old: web, next: prints, keys: soon + ", preset: hermes}", says: "docker_config_migrate.py failed"},
		"fail-on":   {old: web, next: prints, keys: soon + ", fail_on: ['^ERROR']}", says: "^ERROR"},
		"later":     {old: enginetest.Behaviour{}, next: crashes, keys: "network_mode: none, restart: always, x-drover: {min_uptime: 0s}"},
	}
	s, before := serve(t), map[string]string{}
	rows := s.applyDifferences(table, func() {
		s.awaitListening("closed", "loopback", "error", "known-url")
		for name := range table {
			before[name] = s.inspect(s.name(name)).Image
		}
	})
	for name, d := range table {
		row := rows[name]
		if name == "later" {
			eventually(t, "the crash loop is rolled back", func() bool {
				at := s.agent(name).Attention
				return at != nil && strings.Contains(at.Message, "kept crashing") && strings.Contains(at.Message, " is back on ")
			})
		} else if row.Outcome != api.RolledBack || !strings.Contains(row.Error.Message, d.says) || !strings.Contains(row.Error.Message, " is back on ") {
			t.Errorf("%s should be rolled back, and say %q: %+v, %v", name, d.says, row.Change, row.Error)
		}
		if c := s.inspect(s.name(name)); c.Image != before[name] || !c.State.Running {
			t.Errorf("%s is not running its old image", name)
		}
	}
}
