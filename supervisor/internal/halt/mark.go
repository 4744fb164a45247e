package halt

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

const (
	markPrefix = "unstored-halt."
	markNone   = "none"
)

// mark keeps a halt that the store could not write. It is an empty file in the data directory, whose name holds the
// halt's operation, since a rename works on a full disk.
type mark struct {
	dir    string // without one, nothing is kept
	ending string // of its name; empty while there is no file
}

// read returns the operation in the mark, if any.
func (m *mark) read() string {
	files, _ := os.ReadDir(m.dir) // set reports a folder that cannot be used
	for _, file := range files {
		if ending, isMark := strings.CutPrefix(file.Name(), markPrefix); isMark {
			m.ending = ending
		}
	}
	return strings.TrimPrefix(m.ending, markNone)
}

// set returns once the mark is on disk.
func (m *mark) set(ending string) error {
	if m.dir == "" || m.ending == ending {
		return nil
	}
	to := filepath.Join(m.dir, markPrefix+ending)
	err := os.Rename(filepath.Join(m.dir, markPrefix+m.ending), to)
	if errors.Is(err, os.ErrNotExist) {
		err = os.WriteFile(to, nil, 0o600)
	}
	if err != nil {
		return err
	}
	m.ending = ending
	dir, err := os.Open(m.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
