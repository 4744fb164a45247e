package selfbin

import (
	"archive/tar"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
)

// Digest identifies this program's executable, in hexadecimal.
var Digest = sync.OnceValues(func() (string, error) {
	p, err := self()
	if err != nil {
		return "", err
	}
	file, err := os.Open(p.path)
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(digest(file)), file.Close()
})

// Layer writes a root file system, as a tar stream, in which this program runs as /drover with no shell.
// The image must set LD_LIBRARY_PATH=/lib.
func Layer(w io.Writer) error {
	p, err := self()
	if err != nil {
		return err
	}
	files := map[string]string{"drover": p.path}
	for name, path := range p.libraries {
		files["lib/"+name] = path
	}
	if p.loader != "" {
		files[strings.TrimPrefix(p.loader, "/")] = p.loader
	}
	layer := tar.NewWriter(w)
	for name, path := range files {
		if err := add(layer, name, path); err != nil {
			return err
		}
	}
	return layer.Close()
}

func add(layer *tar.Writer, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		err = layer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: info.Size()})
	}
	if err == nil {
		_, err = io.Copy(layer, file)
	}
	return errors.Join(err, file.Close())
}
