// Package selfbin copies the running program to where a container can run it.
//
// A release is a static binary, and is copied as it is. A plain `go build` or `go run` links libc,
// which an image may lack, so that program is copied along with its loader and its libraries.
package selfbin

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
)

// program is a Linux executable and what it needs in order to start.
type program struct {
	path      string
	loader    string            // empty if it is static
	libraries map[string]string // paths, by the names that the loader looks for
}

func self() (program, error) {
	if runtime.GOOS != "linux" {
		return program{}, fmt.Errorf("a %s binary cannot run in a Linux container", runtime.GOOS)
	}
	return inspect("/proc/self")
}

// inspect describes a running process by its folder under /proc. That way the executable is found even
// if its file has been replaced, and the libraries are the ones that the loader did choose.
func inspect(proc string) (program, error) {
	p := program{path: proc + "/exe", libraries: map[string]string{}}
	file, err := elf.Open(p.path)
	if err != nil {
		return p, err
	}
	defer file.Close() //nolint:errcheck // read-only
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			if err != nil {
				return p, err
			}
			p.loader = string(bytes.TrimRight(loader, "\x00"))
		}
	}
	if p.loader == "" {
		return p, nil
	}
	maps, err := os.ReadFile(proc + "/maps")
	for line := range strings.Lines(string(maps)) {
		if i := strings.IndexByte(line, '/'); i >= 0 && strings.Contains(line[:i], " r-xp ") {
			path := strings.TrimSpace(line[i:])
			if name := soname(path); name != "" {
				p.libraries[name] = path
			}
		}
	}
	return p, err
}

// soname is empty for anything but a shared library.
func soname(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	names, err := file.DynString(elf.DT_SONAME)
	if errors.Join(err, file.Close()) != nil || len(names) == 0 {
		return ""
	}
	return names[0]
}
