package roster

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestOnlyItsOwnerChangesAFieldOfTheRecord(t *testing.T) {
	owners := map[string]string{}
	for field := range reflect.TypeFor[Agent]().Fields() {
		if owners[field.Name] = field.Tag.Get("owner"); owners[field.Name] == "" {
			t.Errorf("Agent.%s has no owner", field.Name)
		}
	}
	top, _ := filepath.Glob("../../*.go") // the patterns are well formed
	inner, _ := filepath.Glob("../*/*.go")
	files, writes := token.NewFileSet(), 0
	for _, path := range append(top, inner...) {
		if strings.HasSuffix(path, "_test.go") || path == filepath.Join("..", "roster", "migrate.go") {
			continue
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			for field, at := range fieldsWritten(decl) {
				writes++
				if owner := owners[field]; owner != "" && owner != file.Name.Name {
					t.Errorf("%s: only package %s may change Agent.%s; give it a transition for this", files.Position(at), owner, field)
				}
			}
		}
	}
	if writes < len(owners) {
		t.Errorf("only %d writes were found, so this test no longer sees them", writes)
	}
}

// fieldsWritten returns the fields that a declaration assigns to, through its parameters that are records or entries.
func fieldsWritten(decl ast.Decl) map[string]token.Pos {
	records, written := map[string]bool{}, map[string]token.Pos{}
	ast.Inspect(decl, func(node ast.Node) bool {
		var targets []ast.Expr
		switch n := node.(type) {
		case *ast.Field:
			if kind := lastName(n.Type); kind == "Agent" && !fromPackage(n.Type, "api") || kind == "Entry" && fromPackage(n.Type, "roster") {
				for _, name := range n.Names {
					records[name.Name] = true
				}
			}
		case *ast.AssignStmt:
			targets = n.Lhs
		case *ast.IncDecStmt:
			targets = []ast.Expr{n.X}
		}
		for _, target := range targets {
			for selector, ok := target.(*ast.SelectorExpr); ok; selector, ok = selector.X.(*ast.SelectorExpr) {
				if root, isRoot := selector.X.(*ast.Ident); isRoot && records[root.Name] {
					written[selector.Sel.Name] = selector.Pos()
				}
			}
		}
		return true
	})
	return written
}

func lastName(kind ast.Expr) string {
	switch k := kind.(type) {
	case *ast.StarExpr:
		return lastName(k.X)
	case *ast.SelectorExpr:
		return k.Sel.Name
	case *ast.Ident:
		return k.Name
	}
	return ""
}

func fromPackage(kind ast.Expr, name string) bool {
	if star, ok := kind.(*ast.StarExpr); ok {
		kind = star.X
	}
	selector, ok := kind.(*ast.SelectorExpr)
	return ok && lastName(selector.X) == name
}
