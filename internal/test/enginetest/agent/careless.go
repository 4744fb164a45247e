package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// With AGENT_CARELESS_RELEASE set to a number, the agent migrates as many real ones do. It writes its number
// first, so the next start takes a migration that was cut for a whole one. And it never syncs the notes that it
// writes. A note's name ends in the number of its release, as in /data/notes/shopping.3.
const (
	versionFile    = "/data/version"
	notesDir       = "/data/notes"
	migrationTakes = time.Second
)

// migrateCarelessly notices one thing only: data of a newer release, on which it exits with refusedData.
func migrateCarelessly() error {
	release, err := strconv.Atoi(os.Getenv("AGENT_CARELESS_RELEASE"))
	if err != nil {
		return nil // it keeps none
	}
	text, err := os.ReadFile(versionFile)
	if errors.Is(err, fs.ErrNotExist) {
		return writeVersion(release)
	}
	found, err := strconv.Atoi(string(text))
	if err != nil || found > release {
		fmt.Fprintf(os.Stderr, "release %d refuses data of release %q\n", release, text)
		os.Exit(refusedData)
	}
	if found == release {
		return nil
	}
	notes, err := filepath.Glob(filepath.Join(notesDir, "*."+string(text)))
	err = errors.Join(err, writeVersion(release))
	for _, note := range notes {
		time.Sleep(migrationTakes / time.Duration(len(notes)))
		err = errors.Join(err, moveNote(note, strings.TrimSuffix(note, string(text))+strconv.Itoa(release)))
	}
	return err
}

func writeVersion(release int) error {
	draft := versionFile + ".new"
	return errors.Join(write(draft, []string{strconv.Itoa(release)}), flush(draft), os.Rename(draft, versionFile), flush(filepath.Dir(versionFile)))
}

// moveNote syncs the names but not the content, so a power cut leaves an empty file unless someone else syncs it.
func moveNote(from, to string) error {
	text, err := os.ReadFile(from)
	return errors.Join(err, os.WriteFile(to, text, 0o666), os.Remove(from), flush(notesDir))
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
