package compose

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"golang.org/x/text/encoding/unicode"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// files are a project's folder: text by path.
type files map[string]string

// enter makes a folder named lab the working directory, with none of Compose's variables set.
func enter(t testing.TB, content files) (dir string) {
	t.Helper()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "COMPOSE_") || name == "DOCKER_DEFAULT_PLATFORM" {
			t.Setenv(name, "") // which restores it afterwards
			check(t, os.Unsetenv(name))
		}
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	dir = filepath.Join(root, "lab")
	check(t, os.Mkdir(dir, 0o755))
	t.Chdir(dir)
	write(t, content)
	return dir
}

func write(t testing.TB, content files) {
	t.Helper()
	for path, text := range content {
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(text), 0o755))
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustLoad(t testing.TB, opts Options) *Project {
	t.Helper()
	p, err := Load(t.Context(), opts)
	check(t, err)
	return p
}

// summary has a line for each agent: its name, its image and its variables.
func summary(p *Project) string {
	var lines []string
	for _, s := range p.Specs {
		line := s.Name + " " + s.Image
		for _, name := range slices.Sorted(maps.Keys(s.Environment)) {
			if line += " " + name; s.Environment[name] != nil {
				line += "=" + *s.Environment[name]
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestFilesAndNamesAreFoundAsComposeFindsThem(t *testing.T) {
	const (
		base     = "services: {app: {image: 'app:${TAG:-1}'}}"
		profiles = "services: {app: {image: app}, tool: {image: tool, profiles: [debug]}}"
	)
	for name, c := range map[string]struct {
		files files
		env   map[string]string
		opts  Options
		from  string
		want  string
	}{
		"the older file name":    {files: files{"docker-compose.yml": base}, want: "lab-app-1 app:1"},
		"a folder above":         {files: files{"compose.yaml": base, ".env": "TAG=2", "deep/er/x": ""}, from: "deep/er", want: "lab-app-1 app:2"},
		"an override file":       {files: files{"compose.yaml": base, "compose.override.yaml": "services: {app: {environment: [A=b]}}"}, want: "lab-app-1 app:1 A=b"},
		"-f takes no override":   {files: files{"compose.yaml": base, "compose.override.yaml": "services: {app: {image: x}}"}, opts: Options{Files: []string{"compose.yaml"}}, want: "lab-app-1 app:1"},
		"-f in another folder":   {files: files{"My Site/x.yml": base, "My Site/.env": "TAG=3"}, opts: Options{Files: []string{"My Site/x.yml"}}, want: "mysite-app-1 app:3"},
		"standard input":         {opts: Options{Files: []string{"-"}, Stdin: strings.NewReader(base)}, want: "lab-app-1 app:1"},
		"COMPOSE_FILE in .env":   {files: files{".env": "COMPOSE_FILE=a.yml,b.yml\nCOMPOSE_PATH_SEPARATOR=,", "a.yml": base, "b.yml": "services: {app: {image: b}}"}, want: "lab-app-1 b"},
		"the shell over .env":    {files: files{"compose.yaml": base, ".env": "TAG=2"}, env: map[string]string{"TAG": "4"}, want: "lab-app-1 app:4"},
		"--env-file over .env":   {files: files{"compose.yaml": base, ".env": "TAG=2", "a": "N=5", "b": "TAG=$N"}, opts: Options{EnvFiles: []string{"a", "b"}}, want: "lab-app-1 app:5"},
		"COMPOSE_ENV_FILES":      {files: files{"compose.yaml": base, "a": "TAG=6"}, env: map[string]string{"COMPOSE_ENV_FILES": "a"}, want: "lab-app-1 app:6"},
		".env turned off":        {files: files{"compose.yaml": base, ".env": "TAG=2"}, env: map[string]string{"COMPOSE_DISABLE_ENV_FILE": "1"}, want: "lab-app-1 app:1"},
		"the file's name":        {files: files{"compose.yaml": "name: file\n" + base}, want: "file-app-1 app:1"},
		"the variable's name":    {files: files{"compose.yaml": "name: file\n" + base, ".env": "COMPOSE_PROJECT_NAME=env"}, want: "env-app-1 app:1"},
		"the flag's name":        {files: files{"compose.yaml": base, ".env": "COMPOSE_PROJECT_NAME=env"}, opts: Options{Name: "flag"}, want: "flag-app-1 app:1"},
		"Compose 1's names":      {files: files{"compose.yaml": "services: {app: {build: .}}", ".env": "COMPOSE_COMPATIBILITY=true"}, want: "lab_app_1 lab_app"},
		"a profile that is off":  {files: files{"compose.yaml": profiles}, want: "lab-app-1 app"},
		"--profile":              {files: files{"compose.yaml": profiles}, opts: Options{Profiles: []string{"debug"}}, want: "lab-app-1 app\nlab-tool-1 tool"},
		"COMPOSE_PROFILES":       {files: files{"compose.yaml": profiles, ".env": "COMPOSE_PROFILES=x, debug"}, want: "lab-app-1 app\nlab-tool-1 tool"},
		"extends, with its file": {files: files{"compose.yaml": "services: {app: {extends: {file: lib/base.yml, service: b}}}", "lib/base.yml": "services: {b: {image: b, env_file: vars}}", "lib/vars": "A=lib"}, want: "lab-app-1 b A=lib"},
		"include, with its .env": {files: files{"compose.yaml": "include: [db/compose.yaml]\n" + base, "db/compose.yaml": "services: {db: {image: 'db:$V'}}", "db/.env": "V=7"}, want: "lab-app-1 app:1\nlab-db-1 db:7"},
		"env_file's forms": {files: files{
			"compose.yaml": "services: {app: {image: app, environment: {OWN: own}, env_file: [a, {path: absent, required: false}, {path: raw, format: raw}]}}",
			"a":            "OWN=file\nexport QUOTED='pa$word' # note\nUSES=${OWN}", "raw": "# note\nRAW=\"pa$word\"\n\n",
		}, want: `lab-app-1 app OWN=own QUOTED=pa$word RAW="pa$word" USES=own`},
	} {
		t.Run(name, func(t *testing.T) {
			dir := enter(t, c.files)
			t.Chdir(filepath.Join(dir, c.from))
			for name, value := range c.env {
				t.Setenv(name, value)
			}
			if p := mustLoad(t, c.opts); summary(p) != c.want || p.Warnings != nil {
				t.Errorf("got %q with warnings %q, want %q", summary(p), p.Warnings, c.want)
			}
		})
	}
}

func TestTheServerGetsAllThatIsInFilesAndVariablesAndNoMore(t *testing.T) {
	dir := enter(t, files{"compose.yaml": `
services:
  app:
    build: {context: ., args: [TOKEN=for-the-build], secrets: [build]}
    volumes: [./data:/data]
    label_file: labels
    security_opt: [seccomp=profile.json]
    secrets: [key, file]
    configs: [motd]
    x-drover: {pinned: "${PIN}", prompt: [echo, $$1]}
  tool: {image: tool, profiles: [debug], env_file: absent}
secrets: {key: {environment: KEY}, file: {file: ./key}, build: {environment: BUILD}}
configs: {motd: {environment: EMPTY}}
`, ".env": "PIN=true\nKEY='pa$$word'\nEMPTY=\nBUILD=for-the-build\nDOCKER_DEFAULT_PLATFORM=linux/arm64\nCOMPOSE_REMOVE_ORPHANS=1",
		"labels": "team=red", "profile.json": `{ "defaultAction": "SCMP_ACT_ALLOW" }`})
	p := mustLoad(t, Options{})
	s := p.Specs[0]
	got := fmt.Sprint(s.Volumes, s.Labels, s.SecurityOpt, s.Secrets, s.Configs, s.Settings.Pinned, s.Settings.Prompt, s.Platform,
		s.Origin.ConfigFiles, p.Request.Inactive, p.Request.Prune, p.Images())
	want := `[DIR/data:/data] map[team:red] [seccomp={"defaultAction":"SCMP_ACT_ALLOW"}] [{/run/secrets/file DIR/key  0 0 <nil>} {/run/secrets/key  pa$$word 0 0 <nil>}] ` +
		`[{/motd   0 0 <nil>}] true [echo $1]linux/arm64DIR/compose.yaml[tool] true []`
	if got = strings.ReplaceAll(got, dir, "DIR"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if strings.Contains(string(p.Request.Project), "for-the-build") {
		t.Errorf("what only the build needs is sent: %s", p.Request.Project)
	}
}

func TestAFileAsPeopleSaveItGivesTheSameSpecs(t *testing.T) {
	clean := files{
		"compose.yaml": "include:\n  - db/db.yaml\nservices:\n  app:\n    image: app:${TAG}\n    env_file: app.env\n    command:\n      - |\n        café\n        two\n",
		"db/db.yaml":   "services:\n  db:\n    image: db\n",
		".env":         "TAG=2\n",
		"app.env":      "NAME=Zoë\nKEY=\"one\ntwo\"\n",
	}
	enter(t, clean)
	want := mustLoad(t, Options{}).Specs
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(text))
			check(t, err)
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"CRLF": crlf, "UTF-16 LE": utf16(unicode.LittleEndian), "UTF-16 BE": utf16(unicode.BigEndian),
		"CR":                func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"a byte-order mark": func(text string) string { return "\uFEFF" + text },
		"comments":          func(text string) string { return "\n# a note\n\n" + text + "# the end" },
		"a version":         func(text string) string { return strings.Replace(text, "services:", "version: '3.8'\nservices:", 1) },
	} {
		for path, text := range clean {
			write(t, files{path: save(text)})
		}
		if p := mustLoad(t, Options{}); !slices.EqualFunc(p.Specs, want, spec.Spec.Equal) || p.Warnings != nil {
			t.Errorf("%s: got %q, with warnings %q", name, summary(p), p.Warnings)
		}
	}
}

func TestWhatMaySurpriseIsAWarningThatNamesIt(t *testing.T) {
	enter(t, files{"vars": "PASSWORD=pa$word", "compose.yaml": `services:
  app:
    image: app
    hostname: a${NO_SUCH_HOST}${NO_SUCH_HOST}${NO_NEED:-b}
    env_file: vars
    environment:
      VERSION: 1.10
      SINCE: 2020-01-01
      PORT: 8080
      NO_SUCH_KEY:
`})
	got := mustLoad(t, Options{}).Warnings
	want := []string{`"NO_SUCH_HOST" variable is not set`, `"word" variable is not set`, "compose.yaml, line 7: services.app.environment.VERSION: YAML reads", "line 8: services.app.environment.SINCE: YAML reads", "NO_SUCH_KEY has no value"}
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnErrorInAFileOfVariablesDoesNotQuoteIt(t *testing.T) {
	for _, text := range []string{`KEY="hunter2`, "KEY=first\nhunter2+second", "KEY=${hunter2"} {
		for _, name := range []string{".env", "vars"} {
			enter(t, files{name: text, "compose.yaml": "services: {app: {image: app, env_file: [{path: vars, required: false}]}}"})
			if _, err := Load(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s with %q: got %v", name, text, err)
			}
		}
	}
}

func TestBadInputNamesTheFileAndTheKeyOrLine(t *testing.T) {
	const head = "services:\n  app:\n    image: app\n"
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"no file":             {files{}, []string{"compose.yaml", "-f"}},
		"an empty file":       {files{"compose.yaml": "# nothing\n"}, []string{"compose.yaml", "empty"}},
		"not a mapping":       {files{"compose.yaml": "- a\n"}, []string{"compose.yaml", "mapping"}},
		"only profiles":       {files{"compose.yaml": head + "    profiles: [a]\n"}, []string{"compose.yaml", "--profile"}},
		"a tab":               {files{"compose.yaml": head + "\ttty: true\n"}, []string{"compose.yaml", "line 4"}},
		"an open quote":       {files{"compose.yaml": head + "    user: 'a"}, []string{"compose.yaml", "line 4"}},
		"a repeated key":      {files{"compose.yaml": head + "    image: b\n"}, []string{"compose.yaml", `yaml: line 4: mapping key "image"`}},
		"Latin-1":             {files{"compose.yaml": head + "    user: \xe9\n"}, []string{"compose.yaml, line 4", "UTF-8"}},
		"a misspelt key":      {files{"compose.yaml": head + "    restrat: always\n"}, []string{"compose.yaml, line 4: services.app.restrat: unknown key"}},
		"a misspelt top key":  {files{"compose.yaml": head + "volume: {}\n"}, []string{"compose.yaml, line 4: volume: unknown key"}},
		"a retired key":       {files{"compose.yaml": head + "    net: host\n"}, []string{"line 4", "network_mode"}},
		"a refused key":       {files{"compose.yaml": head + "    post_start: [{command: a}]\n"}, []string{"line 4: services.app.post_start: not supported"}},
		"a bad policy":        {files{"compose.yaml": head + "    restart: bogus\n"}, []string{"compose.yaml, line 4: services.app.restart", "bogus"}},
		"a bad size":          {files{"compose.yaml": head + "    mem_limit: lots\n"}, []string{"compose.yaml, line 4: services.app.mem_limit", "lots"}},
		"a bad port":          {files{"compose.yaml": head + "    ports: ['${P:-eighty}:80']\n"}, []string{"compose.yaml, line 4: services.app.ports", "eighty"}},
		"a value for a list":  {files{"compose.yaml": head + "    ports: 80:80\n"}, []string{"compose.yaml, line 4: services.app.ports", "80:80"}},
		"a number for a word": {files{"compose.yaml": head + "    command: [sleep, 5]\n"}, []string{"compose.yaml, line 4: services.app.command", "5"}},
		"a mapping in a list": {files{"compose.yaml": head + "    environment:\n      - A: b\n"}, []string{"compose.yaml, line 5: services.app.environment.0", "NAME=value"}},
		"a bad condition":     {files{"compose.yaml": head + "    depends_on: {db: {condition: healthy}}\n"}, []string{"services.app.depends_on.db.condition", `"healthy"`}},
		"a bad setting":       {files{"compose.yaml": head + "    x-drover:\n      min_uptime: soon\n"}, []string{"compose.yaml, line 5: services.app.x-drover.min_uptime", "soon"}},
		"a required variable": {files{"compose.yaml": head + "    user: ${NO_SUCH_USER:?ask Ops}\n"}, []string{"compose.yaml, line 4: services.app.user", "NO_SUCH_USER", "ask Ops"}},
		"a broken variable":   {files{"compose.yaml": head + "    user: ${oops\n"}, []string{"compose.yaml, line 4: services.app.user", "${oops"}},
		"a missing env_file":  {files{"compose.yaml": head + "    env_file: absent.env\n"}, []string{"compose.yaml, line 4: services.app.env_file", "absent.env"}},
		"a broken .env":       {files{"compose.yaml": head, ".env": "A=1\nB='open\n"}, []string{".env", "line "}},
		"a missing include":   {files{"compose.yaml": head + "include: [absent.yaml]\n"}, []string{"compose.yaml", "absent.yaml"}},
		"an include cycle":    {files{"compose.yaml": head + "include: [b.yaml]\n", "b.yaml": "include: [compose.yaml]"}, []string{"b.yaml", "cycle"}},
		"an unset secret":     {files{"compose.yaml": head + "    secrets: [s]\nsecrets:\n  s: {environment: NO_SUCH_SECRET}\n"}, []string{"compose.yaml, line 6", "NO_SUCH_SECRET"}},
		"a cycle":             {files{"compose.yaml": head + "    depends_on: [db]\n  db:\n    image: db\n    depends_on: [app]\n"}, []string{"compose.yaml, line 7", "app -> db -> app"}},
		"in a merged anchor":  {files{"compose.yaml": "x-all: &all\n  restart: bogus\n" + head + "    <<: *all\n"}, []string{"compose.yaml, line 2: services.app.restart"}},
		"in a dotted service": {files{"compose.yaml": head + "  app.v2:\n    image: app\n    tyy: true\n"}, []string{"compose.yaml, line 6: services.app.v2.tyy"}},
		"in the override":     {files{"compose.yaml": head + "    restart: always\n", "compose.override.yaml": "services: {app: {restart: bogus}}"}, []string{"compose.override.yaml, line 1"}},
		"in an included file": {files{"compose.yaml": head + "include: [{path: [db/db.yaml]}]\n", "db/db.yaml": "services:\n  db: {imagee: db}"}, []string{"db/db.yaml, line 2: services.db.imagee"}},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, c.files)
			_, err := Load(t.Context(), Options{})
			if api.CodeOf(err) != api.Invalid || slices.ContainsFunc(c.want, func(text string) bool { return !strings.Contains(err.Error(), text) }) {
				t.Errorf("got %v, want a refusal with %q", err, c.want)
			}
		})
	}
}

