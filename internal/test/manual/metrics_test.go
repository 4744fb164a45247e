package manual

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// metrics reads the calls of gauge and counter in web/metrics.go. A scrape would not do, since it lacks each gauge that
// has no value at the time.
func metrics(t *testing.T) string {
	rows := [][]string{{"Metric", "Labels", "Value"}}
	ast.Walk(metricFinder{t, &rows, new([]string)}, must(parser.ParseFile(token.NewFileSet(), "", read("web/metrics.go"), 0)))
	return table(rows)
}

type metricFinder struct {
	t      *testing.T
	rows   *[][]string
	labels *[]string // the keys of the variable of that name, in the block that is being read
}

func (f metricFinder) Visit(node ast.Node) ast.Visitor {
	switch node := node.(type) {
	case *ast.BlockStmt:
		f.labels = new(slices.Clone(*f.labels))
	case *ast.AssignStmt:
		if types.ExprString(node.Lhs[0]) == "labels" {
			*f.labels = f.keys(node.Rhs[0])
		} else if entry, is := node.Lhs[0].(*ast.IndexExpr); is && types.ExprString(entry.X) == "labels" {
			*f.labels = append(*f.labels, code(f.text(entry.Index)))
		}
	case *ast.CallExpr:
		var labels []string
		switch types.ExprString(node.Fun) {
		case "gauge":
			labels = f.keys(node.Args[3])
		case "counter":
			for _, label := range node.Args[2:] {
				labels = append(labels, code(f.text(label)))
			}
		default:
			return f
		}
		*f.rows = append(*f.rows, []string{code("drover_" + f.text(node.Args[0])), strings.Join(labels, ", "), f.text(node.Args[1])})
	}
	return f
}

func (f metricFinder) keys(labels ast.Expr) (keys []string) {
	if literal, is := labels.(*ast.CompositeLit); is {
		for _, pair := range literal.Elts {
			keys = append(keys, code(f.text(pair.(*ast.KeyValueExpr).Key)))
		}
	} else if name := types.ExprString(labels); name == "labels" {
		keys = *f.labels
	} else if name != "nil" {
		f.t.Fatalf("web/metrics.go: the labels %s cannot be read; write them out, or call the variable labels", name)
	}
	return keys
}

func (f metricFinder) text(literal ast.Expr) string {
	text, err := strconv.Unquote(types.ExprString(literal))
	if err != nil {
		f.t.Fatalf("web/metrics.go: %s must be a plain string, for the table of metrics", types.ExprString(literal))
	}
	return text
}
