package selfbin

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Install puts this program in dir as `drover`, for any user of a container that sees dir at mount.
// A dynamic program needs a shell in that container: `drover` is then a script that calls its loader.
func Install(dir, mount string) error {
	p, err := self()
	if err != nil {
		return err
	}
	return p.install(dir, mount)
}

func (p program) install(dir, mount string) error {
	entry, lib := filepath.Join(dir, "drover"), filepath.Join(dir, "lib")
	if p.loader == "" {
		if err := copyFile(entry, p.path); err != nil {
			return err
		}
		return os.RemoveAll(lib)
	}
	err := errors.Join(os.MkdirAll(lib, 0o755), os.Chmod(lib, 0o755),
		copyFile(filepath.Join(lib, "drover"), p.path), copyFile(filepath.Join(lib, "loader"), p.loader))
	for name, path := range p.libraries {
		err = errors.Join(err, copyFile(filepath.Join(lib, name), path))
	}
	if err != nil {
		return err
	}
	script := fmt.Sprintf("#!/bin/sh\nexec %[1]s/lib/loader --library-path %[1]s/lib %[1]s/lib/drover \"$@\"\n", mount)
	return replace(entry, strings.NewReader(script))
}

func copyFile(target, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	return errors.Join(replace(target, file), file.Close())
}

// replace goes by a rename, since agents may be running the old file. It writes nothing if the
// content is there already, so a boot on a full disk keeps its client.
func replace(target string, content io.ReadSeeker) error {
	if old, err := os.Open(target); err == nil {
		same := bytes.Equal(digest(old), digest(content))
		if err := old.Close(); err != nil || same {
			return err
		}
		if _, err := content.Seek(0, io.SeekStart); err != nil {
			return err
		}
	}
	fresh := target + ".new"
	file, err := os.Create(fresh)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Chmod(0o755), file.Close()); err != nil {
		return errors.Join(err, os.Remove(fresh))
	}
	return os.Rename(fresh, target)
}

func digest(r io.Reader) []byte {
	hash := sha256.New()
	_, _ = io.Copy(hash, r) // a short read gives another digest, and so a fresh copy
	return hash.Sum(nil)
}
