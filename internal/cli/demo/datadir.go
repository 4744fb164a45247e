package demo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server"
)

// scriptFile is the drover command that the demo leaves in its data directory, for another terminal.
const scriptFile = "drover"

// dataDir chooses the data directory, and returns a function that leaves it as it was.
func dataDir(named string, inContainer bool) (dir string, remove func() error, err error) {
	if named == "" {
		parent := ""
		if inContainer {
			parent = server.SystemDataDir // agents can share only what is on a volume
		}
		temporary, err := os.MkdirTemp(parent, "drover-demo-")
		return temporary, func() error { return os.RemoveAll(temporary) }, err
	}
	if _, err := os.Stat(named); err != nil {
		return named, func() error { return os.RemoveAll(named) }, nil
	}
	var own []string
	for _, name := range []string{server.DatabaseFile, server.TokenFile, server.URLFile, server.AgentFolder, checkpointFolder, "logs", scriptFile} {
		path := filepath.Join(named, name)
		if _, err := os.Lstat(path); err == nil {
			return "", nil, api.Errorf(api.Invalid, "%s exists, and the demo removes its files when it ends: name an empty --data-dir, or none", path)
		}
		own = append(own, path)
	}
	return named, func() (err error) {
		for _, path := range own {
			err = errors.Join(err, os.RemoveAll(path))
		}
		return err
	}, nil
}

// invocation returns words that run drover against this demo, whatever is on the PATH and
// whichever server the environment names.
func invocation(dir, container string) (string, error) {
	if container != "" {
		return fmt.Sprintf("docker exec -e DROVER_DATA_DIR=%s %.12s drover", shellWord(dir), container), nil
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	script := fmt.Sprintf("#!/bin/sh\nunset DROVER_URL DROVER_TOKEN\nDROVER_DATA_DIR=%s exec %s \"$@\"\n", shellWord(dir), shellWord(self))
	return shellWord(dir + "/" + scriptFile), os.WriteFile(dir+"/"+scriptFile, []byte(script), 0o700)
}

func shellWord(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789/._-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
