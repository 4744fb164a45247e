package server

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// storedAgents is the one field of the supervisor's records that a restore reads. No release may rename it.
const storedAgents = store.Bucket[storedAgent]("roster.agents")

type storedAgent struct {
	Desired api.State `json:"desired"`
}

// Start is an agent that should run according to a backup, and not according to the present database.
type Start struct {
	Agent string
	Now   string // what became of it, in words
}

// StartedByRestore compares a backup with the database in dir, whose server must be stopped. It changes neither.
func StartedByRestore(backup, dir string) (starts []Start, err error) {
	scratch, err := os.MkdirTemp("", "drover-restore-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	// A copy, since a store is opened for writing and a backup may be read-only.
	if _, err := store.Restore(backup, filepath.Join(scratch, DatabaseFile)); err != nil {
		return nil, err
	}
	then, err := desiredStates(scratch)
	if err != nil {
		return nil, err
	}
	now, err := desiredStates(dir)
	if err != nil {
		return nil, fmt.Errorf("the backup is sound, but cannot be compared with the database: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(then)) {
		switch {
		case then[name] != api.StateRunning || now[name] == api.StateRunning:
		case now[name] == api.StateStopped:
			starts = append(starts, Start{name, "stopped since the backup"})
		case now == nil:
			starts = append(starts, Start{name, "unless it runs already; there is no database to compare with"})
		default:
			starts = append(starts, Start{name, "removed since the backup"})
		}
	}
	return starts, nil
}

// desiredStates is nil if dir has no database.
func desiredStates(dir string) (map[string]api.State, error) {
	path := filepath.Join(dir, DatabaseFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	db, err := store.Open(path, store.Options{})
	if err != nil {
		return nil, err
	}
	states := map[string]api.State{}
	err = db.View(func(tx *store.Tx) error {
		return storedAgents.Scan(tx, store.Range{}, func(name string, agent storedAgent) bool {
			states[name] = agent.Desired
			return true
		})
	})
	return states, errors.Join(err, db.Close())
}
