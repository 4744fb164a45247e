package compose

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const oneService = "services:\n  app:\n    image: app\n"

func TestACharacterThatBreaksAFileIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"services:\n\tapp:\n\t\timage: app\n":                        "line 2 has a tab (U+0009)",
		"```yaml\n" + oneService + "```\n":                           "line 1 has a backtick",
		oneService + "    command: [npx, @scope/agent]\n":            "line 4 has a value that begins with @",
		oneService + "\ttty: true\n":                                 "line 4 has a tab",
		oneService + "    ports:\n    \t- 80\n":                      "line 5 has a tab",
		"services:\n\u00a0\u00a0app:\n\u00a0\u00a0\u00a0 image: a\n": "has a non-breaking space (U+00A0)",
		oneService + "  \u00a0 tty: true\n":                          "line 4 has a non-breaking space",
		oneService + "    tty:\u00a0true\n    user: a\n":             "line 4 has a non-breaking space",
		"services:\n  app:\n    image:\u00a0app\n    user: a\n":      "line 3 has a non-breaking space",
		oneService + "    ports:\n      -\u00a080:80\n":              "line 5 has a non-breaking space",
		oneService + "    ports:\n      – 80:80\n":                   "line 5 has a typographic dash (U+2013)",
		oneService + "    ports:\n      - “80:80”\n":                 "line 5 has a curly quote (U+201C)",
		oneService + "    restart: always\u200b\n":                   "line 4 has a zero-width space (U+200B)",
		oneService + "\ufeffvolumes: {}\n":                           "line 4 has a byte-order mark",
		oneService + "    tty：true\n":                                "line 4 has a full-width colon",
		oneService + "    user: a\x00\n":                             "line 4 has a NUL character",
		oneService + "    # \x1b[0m\n":                               "line 4 has a control character (U+001B)",
		oneService + "    restart: bogus # “always” — or\u00a0not\n": `on-failure[:N]` + "$",
		oneService + "    command: echo “hi”\n    restart:\tbogus\n": `on-failure[:N]` + "$",
	} {
		enter(t, files{"compose.yaml": text})
		if _, err := Load(t.Context(), Options{}); !strings.Contains(fmt.Sprint(err, "$"), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestACharacterThatQuietlyChangesAKeyOrAValueIsWarnedOf(t *testing.T) {
	enter(t, files{".env": "# “fine”\nA=“hunter2”\nB=hunter2\u200b\nC=Zoë\n", "compose.yaml": oneService + `    x-notes` + "\u00a0" + `: {pinned: true}
    command: run –verbose
    environment:
      QUOTED: “hunter2”
      PROSE: say “hello” – or don’t
      BLOCK: |
        “fine”
    entrypoint: sh` + "\u00a0" + `start
`})
	got := mustLoad(t, Options{}).Warnings
	want := []string{".env, line 2 has a curly quote", ".env, line 3 has a zero-width space", "line 11 has a non-breaking space", "line 4 has a non-breaking space", "line 5 has a typographic dash", "line 7 has a curly quote"}
	if !slices.EqualFunc(got, want, strings.Contains) || strings.Contains(fmt.Sprint(got), "hunter2") {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnUnsetVariableThatMakesAFileInvalidIsNamed(t *testing.T) {
	const image = "services:\n  app:\n    user: $NO_BEARING\n    image: "
	for _, c := range []struct {
		files files
		want  string
	}{
		{files{"compose.yaml": image + "app:${NO_TAG}"}, "the variable NO_TAG is not set"},
		{files{"compose.yaml": image + "$NO_IMAGE"}, "the variable NO_IMAGE is not set"},
		{files{"compose.yaml": image + "${NO_HOST:-a}/${NO_NAME}:${NO_TAG}"}, "the variables NO_NAME, NO_TAG are not set"},
		{files{"compose.yaml": image + "app:${NO_TAG:-$NO_OTHER}"}, "the variable NO_OTHER is not set"},
		{files{"compose.yaml": image + "app:${EMPTY}", ".env": "EMPTY="}, "the variable EMPTY is not set, or is empty"},
		{files{"compose.yaml": image + "$IMAGE", ".env": "IMAGE=app:$NO_TAG"}, "the variable NO_TAG is not set"},
		{files{"compose.yaml": image + "app\n    volumes: ['${NO_DATA}:/data']"}, "the variable NO_DATA is not set"},
		{files{"compose.yaml": image + "app\n    ports: ['80:${NO_PORT}']"}, "the variable NO_PORT is not set"},
		{files{"compose.yaml": image + "app\n    cpus: $NO_CPUS"}, "the variable NO_CPUS is not set"},
		{files{"compose.yaml": image + "app\n    env_file: $NO_STAGE.env"}, "the variable NO_STAGE is not set"},
		{files{"compose.yaml": image + "app\n    x-drover: {pinned: $NO_PIN}"}, "the variable NO_PIN is not set"},
		{files{"compose.yaml": image + "app\nx-drover-project: {defaults: {pinned: $NO_PIN}}"}, "the variable NO_PIN is not set"},
		{files{"compose.yaml": "include: [$NO_STAGE.yaml]"}, "the variable NO_STAGE is not set"},
		{files{"compose.yaml": "include: [db/c.yaml]", "db/c.yaml": image + "$NAME:$NO_TAG", "db/.env": "NAME=db"}, "the variable NO_TAG is not set"},
		{files{"compose.yaml": "services: {a: {extends: {file: b.yaml, service: b}}}", "b.yaml": "services: {b: {image: 'b:$NO_TAG'}}"}, "the variable NO_TAG is not set"},
	} {
		enter(t, c.files)
		if _, err := Load(t.Context(), Options{}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q: got %v, want %q", c.files, err, c.want)
		}
	}
	enter(t, files{"compose.yaml": image + "app\n    restart: bogus"})
	if _, err := Load(t.Context(), Options{}); err == nil || strings.Contains(err.Error(), "NO_BEARING") {
		t.Errorf("a variable of another key: got %v", err)
	}
}

func TestANULInAVariableIsRefusedWithoutShowingTheValue(t *testing.T) {
	for _, content := range []files{
		{"compose.yaml": oneService + `    environment: {KEY: "hunter2\0"}`},
		{"compose.yaml": oneService + "    env_file: vars", "vars": "KEY=hunter2\x00"},
	} {
		enter(t, content)
		if _, err := Load(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "environment.KEY: it holds a NUL") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestAnErrorDoesNotQuoteTheSecretInAVariable(t *testing.T) {
	const secret, extends = "sk-test-03-AbCdEfGh1234:XyZ-0987654321/QwErTyUiOp", "services: {a: {extends: {file: b.yaml, service: b}}}"
	projects := []files{
		{"compose.yaml": extends, "b.yaml": "services: {b: {image: b, mem_limit: $KEY}}"},
		{"compose.yaml": extends, "b.yaml": "services: {b: {image: b, restart: $KEY}}"},
		{"compose.yaml": oneService + "x-drover-project: {defaults: {max_busy: $KEY}}"},
		{"compose.yaml": oneService + "    cpus: $KEY", "compose.override.yaml": "services: {other: {image: other}}"},
	}
	for _, line := range []string{
		"mem_limit: ${KEY}", "shm_size: ${KEY}m", "cpus: ${NO_CPUS:-$KEY}", "pids_limit: $KEY", "scale: $KEY", "tty: $KEY", "stop_grace_period: $KEY",
		"ports: [$KEY]", "expose: [$KEY]", "ulimits: {nofile: $KEY}", "healthcheck: {retries: $KEY}", "restart: $KEY", "x-drover: {follow: $KEY}",
	} {
		projects = append(projects, files{"compose.yaml": oneService + "    " + line})
	}
	for _, content := range projects {
		content[".env"] = "KEY=" + secret
		enter(t, content)
		_, err := Load(t.Context(), Options{})
		message := strings.ToLower(fmt.Sprint(err))
		for i := range len(secret) - minHidden + 1 {
			if !strings.Contains(message, "key") || strings.Contains(message, strings.ToLower(secret[i:i+minHidden])) {
				t.Errorf("%q: got %v", content, err)
				break
			}
		}
	}
	enter(t, files{"compose.yaml": oneService + "    cpus: $KEY", ".env": "KEY=" + secret})
	if _, err := Load(t.Context(), Options{}); !strings.Contains(fmt.Sprint(err), `"${KEY}" is not a number`) {
		t.Errorf("got %v", err)
	}
	enter(t, files{"compose.yaml": oneService + "    restart: $POLICY\n    user: $WORDS", ".env": "POLICY=allways\nWORDS=unless-stopped"})
	if _, err := Load(t.Context(), Options{}); !strings.Contains(fmt.Sprint(err), `"allways" is not "no", always, unless-stopped`) {
		t.Errorf("a short value, and a variable of another key: got %v", err)
	}
}
