package demo

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// An agent's memory is on a volume: a journal, and a file that names its format.
const (
	dataFolder  = "/data"
	formatFile  = dataFolder + "/format"
	journalFile = dataFolder + "/journal.txt"
	knownFormat = "1"
)

// openMemory refuses what a later release has written, as real agents do. It returns how many tasks are on record.
func openMemory() (tasks int, err error) {
	format, err := os.ReadFile(formatFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, errors.Join(os.WriteFile(journalFile, nil, 0o644), os.WriteFile(formatFile, []byte(knownFormat), 0o644))
	case err != nil:
		return 0, err
	case string(format) != knownFormat:
		return 0, fmt.Errorf("my memory is in format %s, and this build reads only format %s", format, knownFormat)
	}
	journal, err := os.ReadFile(journalFile)
	return bytes.Count(journal, []byte("\n")), err
}

func addToJournal(line string) error {
	journal, err := os.OpenFile(journalFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(journal, line)
	return errors.Join(err, journal.Close())
}

// migrateMemory leaves the memory in a format that no other release reads.
func migrateMemory() error {
	return errors.Join(os.WriteFile(formatFile, []byte("2"), 0o644), os.Rename(journalFile, dataFolder+"/journal.v2"))
}
