package compat

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// wirePackage is internal, but its types reach callers as parameters and results, so their fields count too.
const wirePackage = "/internal/api"

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

// describer turns packages into facts: one line for each thing that a caller may rely on.
type describer struct {
	facts []string
	names map[*types.TypeName]string // the name that callers know a type by, wherever it is defined
	wire  []*types.TypeName          // the wire types that have been met

	internals int // how often a type that callers cannot name has been met
}

// goFacts describes packages. Given a release's file, it calls types only by the names that they had
// then, so that a type which has become an alias, or has gained one, gives the same facts as before.
func goFacts(packages []*types.Package, released string) []string {
	d := &describer{names: map[*types.TypeName]string{}}
	var objects []types.Object
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			object := pkg.Scope().Lookup(name)
			_, isType := object.(*types.TypeName)
			wanted := object.Exported()
			if isType && released != "" {
				wanted = strings.Contains(released, "\ntype "+qualified(object)+" ")
			}
			if !wanted {
				continue
			}
			objects = append(objects, object)
			if named, ok := types.Unalias(object.Type()).(*types.Named); ok && isType {
				d.names[named.Obj()] = qualified(object)
			}
		}
	}
	for _, object := range objects {
		d.object(object)
	}
	for i := 0; i < len(d.wire); i++ { // describing one may meet more
		d.object(d.wire[i])
	}
	return d.facts
}

func qualified(object types.Object) string { return object.Pkg().Name() + "." + object.Name() }

func (d *describer) add(format string, args ...any) {
	d.facts = append(d.facts, fmt.Sprintf(format, args...))
}

func (d *describer) object(object types.Object) {
	name := qualified(object)
	switch object := object.(type) {
	case *types.Const:
		d.add("const %s %s = %s", name, d.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		d.add("var %s %s", name, d.spell(object.Type()))
	case *types.Func:
		d.add("func %s%s", name, d.signature(object.Signature()))
	case *types.TypeName:
		d.namedType(name, types.Unalias(object.Type()))
	}
}

func (d *describer) namedType(name string, t types.Type) {
	params := ""
	if named, ok := t.(*types.Named); ok {
		params = d.typeParams(named.TypeParams())
	}
	internals := d.internals
	byValue := types.NewMethodSet(t)
	for method := range byValue.Methods() {
		if method.Obj().Exported() {
			d.add("method (%s).%s%s", name, method.Obj().Name(), d.signature(method.Type().(*types.Signature)))
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if method.Obj().Exported() {
			d.add("method (*%s).%s%s", name, method.Obj().Name(), d.signature(method.Type().(*types.Signature)))
		}
	}
	switch under := t.Underlying().(type) {
	case *types.Struct:
		d.add("type %s %sstruct", name, params)
		d.fields(name, under)
	case *types.Interface:
		d.add("type %s %sinterface", name, params)
		if d.internals == internals { // callers can implement it, so a new method breaks them
			d.add("implementing %s takes %d methods", name, under.NumMethods())
		}
	default:
		d.add("type %s %s%s", name, params, d.spell(under))
	}
}

// fields lists a struct's own fields: one that moves into an embedded struct breaks callers' literals.
func (d *describer) fields(name string, s *types.Struct) {
	for field := range s.Fields() {
		if field.Exported() {
			d.add("field %s.%s %s", name, field.Name(), d.spell(field.Type()))
		}
	}
}

// spell writes a type without what callers cannot depend on: aliases, and the names of parameters.
func (d *describer) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return d.nameOf(t.Obj()) + bracketed(d.spellAll(slices.Collect(t.TypeArgs().Types())))
	case *types.TypeParam:
		return fmt.Sprintf("T%d", t.Index())
	case *types.Pointer:
		return "*" + d.spell(t.Elem())
	case *types.Slice:
		return "[]" + d.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), d.spell(t.Elem()))
	case *types.Map:
		return "map[" + d.spell(t.Key()) + "]" + d.spell(t.Elem())
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + d.spell(t.Elem())
	case *types.Signature:
		return "func" + d.signature(t)
	case *types.Interface:
		if t.Empty() {
			return "any"
		}
	}
	return types.TypeString(types.Unalias(t), (*types.Package).Name)
}

func (d *describer) nameOf(object *types.TypeName) string {
	if object.Pkg() == nil {
		return object.Name()
	}
	if name, known := d.names[object]; known {
		return name
	}
	if isInternal(object.Pkg().Path()) {
		d.internals++
	}
	if strings.HasSuffix(object.Pkg().Path(), wirePackage) && !slices.Contains(d.wire, object) {
		d.wire = append(d.wire, object)
	}
	return qualified(object)
}

func (d *describer) signature(s *types.Signature) string {
	params, results := d.spellTuple(s.Params()), d.spellTuple(s.Results())
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := strings.TrimSpace(d.typeParams(s.TypeParams())) + "(" + strings.Join(params, ", ") + ")"
	if len(results) > 1 {
		return text + " (" + strings.Join(results, ", ") + ")"
	}
	return strings.TrimSpace(text + " " + strings.Join(results, ""))
}

func (d *describer) spellTuple(tuple *types.Tuple) (spelt []string) {
	for v := range tuple.Variables() {
		spelt = append(spelt, d.spell(v.Type()))
	}
	return spelt
}

func (d *describer) spellAll(list []types.Type) (spelt []string) {
	for _, t := range list {
		spelt = append(spelt, d.spell(t))
	}
	return spelt
}

// typeParams is empty, or ends in a space.
func (d *describer) typeParams(list *types.TypeParamList) string {
	var spelt []string
	for param := range list.TypeParams() {
		spelt = append(spelt, d.spell(param)+" "+d.spell(param.Constraint()))
	}
	return strings.TrimLeft(bracketed(spelt)+" ", " ")
}

func bracketed(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}
