package compose

import (
	"fmt"
	"strings"
	"testing"
)

// repeated joins n copies of a format that takes the copy's number, and the next.
func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.NewReplacer("#", fmt.Sprint(i), "^", fmt.Sprint(i+1)).Replace(format))
	}
	return text.String()
}

// chainOfFiles is compose.yaml, which includes 0.yaml, and n files that each hold text with their number and the next.
func chainOfFiles(n int, text string) files {
	all := files{"compose.yaml": "include: [0.yaml]", fmt.Sprint(n, ".yaml"): "services: {app: {image: app}}"}
	for i := range n {
		all[fmt.Sprint(i, ".yaml")] = strings.ReplaceAll(text, "^", fmt.Sprint(i+1))
	}
	return all
}

func TestAProjectPastALimitIsRefusedBeforeTheLibraryExpandsIt(t *testing.T) {
	const head = "services:\n  app:\n    image: app\n"
	big := "BIG=" + strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"port ranges":          {files{"compose.yaml": head + "    ports: ['1-65535:1-65535']"}, "compose.yaml, line 4: services.app.ports: the project is over the limit of 20000 published ports"},
		"ports in a variable":  {files{"compose.yaml": head + "    ports: [$P]", ".env": "P=1-65535"}, "line 4: services.app.ports"},
		"ports in an anchor":   {files{"compose.yaml": "x-a: &a {image: a, ports: [1-9000]}\nservices: {a: *a, b: {<<: *a}, c: *a}"}, "line 1: services.c.ports"},
		"ports, extended":      {files{"compose.yaml": head + "    ports: [1-9000]\n  b: {extends: app}\n  c: {extends: {service: b}}"}, "line 4: services.c.ports"},
		"ports, beside a base": {files{"compose.yaml": "services: {a: {extends: {file: b.yaml, service: app}}}", "b.yaml": head + "  other: {ports: [1-65535]}"}, "b.yaml, line 4: services.other.ports"},
		"ports, included":      {files{"compose.yaml": "include: [db/c.yaml]", "db/c.yaml": head + "    ports: [$P]", "db/.env": "P=1-65535"}, "db/c.yaml, line 4: services.app.ports"},
		"nesting":              {files{"compose.yaml": head + "x-a: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000)}, "line 4: it is nested past the limit of 32 levels"},
		"nesting by aliases":   {files{"compose.yaml": head + "x-0: &a0 []\n" + repeated(40, "x-^: &a^ [*a#]\n")}, "limit of 32 levels"},
		"services":             {files{"compose.yaml": "services:\n" + repeated(20_000, "  s#: {image: a}\n")}, "line 1002: services: the project is over the limit of 1000 services"},
		"values":               {files{"compose.yaml": head + "x-a: [" + strings.Repeat("0,", 1<<20) + "]"}, "limit of 200000 lines"},
		"aliases":              {files{"compose.yaml": head + "x-a: &a a\nx-b: [" + strings.Repeat("*a,", 10_001) + "]"}, "limit of 10000 aliases"},
		"a chain of extends":   {files{"compose.yaml": "services:\n  s0: {image: a}\n" + repeated(40, "  s^: {extends: s#}\n")}, "limit of 32 services"},
		"a chain of includes":  {chainOfFiles(40, "include: [^.yaml]"), "limit of 32 levels"},
		"includes that double": {chainOfFiles(30, "include: [^.yaml, ^.yaml]"), "limit of 1000 files"},
		"a repeated variable":  {files{"compose.yaml": head + "    user: " + strings.Repeat("$BIG", 5000), ".env": big}, "line 4: services.app.user: the project is over the limit of 8 MiB"},
		"a variable by name":   {files{"compose.yaml": "services:\n" + repeated(20, "  s#: {image: a, environment: [BIG]}\n"), ".env": big}, "line 9: services.s7.environment"},
		"nested variables":     {files{"compose.yaml": head + "    user: " + strings.Repeat("${A:-", 9000) + strings.Repeat("}", 9000)}, "line 4: a line is over the limit of 200 variables"},
		"the same, in .env":    {files{"compose.yaml": head, ".env": "B=" + strings.Repeat("${A:-x}", 9000)}, ".env: a line is over the limit of 200 variables"},
		"an included .env":     {files{"compose.yaml": "include: [db/c.yaml]", "db/c.yaml": head, "db/.env": "A0=xxxxxxxx\n" + repeated(60, "A^=$A#$A#\n")}, "db/.env: it is over the limit of 8 MiB"},
		"a long env_file":      {files{"compose.yaml": head + "    env_file: vars", "vars": repeated(20_001, "A#=1\n")}, "vars: it is over the limit of 20000 lines"},
		"a shared env_file":    {files{"compose.yaml": "services:\n" + repeated(20, "  s#: {image: a, env_file: vars}\n"), "vars": big}, ".environment: the project is over the limit of 8 MiB"},
		"a file read often":    {files{"compose.yaml": "services:\n" + repeated(40, "  s#: {image: a, env_file: vars}\n"), "vars": "#" + big}, "limit of 32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, c.files)
			if _, err := Load(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %.400v, want %q", err, c.want)
			}
		})
	}
}