func bombs() map[string]files {
	deep, merges, variables := "x-0: &a0 [x, x]\n", "x-0: &a0 {a: b}\n", "A0=xxxxxxxx\n"
	for i := range 60 {
		deep += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
		variables += fmt.Sprintf("A%d=${A%d}${A%[2]d}\n", i+1, i)
	}
	const services = "services: {app: {image: app}}\n"
	return map[string]files{
		"deep":      {"compose.yaml": deep + services},
		"merges":    {"compose.yaml": merges + services},
		"wide":      {"compose.yaml": "x-a: &a " + strings.Repeat("x", 1<<20) + "\nx-b: [" + strings.Repeat("*a,", 5000) + "]\n" + services},
		"endless":   {"compose.yaml": "x-a: &a [*a]\n" + services},
		"included":  {"compose.yaml": "include: [b.yaml]\n", "b.yaml": deep + services},
		"extended":  {"compose.yaml": "services: {a: {extends: {file: b.yaml, service: app}}}\n", "b.yaml": deep + services},
		"variables": {"compose.yaml": services, ".env": variables},
	}
}

func TestAFileThatMultipliesIsRefusedBeforeItIsExpanded(t *testing.T) {
	for name, bomb := range bombs() {
		t.Run(name, func(t *testing.T) {
			enter(t, bomb)
			if _, err := Load(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "limit of 8 MiB") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func BenchmarkRefuseAFileThatMultiplies(b *testing.B) {
	for name, bomb := range bombs() {
		b.Run(name, func(b *testing.B) {
			enter(b, bomb)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Load(b.Context(), Options{}); err == nil {
					b.Fatal("accepted")
				}
			}
		})
	}
}

func FuzzSource(f *testing.F) {
	f.Add("x-a: &a {restart: no}\nservices: {app: {<<: [*a], environment: {A: 1.10}, extends: {file: b}}}\ninclude: [{path: [c]}]", "services.app.restart")
	f.Add("a: &a [*a]\n---\n- b", "0")
	f.Fuzz(func(t *testing.T, text, field string) {
		file := source{path: "-", text: []byte(text), scope: scope{env: types.Mapping{}.Resolve}}
		if file.parse() != nil {
			return
		}
		if file.count(&spec.Tally{}) != nil {
			return
		}
		file.renameProjectKey(0)
		all := sources{file}
		_, _ = all.checkNumbers() // only a panic counts
		if err := all.locate(api.Invalidf(field, "bad")); !strings.HasPrefix(err.Error(), "standard input") {
			t.Errorf("the file is not named: %v", err)
		}
	})
}

func FuzzLoad(f *testing.F) {
	f.Add("image: app\nports: ['80:80']\nvolumes: [./a:/a]\ndepends_on: []\nx-drover: {api: true}")
	f.Add("build: {context: ., ssh: [default], ulimits: {core: 0}}\nenvironment: [A, B=$C]\nhealthcheck: {test: a}")
	f.Fuzz(func(t *testing.T, service string) {
		if regexp.MustCompile(`file|include|seccomp`).MatchString(service) {
			t.Skip("it would read whatever it names")
		}
		text := "services:\n  app:\n    " + strings.ReplaceAll(service, "\n", "\n    ")
		p, err := Load(t.Context(), Options{Files: []string{"-"}, Stdin: strings.NewReader(text)})
		if err == nil {
			_, err = p.Builds(true, nil)
		}
		if api.CodeOf(err) == api.Internal {
			t.Errorf("not a refusal: %v", err)
		}
	})
}
