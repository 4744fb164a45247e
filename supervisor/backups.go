package supervisor

import (
	"io"

	"github.com/drover/drover/supervisor/internal/backup"
)

// StagedBackup is a backup with data that has been read, and found whole.
type StagedBackup = backup.Staged

// StageBackup checks a backup with data, and keeps it in a new folder in parent. moves are the values of --map.
func StageBackup(in io.Reader, parent string, moves []string, onlyDatabase bool) (*StagedBackup, error) {
	parsed, err := backup.ParseMoves(moves)
	if err != nil {
		return nil, err
	}
	return backup.Stage(in, parent, parsed, onlyDatabase)
}

// RemoveStagedBackups removes what restores that were cut have kept beside a database. It fails if a server holds that.
func RemoveStagedBackups(database string) error { return backup.RemoveLeftovers(database) }
