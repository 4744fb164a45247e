package supervisor_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestEveryBucketIsInAFixture(t *testing.T) {
	declared, stored := declaredBuckets(), storedRecords(t)
	sim.Expect(t, "both ways to declare a bucket are found", declared["roster.agents"] != nil && declared["audit.chain"] != nil, true)
	for bucket := range declared {
		if len(stored[bucket]) == 0 {
			t.Errorf("no fixture has a record of %s: add one, as CONTRIBUTING.md says", bucket)
		}
	}
}

func TestNoStoredFieldHasLostItsName(t *testing.T) {
	for bucket, records := range storedRecords(t) {
		shapes := declaredBuckets()[bucket]
		if len(shapes) > 1 { // reading a record as raw text too proves nothing
			shapes = slices.DeleteFunc(slices.Clone(shapes), func(shape reflect.Type) bool { return shape == rawJSON })
		}
		for _, record := range records {
			if err := fitsOneOf(shapes, record); err != nil {
				t.Errorf("%s: %v", bucket, err)
			}
		}
	}
}

// fitsOneOf wants one shape to take every field of the record. The others may read just a part of it.
func fitsOneOf(shapes []reflect.Type, record []byte) error {
	faults := errors.New("no code reads all of a record")
	for _, shape := range shapes {
		strict := json.NewDecoder(bytes.NewReader(record))
		strict.DisallowUnknownFields()
		err := strict.Decode(reflect.New(shape).Interface())
		if err == nil {
			return nil
		}
		faults = errors.Join(faults, err)
	}
	return faults
}

// storedRecords returns the records of all fixtures, by bucket.
func storedRecords(t *testing.T) map[string][][]byte {
	records := map[string][][]byte{}
	for _, fixture := range fixtures {
		db := sim.Must(bolt.Open(fixture, 0, &bolt.Options{ReadOnly: true}))
		err := db.View(func(tx *bolt.Tx) error {
			return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
				return bucket.ForEach(func(_, record []byte) error {
					records[string(name)] = append(records[string(name)], bytes.Clone(record))
					return nil
				})
			})
		})
		sim.Expect(t, "reading "+fixture, errors.Join(err, db.Close()), nil)
	}
	delete(records, "store") // the file's own facts, which are not JSON
	return records
}

// declaredBuckets finds each store.Bucket in drover's source, with the shapes of its records. Most of their types are
// private, so no test could name them.
var declaredBuckets = sync.OnceValue(func() map[string][]reflect.Type {
	type listed struct {
		ImportPath, Dir, Export string
		GoFiles, Imports        []string
	}
	list := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Dir,Export,GoFiles,Imports", "..")
	list.Env = append(os.Environ(), "CGO_ENABLED=0") // as the end-to-end tests build, so that both use the same compiled packages
	list.Stderr = os.Stderr
	packages := map[string]listed{}
	for out := json.NewDecoder(bytes.NewReader(sim.Must(list.Output()))); out.More(); {
		var p listed
		sim.Must(0, out.Decode(&p))
		packages[p.ImportPath] = p
	}

	files, buckets, storePath := token.NewFileSet(), map[string][]reflect.Type{}, reflect.TypeFor[store.DB]().PkgPath()
	compiled := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) })
	for _, p := range packages {
		if !slices.Contains(p.Imports, storePath) {
			continue
		}
		var source []*ast.File
		for _, name := range p.GoFiles {
			source = append(source, sim.Must(parser.ParseFile(files, filepath.Join(p.Dir, name), nil, 0)))
		}
		info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		sim.Must((&types.Config{Importer: compiled}).Check(p.ImportPath, files, source, info))
		for _, value := range info.Types {
			bucket, named := value.Type.(*types.Named)
			if !named || value.Value == nil || bucket.Obj().Name() != "Bucket" || bucket.Obj().Pkg().Path() != storePath {
				continue
			}
			if name, shape := constant.StringVal(value.Value), shapeOf(bucket.TypeArgs().At(0)); !slices.Contains(buckets[name], shape) {
				buckets[name] = append(buckets[name], shape)
			}
		}
	}
	return buckets
})

var rawJSON = reflect.TypeFor[json.RawMessage]()

// shapeOf makes a type that reads JSON as t does.
func shapeOf(t types.Type) reflect.Type {
	for _, own := range []reflect.Type{rawJSON, reflect.TypeFor[time.Time](), reflect.TypeFor[api.Duration]()} { // they decode themselves
		if types.Unalias(t).String() == own.PkgPath()+"."+own.Name() {
			return own
		}
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return reflect.PointerTo(shapeOf(t.Elem()))
	case *types.Slice:
		return reflect.SliceOf(shapeOf(t.Elem()))
	case *types.Array:
		return reflect.ArrayOf(int(t.Len()), shapeOf(t.Elem()))
	case *types.Map:
		return reflect.MapOf(shapeOf(t.Key()), shapeOf(t.Elem()))
	case *types.Struct:
		var fields []reflect.StructField
		for i := range t.NumFields() {
			f := t.Field(i)
			field := reflect.StructField{Name: f.Name(), Tag: reflect.StructTag(t.Tag(i)), Anonymous: f.Embedded()}
			if f.Embedded() && !f.Exported() {
				field.Name = "X" + f.Name()
			}
			if token.IsExported(field.Name) && field.Tag.Get("json") != "-" {
				field.Type = shapeOf(f.Type())
				fields = append(fields, field)
			}
		}
		return reflect.StructOf(fields)
	case *types.Basic:
		for _, zero := range []any{false, "", 0, int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0), float32(0), 0.0} {
			if basic := reflect.TypeOf(zero); basic.Name() == types.Typ[t.Kind()].Name() {
				return basic
			}
		}
	}
	return rawJSON
}
