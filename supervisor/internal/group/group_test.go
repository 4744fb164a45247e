package group

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/spec"
)

func find(t *testing.T, services string) string {
	t.Helper()
	var model struct{ Services any }
	if err := yaml.Unmarshal([]byte("services: {"+services+"}"), &model); err != nil {
		t.Fatal(err)
	}
	raw, _ := json.Marshal(model.Services) // it came from YAML
	project, err := spec.ParseProject(fmt.Appendf(nil, `{"name": "p", "services": %s}`, raw), nil)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, g := range Find(nil, project.Specs...) {
		line := g.Name + ":"
		for _, m := range g.Members {
			line += fmt.Sprintf(" %s@%d", strings.TrimSuffix(m.Agent[2:], "-1"), m.Wave)
		}
		if g.TooLarge {
			line = g.Name + " is too large"
		}
		found = append(found, line)
	}
	return strings.Join(found, "; ")
}

func TestTheRules(t *testing.T) {
	const db = `db: {image: "postgres:16", volumes: ["/srv/db:/data"]}, `
	const job = `depends_on: {job: {condition: service_completed_successfully}}`
	for name, c := range map[string][2]string{
		"nothing shared":          {`x: {image: x, volumes: ["/srv/x:/d"]}, y: {image: x, volumes: ["/srv/y:/d"], depends_on: [x]}`, ""},
		"a database":              {db + `app: {image: x, depends_on: [db]}, other: {image: y}`, "app: db@0 app@1"},
		"an image with PGDATA":    {`db: {image: own, environment: {PGDATA: /d}, volumes: ["/srv/db:/d"]}, app: {image: x, depends_on: [db]}`, "app: db@0 app@1"},
		"a preset":                {`db: {image: own, x-drover: {preset: redis}}, app: {image: x, depends_on: [db]}`, "app: db@0 app@1"},
		"no preset":               {`db: {image: redis, x-drover: {preset: false}}, app: {image: x, depends_on: [db]}`, ""},
		"two databases":           {db + `r: {image: redis}, app: {image: x, depends_on: [db, r]}, w: {image: y, depends_on: [r]}`, "app: db@0 r@0 app@1 w@1"},
		"one file of variables":   {`db: {image: postgres, environment: &e {DB_HOST: db, R_HOST: r}}, r: {image: redis, environment: *e}, app: {image: x, environment: *e}`, "app: db@0 r@0 app@1"},
		"peers and a database":    {db + `x: {image: "x:1", depends_on: [db], volumes: ["/srv/x:/d"]}, y: {image: "x:2", depends_on: [db], volumes: ["/srv/y:/d"]}`, ""},
		"another command":         {db + `x: {image: x, depends_on: [db], volumes: ["/srv/x:/d"]}, y: {image: x, command: [w], depends_on: [db], volumes: ["/srv/y:/d"]}`, "x: db@0 x@1 y@1"},
		"a shared home":           {`x: {image: x, volumes: ["/srv/x:/d"]}, cli: {image: x, volumes: ["/srv/x:/e"]}`, "cli: cli@0 x@0"},
		"a folder inside it":      {`x: {image: x, volumes: ["/srv/x:/d", "/srv/own:/o"]}, y: {image: y, volumes: ["/srv/x/y:/e"]}`, "x: x@0 y@0"},
		"a reader":                {`x: {image: x, volumes: ["/srv/x:/d"]}, y: {image: y, volumes: ["/srv/x:/e:ro"]}`, ""},
		"a socket":                {`x: {image: x, volumes: &v ["/var/run/docker.sock:/s"]}, y: {image: y, volumes: *v}`, ""},
		"a workspace":             {`x: {image: x, volumes: ["/srv/x:/d", "/srv/w:/w"]}, y: {image: y, volumes: ["/srv/y:/d", "/srv/w:/w"]}`, ""},
		"a writer that keeps out": {`x: {image: x, volumes: &v ["/srv/x:/d"]}, y: {image: y, volumes: *v}, z: {image: z, volumes: *v, x-drover: {group: false}}`, ""},
		"no checkpoint":           {db + `x: {image: x, depends_on: [db]}, y: {image: y, depends_on: [db], x-drover: {checkpoint: false}}`, "x: db@0 x@1"},
		"by name":                 {db + `x: {image: x, depends_on: [db], x-drover: {group: g}}, y: {image: y, x-drover: {group: g}}`, "g: x@0 y@0"},
		"a member's job":          {db + `job: {image: j}, x: {image: x, environment: {DB_HOST: db}, ` + job + `}`, "x: db@0 job@0 x@1"},
		"a lone agent's job":      {`job: {image: j}, x: {image: x, volumes: ["/srv/x:/d"], ` + job + `}`, ""},
		"eight replicas":          {`db: {image: redis}, x: {image: x, scale: 8, depends_on: [db]}`, "x: db@0 x@1 x-2@1 x-3@1 x-4@1 x-5@1 x-6@1 x-7@1 x-8@1"},
		"nine replicas":           {`db: {image: redis}, x: {image: x, scale: 9, depends_on: [db]}`, "x is too large"},
	} {
		if got := find(t, c[0]); got != c[1] {
			t.Errorf("%s: got %q, want %q", name, got, c[1])
		}
	}
}

func TestTheWaysToNameADatabase(t *testing.T) {
	for text, names := range map[string]bool{
		"URL=postgres://u:p@postgres/app": true, "URL=redis://postgres": true, "URL=mongodb://a:1,postgres:2/x": true, "ADDR=postgres:5432": true,
		"DB_POSTGRESDB_HOST=Postgres": true, "HOSTS=a,postgres": true, "DSN=user=u host=postgres sslmode=disable": true, "URL=http://pg:80": true,
		"URL=postgres://postgres:1234@elsewhere/postgres": false, "DB_USER=postgres": false, "DB_HOST=postgres.example.com": false,
		"DB_HOST=my-postgres": false, "URL=http://example.com/postgres": false,
	} {
		got := find(t, fmt.Sprintf(`postgres: {image: postgres, networks: {default: {aliases: [pg]}}}, app: {image: x, environment: [%q]}`, text))
		if (got != "") != names {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestSpecsOfTheLastReleaseFormNoGroup(t *testing.T) {
	app := spec.Spec{Name: "app", Service: "app", DependsOn: []spec.Dependency{{Agent: "db"}}}
	if found := Find(nil, app, spec.Spec{Name: "db", Service: "db", Image: "postgres"}); found != nil {
		t.Errorf("got %v", found)
	}
}
