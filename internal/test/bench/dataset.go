package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// With the default of 24,600 files, these make 790 MB, of which the database has 490.
const (
	noteBytes    = 12_200
	rowBytes     = 4000 // one to a page
	rowsPerFile  = 4.86
	changedRows  = 100
	changedNotes = 20
)

// dataSet is what a long-lived agent has: one SQLite database and many small files.
type dataSet struct {
	*bench
	path string
	rows int
}

func (b *bench) newDataSet(ctx context.Context) (*dataSet, error) {
	s := &dataSet{bench: b, path: filepath.Join(b.dir, "data-set"), rows: int(float64(b.files) * rowsPerFile)}
	if err := writeNotes(ctx, s.path, b.files-1, 1, noteBytes); err != nil {
		return nil, err
	}
	return s, s.sql(ctx, fmt.Sprintf(`CREATE TABLE memory (id INTEGER PRIMARY KEY, text BLOB);
		INSERT INTO memory SELECT value, randomblob(%d) FROM generate_series(1, %d);
		PRAGMA journal_mode = WAL`, rowBytes, s.rows))
}

// change rewrites the same rows and files each time, spread evenly.
func (s *dataSet) change(ctx context.Context) error {
	return errors.Join(
		writeNotes(ctx, s.path, changedNotes, (s.files-1)/changedNotes, noteBytes),
		s.sql(ctx, fmt.Sprintf("UPDATE memory SET text = randomblob(%d) WHERE id IN (SELECT value * %d FROM generate_series(1, %d))",
			rowBytes, s.rows/changedRows, changedRows)))
}

func (s *dataSet) sql(ctx context.Context, statements string) error {
	_, err := output(s.command(ctx, "sqlite3", filepath.Join(s.path, "memory.db"), statements))
	return err
}

// writeNotes fills so many files with random bytes, in folders of a hundred. Their numbers are step apart.
func writeNotes(ctx context.Context, dir string, count, step, size int) error {
	text := make([]byte, size)
	for i := range count {
		folder := filepath.Join(dir, "notes", strconv.Itoa(i*step/100))
		_, _ = rand.Read(text) // it never fails
		if err := errors.Join(ctx.Err(), os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, strconv.Itoa(i*step)), text, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// diskUse gives the bytes that the files under dir take, with hard links counted once and folders not at all.
func diskUse(dir string) (bytes float64, err error) {
	seen := map[uint64]bool{}
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
			seen[stat.Ino] = true
			bytes += float64(stat.Blocks) * 512
		}
		return nil
	})
	return bytes, err
}
