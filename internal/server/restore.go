package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/store"
)

// Restore is a backup that was checked, and compared with the databases in a data directory.
type Restore struct {
	Stays    []string // in words, what was revoked, removed or stopped since the backup, and stays so
	Starts   []string // the agents that the backup runs, and of which no database here knows anything
	Warnings []string

	backup, dir string
	amendments  []func(*store.Tx) error
}

// PlanRestore changes nothing. The server must be stopped, but for a dry run. With exact, the backup is compared with nothing.
func PlanRestore(backup, dir string, exact, dryRun bool) (*Restore, error) {
	r := &Restore{backup: backup, dir: dir}
	return r, store.Read(backup, func(old *store.Tx) error {
		c := comparison{Restore: r, old: old, settled: map[record]bool{}}
		for _, path := range databases(dir) {
			if exact {
				break
			}
			// A database that cannot be read must not keep its backup from replacing it.
			switch err := store.Read(path, c.with); {
			case errors.Is(err, store.ErrHeld) && dryRun:
				r.Warnings = append(r.Warnings, "a server is running, so this does not show what was revoked, removed or stopped since the backup")
				return c.listStarts()
			case errors.Is(err, store.ErrHeld):
				return err
			case err != nil:
				r.Warnings = append(r.Warnings, fmt.Sprintf("whatever this database had revoked, removed or stopped may come back: %v", err))
			}
		}
		return c.listStarts()
	})
}

// databases lists the database in dir and those that earlier restores replaced, newest first.
func databases(dir string) (paths []string) {
	files, _ := os.ReadDir(dir) // a new host has no such directory
	for _, file := range slices.Backward(files) {
		if path := filepath.Join(dir, file.Name()); file.Name() == DatabaseFile {
			paths = slices.Insert(paths, 0, path)
		} else if strings.HasPrefix(file.Name(), DatabaseFile+store.ReplacedSuffix) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Run replaces the database, and returns the name under which the one that was there is kept.
func (r *Restore) Run() (kept string, err error) {
	return store.Restore(r.backup, filepath.Join(r.dir, DatabaseFile), r.amendments...)
}
