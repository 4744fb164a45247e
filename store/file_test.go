package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func fileOf(t *testing.T, content []byte) string {
	path := storetest.Path(t)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// goodFile is a store of some dozens of pages, with no unused room at its end.
func goodFile(t *testing.T) []byte {
	db := storetest.Open(t)
	must(t, db.Update(func(tx *store.Tx) (err error) {
		for i := range 1000 {
			err = errors.Join(err, things.Put(tx, fmt.Sprint(i), fmt.Sprintf("thing %-100d", i)))
		}
		return err
	}))
	var file bytes.Buffer
	must(t, db.Backup(&file))
	return file.Bytes()
}

func edited(t *testing.T, content []byte, edit func(*bolt.Tx) error) []byte {
	path := fileOf(t, content)
	file, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, errors.Join(file.Update(edit), file.Close()))
	return read(t, path)
}

func TestABadFileIsRefusedByNameAndLeftUntouched(t *testing.T) {
	good, page := goodFile(t), os.Getpagesize()
	overwritten := func(at int, with []byte) []byte {
		content := bytes.Clone(good)
		copy(content[at:], with)
		return content
	}
	record := bytes.Index(good, []byte(`"thing 500 `))
	for name, c := range map[string]struct {
		content []byte
		says    string
	}{
		"empty":               {nil, "truncated"},
		"cut in half":         {good[:len(good)/2], "truncated"},
		"cut to its header":   {good[:2*page], "truncated"},
		"cut by one byte":     {good[:len(good)-1], "truncated"},
		"cut in its header":   {good[:100], "damaged"},
		"text":                {bytes.Repeat([]byte("services:\n"), 5000), "not a drover database"},
		"zeroed header":       {overwritten(0, make([]byte, 2*page)), "damaged"},
		"garbage pages":       {overwritten(2*page, bytes.Repeat([]byte{0xa5}, len(good))), "damaged"},
		"one zeroed page":     {overwritten(record/page*page, make([]byte, page)), "damaged"},
		"wild record offsets": {overwritten(record/page*page+16, bytes.Repeat([]byte{0, 0, 0, 0x70}, 16)), "damaged"},
		"a broken record":     {overwritten(record, []byte{0}), "damaged"},
		"another program's": {
			edited(t, good, func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte("store")) }), "not a drover database",
		},
		"newer": {withFormat(t, good, "4"), "format 4, newer"},
	} {
		t.Run(name, func(t *testing.T) {
			path, target := fileOf(t, c.content), fileOf(t, good)
			_, openErr := store.Open(path, store.Options{})
			_, restoreErr := store.Restore(path, target)
			for _, err := range []error{openErr, restoreErr} {
				if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), c.says) {
					t.Errorf("got %v, want the file's name and %q", err, c.says)
				}
			}
			if !bytes.Equal(read(t, path), c.content) || !bytes.Equal(read(t, target), good) {
				t.Error("a file was changed")
			}
			// What the refusal tells the user to do must work.
			_, err := store.Restore(target, path)
			must(t, err)
			storetest.OpenAt(t, path)
		})
	}
}

func TestRandomDamageNeverCrashesOpen(t *testing.T) {
	good, page, random := goodFile(t), os.Getpagesize(), rand.New(rand.NewPCG(3, 4))
	path, refused := storetest.Path(t), 0
	for range 400 {
		content := bytes.Clone(good)
		content[random.IntN(len(good)/page)*page+random.IntN(64)] = byte(random.Uint32()) // where a page keeps its structure
		must(t, os.WriteFile(path, content, 0o600))
		if db, err := store.Open(path, store.Options{}); err == nil {
			must(t, errors.Join(db.Update(put("a", "1")), db.Close()))
		} else if refused++; !bytes.Equal(read(t, path), content) {
			t.Fatal("a refused file was changed:", err)
		}
	}
	if refused == 0 {
		t.Fatal("no damage was noticed")
	}
}

func TestAHeldFileIsRefusedByNameWithinTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // on the bubble's clock, so load does not matter
		path, backup := storetest.Path(t), fileOf(t, goodFile(t))
		first, began := storetest.OpenAt(t, path), time.Now()
		_, openErr := store.Open(path, store.Options{})
		_, restoreErr := store.Restore(backup, path)
		for _, err := range []error{openErr, restoreErr} {
			if err == nil || !strings.Contains(err.Error(), path+" is in use by another drover") {
				t.Errorf("got %v", err)
			}
		}
		if took := time.Since(began); took >= 2*time.Second {
			t.Errorf("the refusal took %s", took)
		}
		must(t, first.Update(put("a", "1")))
	})
}

func TestAStoreKeepsItsOwnInstanceIDAndIsPrivate(t *testing.T) {
	path := storetest.Path(t)
	db := storetest.OpenAt(t, path)
	must(t, db.Close())
	if again, other := storetest.OpenAt(t, path).Instance(), storetest.Open(t).Instance(); again != db.Instance() || other == again {
		t.Errorf("first %q, reopened %q, another store's %q", db.Instance(), again, other)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("stat: %v, %v", info, err)
	}
}

func TestAFileWhoseCreationWasCutOffIsFinished(t *testing.T) {
	bare := fileOf(t, edited(t, nil, func(*bolt.Tx) error { return nil }))
	if _, err := store.Restore(bare, storetest.Path(t)); err == nil {
		t.Error("it was accepted as a backup")
	}
	if storetest.OpenAt(t, bare).Instance() == "" {
		t.Error("it has no instance ID")
	}
}
