package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/supervisor"
)

// DataRestore is a Restore of a backup with data, which the next server goes on to fill the mounts from. It must be closed.
type DataRestore struct {
	*Restore
	archive.Contents // with the paths that the mounts are to have
	staged           *supervisor.StagedBackup
	isKept           bool
}

// PlanDataRestore reads all of a backup, and keeps it in the data directory until Run or Close. For a dry run it keeps
// only the database, elsewhere. moves are the values of --map.
func PlanDataRestore(backup io.Reader, dir string, moves []string, exact, dryRun bool) (r *DataRestore, err error) {
	parent := os.TempDir()
	if !dryRun {
		parent = dir
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if err := supervisor.RemoveStagedBackups(filepath.Join(dir, DatabaseFile)); err != nil {
			return nil, err
		}
	}
	staged, err := supervisor.StageBackup(backup, parent, moves, dryRun)
	if err != nil {
		return nil, err
	}
	r = &DataRestore{Contents: staged.Contents, staged: staged}
	if r.Restore, err = PlanRestore(staged.Database(), dir, exact, dryRun); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	r.amendments = slices.Insert(r.amendments, 0, staged.Amend)
	return r, nil
}

// Run replaces the database, and returns the name under which the one that was there is kept. The old host's token
// file is in no backup, so it also adds an admin token, unless the data directory has one that works.
func (r *DataRestore) Run() (kept string, err error) {
	if err := r.staged.Settle(); err != nil {
		return "", fmt.Errorf("nothing was restored: %w", err)
	}
	r.isKept = true // even after an error, the database may be in place; a server removes what it does not need
	if kept, err = r.Restore.Run(); err != nil {
		return "", err
	}
	return kept, withAccess(r.dir, func(access *auth.Service) error { return access.AddAdmin(filepath.Join(r.dir, TokenFile)) })
}

// Close drops the backup, unless it has been restored.
func (r *DataRestore) Close() error {
	if r.isKept {
		return os.Remove(r.staged.Database())
	}
	return r.staged.Discard()
}
