package server

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/store"
)

// The files of the data directory.
const (
	DatabaseFile = "drover.db"
	TokenFile    = "admin.token"
	URLFile      = "url"
	AgentFolder  = "agent"
	SocketFile   = "drover.sock" // in AgentFolder
)

// SystemDataDir is the data directory of a server that runs as root.
const SystemDataDir = "/var/lib/drover"

// MaxSocketPath is the longest path at which a socket can be reached. It is macOS's limit; Linux's is 107.
const MaxSocketPath = 103

// keepAll leaves retention to the running server, which alone knows its --keep-audit.
const keepAll = 1<<31 - 1

// ResetAdmin replaces the admin token in a data directory whose server is stopped, and returns the new one.
func ResetAdmin(dir string) (token string, err error) {
	err = withAccess(dir, func(access *auth.Service) (err error) {
		token, err = access.ResetAdmin(filepath.Join(dir, TokenFile))
		return err
	})
	return token, err
}

// withAccess opens the tokens of a data directory whose server is stopped.
func withAccess(dir string, use func(*auth.Service) error) (err error) {
	if _, err := os.Stat(filepath.Join(dir, DatabaseFile)); err != nil {
		return api.Errorf(api.Invalid, "%v; name the server's directory with --data-dir", err)
	}
	db, err := store.Open(filepath.Join(dir, DatabaseFile), store.Options{Log: zerolog.Nop()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	record, err := audit.Open(db, audit.Options{Log: zerolog.Nop(), Keep: keepAll})
	if err != nil {
		return err
	}
	defer record.Close()
	access, err := auth.Open(db, record)
	if err != nil {
		return err
	}
	return use(access)
}
