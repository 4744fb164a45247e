package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// With AGENT_RELEASE set to a number, the agent keeps data in /data, as a real one does: it migrates what an older
// release wrote, and saves when it is told to stop. It exits with refusedData if the data is newer than itself, a
// mix of two writes, or older than its release's last write.
const (
	dataDir     = "/data/memory"
	witnessDir  = "/data/witness" // each release's last write; checkpoints must exclude it
	dataFiles   = 200
	refusedData = 42
)

// keepData checks the data, and writes it anew if it is another release's or the agent is stopping.
func keepData(stopping bool) error {
	release, err := strconv.Atoi(os.Getenv("AGENT_RELEASE"))
	if err != nil {
		return nil // it keeps none
	}
	found, err := readData()
	if err == nil && found > release {
		err = fmt.Errorf("it is of release %d", found)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "release %d refuses its data: %v\n", release, err)
		os.Exit(refusedData)
	}
	if found == release && !stopping {
		return nil
	}
	return writeData(release)
}

// dataName gives half of the files a name of their release, so that a migration adds, removes and rewrites files.
func dataName(release, file int) string {
	if file%2 == 0 {
		return filepath.Join(dataDir, strconv.Itoa(file))
	}
	return filepath.Join(dataDir, fmt.Sprintf("%d-of-%d", file, release))
}

// readData returns the release that wrote the data, or 0 if none has yet.
func readData() (release int, err error) {
	if _, err := os.Stat(witnessDir); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	first, err := os.ReadFile(dataName(0, 0))
	if err != nil {
		return 0, err
	}
	number, _, _ := strings.Cut(string(first), " ")
	if release, err = strconv.Atoi(number); err != nil {
		return 0, err
	}
	if entries, err := os.ReadDir(dataDir); len(entries) != dataFiles {
		return 0, errors.Join(err, fmt.Errorf("it has %d files, not %d", len(entries), dataFiles))
	}
	for _, name := range dataNames(release) {
		if text, err := os.ReadFile(name); string(text) != string(first) {
			return 0, errors.Join(err, fmt.Errorf("%s holds %q, and the first file %q", name, text, first))
		}
	}
	return release, nil
}

// dataNames lists what a release writes, its witness last.
func dataNames(release int) (names []string) {
	for file := range dataFiles {
		names = append(names, dataName(release, file))
	}
	return append(names, filepath.Join(witnessDir, strconv.Itoa(release)))
}

func writeData(release int) error {
	others, err := filepath.Glob(filepath.Join(dataDir, "*-of-*"))
	for _, name := range others {
		err = errors.Join(err, os.Remove(name))
	}
	words := []string{strconv.Itoa(release), rand.Text()}
	for _, name := range dataNames(release) {
		err = errors.Join(err, write(name, words))
	}
	return err
}
