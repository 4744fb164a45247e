package compat

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestEveryReleasedGoNameStillHasItsType(t *testing.T) {
	packages := loadPackages(t)
	againstEachRelease(t, "go.txt", asFile(goFacts(packages, "")), func(released string) []string {
		return missing(released, goFacts(packages, released))
	})
}

// loadPackages reads the compiler's own account of every package that others can import.
func loadPackages(t *testing.T) (packages []*types.Package) {
	list := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
		cmd.Dir, cmd.Stderr = "../..", t.Output()
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // as the end-to-end tests build, so that both use the same compiled packages
		out, err := cmd.Output()
		ok(t, err)
		return strings.TrimSpace(string(out))
	}
	args := []string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}
	for path := range strings.FieldsSeq(list("-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...")) {
		if !isInternal(path) {
			args = append(args, path)
		}
	}
	files := map[string]string{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	for line := range strings.SplitSeq(list(args...), "\n") {
		path, file, _ := strings.Cut(line, " ")
		files[path] = file
		pkg, err := compiled.Import(path)
		ok(t, err)
		packages = append(packages, pkg)
	}
	return packages
}

type sources map[string]*types.Package

func (s sources) Import(path string) (*types.Package, error) { return s[path], nil }

// compile takes three packages: the wire types, a private one, and one that others can import.
func compile(t *testing.T, text string) []*types.Package {
	s, files := sources{}, token.NewFileSet()
	for i, source := range strings.Split(text, "----") {
		path := []string{"m" + wirePackage, "m/internal/private", "m/locks"}[i]
		file, err := parser.ParseFile(files, path, source, 0)
		ok(t, err)
		s[path], err = (&types.Config{Importer: s}).Check(path, files, []*ast.File{file}, nil)
		ok(t, err)
	}
	return []*types.Package{s["m/locks"]}
}

func TestTheGoCheckTellsABreakFromAnAddition(t *testing.T) {
	const released = `package api
		type Lease struct{ Holder *Holder }
		type Holder struct{ Name string }
		type Unused struct{ Spare int }
		----
		package private
		type Table struct{ Size int }
		func (*Table) Close(force bool) error { return nil }
		----
		package locks
		import ("m/internal/api"; "m/internal/private")
		var _ private.Table
		const Limit = 10
		type Key string
		func (Key) String() string { return "" }
		type Logger interface{ Log(string) }
		type Bucket[T any] struct{ Last T }
		func Open(keys ...Key) (*Table, []api.Lease) { return nil, nil }
		type Table struct{ Size int }; func (*Table) Close(now bool) error { return nil }`
	const table = `type Table struct{ Size int }; func (*Table) Close(now bool) error { return nil }`
	file := asFile(goFacts(compile(t, released), ""))
	for name, c := range map[string]struct{ old, new, problem string }{
		"a new field":                     {"Name string", "Name, Host string", ""},
		"a renamed parameter":             {"keys ...", "names ...", ""},
		"a renamed type parameter":        {"[T any] struct{ Last T }", "[V any] struct{ Last V }", ""},
		"a type that becomes an alias":    {table, "type Table = private.Table", ""},
		"a new alias of a wire type":      {"const Limit", "type A = api.Lease; const Limit", ""},
		"a method that comes embedded":    {table, "type Table struct{ private.Table; Size int }", ""},
		"a wire type that is not shown":   {"Spare int", "", ""},
		"a field that comes embedded":     {table, "type Table struct{ private.Table }", "field locks.Table.Size"}, // Table{Size: 1} breaks
		"a lost function":                 {"func Open", "func open", "func locks.Open"},
		"a lost variadic":                 {"...Key", "[]Key", "func locks.Open"},
		"another result":                  {"(now bool) error", "(now bool) any", "locks.Table).Close"},
		"a receiver that is a pointer":    {"func (Key)", "func (*Key)", "(locks.Key).String"},
		"another constant":                {"Limit = 10", "Limit = 11", "const locks.Limit"},
		"another underlying type":         {"type Key string", "type Key int", "type locks.Key"},
		"a wire field, two steps in":      {"Name string", "Name []byte", "field api.Holder.Name"},
		"an interface that asks for more": {"Log(string)", "Log(string); Flush()", "locks.Logger"},
	} {
		t.Run(name, func(t *testing.T) {
			wantProblem(t, missing(file, goFacts(compile(t, strings.Replace(released, c.old, c.new, 1)), file)), c.problem)
		})
	}
}
