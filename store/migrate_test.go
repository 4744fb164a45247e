package store_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

func withFormat(t *testing.T, content []byte, format string) []byte {
	return edited(t, content, func(tx *bolt.Tx) error { return tx.Bucket([]byte("store")).Put([]byte("format"), []byte(format)) })
}

// format1File is a store of format 1 in which "a" is "old".
func format1File(t *testing.T) []byte {
	db := storetest.Open(t)
	var content bytes.Buffer
	must(t, errors.Join(db.Update(put("a", "old")), db.Backup(&content)))
	return withFormat(t, content.Bytes(), "1")
}

// wantFile checks the format of a closed store, and what "a" is in it.
func wantFile(t *testing.T, path, format, a string) {
	t.Helper()
	file, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true})
	must(t, err)
	must(t, file.View(func(tx *bolt.Tx) error {
		gotFormat, gotA := tx.Bucket([]byte("store")).Get([]byte("format")), tx.Bucket([]byte(things)).Get([]byte("a"))
		if string(gotFormat) != format || string(gotA) != `"`+a+`"` {
			t.Errorf("%s has format %s and holds %s, want %s and %q", filepath.Base(path), gotFormat, gotA, format, a)
		}
		return nil
	}))
	must(t, file.Close())
}

func wantFolder(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

// wantMigration writes twice to the store of format 1 at path, and checks both files that this leaves.
func wantMigration(t *testing.T, path string) {
	t.Helper()
	for _, value := range []string{"newer", "newest"} {
		db := storetest.OpenAt(t, path)
		must(t, errors.Join(db.Update(put("a", value)), db.Close()))
		wantFile(t, path, "3", value)
		wantFile(t, path+".format1", "1", "old")
	}
	wantFolder(t, filepath.Dir(path), "drover.db", "drover.db.format1")
	if info, err := os.Stat(path + ".format1"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the copy is not private: %v, %v", info, err)
	}
}

func TestANewStoreHasTheNewestFormatAndNoCopy(t *testing.T) {
	path := storetest.Path(t)
	db := storetest.OpenAt(t, path)
	must(t, errors.Join(db.Update(put("a", "new")), db.Close()))
	wantFile(t, path, "3", "new")
	wantFolder(t, filepath.Dir(path), "drover.db")
}

func TestReadingAFormat1StoreChangesNothing(t *testing.T) {
	content := format1File(t)
	path := fileOf(t, content)
	db := storetest.OpenAt(t, path)
	wantThings(t, db, map[string]string{"a": "old"})
	must(t, db.Close())
	if !bytes.Equal(read(t, path), content) {
		t.Error("the file was changed")
	}
	wantFolder(t, filepath.Dir(path), "drover.db")
}

func TestTheFirstWriteMigratesWhateverAnEarlierTryLeft(t *testing.T) {
	content := format1File(t)
	for name, left := range map[string]map[string][]byte{
		"there was no earlier try":       nil,
		"it was killed during the copy":  {".format1.partial": content[:100]},
		"it was killed after the copy":   {".format1": content},
		"the user went back, and worked": {".format1": withFormat(t, goodFile(t), "1")},
	} {
		t.Run(name, func(t *testing.T) {
			path := fileOf(t, content)
			for suffix, bytes := range left {
				must(t, os.WriteFile(path+suffix, bytes, 0o600))
			}
			wantMigration(t, path)
		})
	}
}

func TestTheCopyIsWholeBeforeTheFormatRises(t *testing.T) {
	path := fileOf(t, format1File(t))
	var copied []byte
	db := open(t, path, store.Options{Commit: func(commit func() error) (err error) {
		if copied, err = os.ReadFile(path + ".format1"); err != nil {
			return err
		}
		return errors.Join(commit(), errors.New("killed"))
	}})
	wantRefused(t, db.Update(put("a", "new")))
	must(t, db.Close())
	wantFile(t, path, "3", "old")
	wantFile(t, fileOf(t, copied), "1", "old")
}

func TestAMigrationOnAFullDiskSaysSoAndChangesNothing(t *testing.T) {
	for name, fill := range map[string]func(t *testing.T, path string) store.Options{
		"no room for the copy": func(t *testing.T, path string) store.Options {
			if _, err := os.Stat("/dev/full"); err != nil {
				t.Skip("this system has no /dev/full")
			}
			must(t, os.Symlink("/dev/full", path+".format1.partial"))
			return store.Options{}
		},
		"no room for the commit": func(*testing.T, string) store.Options {
			return store.Options{Commit: func(func() error) error { return syscall.ENOSPC }}
		},
	} {
		t.Run(name, func(t *testing.T) {
			content := format1File(t)
			path := fileOf(t, content)
			db := open(t, path, fill(t, path))
			_, err := db.UpdateOrHold(put("a", "new"))
			wantRefused(t, err)
			for _, part := range []string{path, "format 1", "no space left", "try again"} {
				if !strings.Contains(err.Error(), part) {
					t.Errorf("%q does not say %q", err, part)
				}
			}
			must(t, db.Close())
			if !bytes.Equal(read(t, path), content) {
				t.Error("the file was changed")
			}
			wantMigration(t, path)
		})
	}
}

func TestAFormat1BackupIsRestoredAsItIsAndThenMigrated(t *testing.T) {
	path := storetest.Path(t)
	_, err := store.Restore(fileOf(t, format1File(t)), path)
	must(t, err)
	wantFile(t, path, "1", "old")
	wantMigration(t, path)
	if !restored(t, storetest.OpenAt(t, path)) {
		t.Error("the migration lost the mark of the restore")
	}
}
