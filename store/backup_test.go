package store_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

func restored(t *testing.T, db *store.DB) (marked bool) {
	must(t, db.View(func(tx *store.Tx) error { marked = tx.Restored(); return nil }))
	return marked
}

func TestRestoreBringsBackTheBackupAndKeepsTheFileThatItReplaces(t *testing.T) {
	path := storetest.Path(t)
	db := storetest.OpenAt(t, path)
	var content bytes.Buffer
	must(t, errors.Join(db.Update(put("a", "backed up")), db.Backup(&content), db.Update(put("a", "later")), db.Close()))
	backup := fileOf(t, content.Bytes())

	kept, err := store.Restore(backup, path)
	must(t, err)
	back, old := storetest.OpenAt(t, path), storetest.OpenAt(t, kept)
	wantThings(t, back, map[string]string{"a": "backed up"})
	wantThings(t, old, map[string]string{"a": "later"})
	if back.Instance() != db.Instance() || !restored(t, back) || restored(t, old) {
		t.Errorf("instance %q, want %q; marks %v and %v", back.Instance(), db.Instance(), restored(t, back), restored(t, old))
	}
	must(t, back.Update(func(tx *store.Tx) error { tx.ClearRestored(); return nil }))
	if restored(t, back) || !bytes.Equal(read(t, backup), content.Bytes()) {
		t.Error("the mark stayed, or the backup was changed")
	}
	if files, err := os.ReadDir(filepath.Dir(path)); err != nil || len(files) != 2 {
		t.Errorf("the data directory holds %v (%v), want the two databases", files, err)
	}
}

func TestRestoreOntoANewHostMakesTheDataDirectory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "drover.db")
	if kept, err := store.Restore(fileOf(t, goodFile(t)), path); err != nil || kept != "" {
		t.Fatalf("Restore = %q, %v", kept, err)
	}
	if !restored(t, storetest.OpenAt(t, path)) {
		t.Error("it is not marked")
	}
}

func TestABackupThatNobodyReadsHoldsUpNoWriter(t *testing.T) {
	db := storetest.Open(t)
	must(t, db.Update(put("a", "1")))
	r, w := io.Pipe()
	go func() { w.CloseWithError(db.Backup(w)) }()
	var content bytes.Buffer
	_, err := io.CopyN(&content, r, 1)
	must(t, err)
	must(t, db.Update(put("b", strings.Repeat("x", 4<<20)))) // makes bbolt remap, which waits for every snapshot
	_, err = io.Copy(&content, r)
	must(t, err)
	wantThings(t, storetest.OpenAt(t, fileOf(t, content.Bytes())), map[string]string{"a": "1"})
}
