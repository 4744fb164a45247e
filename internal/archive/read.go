package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// maxContents bounds what a hostile archive can make its reader hold.
const maxContents = 256 << 20

// Begins reports whether a stream begins as an archive does. It consumes nothing.
func Begins(r *bufio.Reader) bool {
	start, _ := r.Peek(len(firstSection) + 1) // any error has cut it short
	return string(start) == firstSection+"/"
}

// reader hashes what passes through it, and hands it on one block late, since that block may be the next section's header.
type reader struct {
	in        io.Reader
	tar       *tar.Reader
	sum       *xxhash.Digest
	checksums []byte
	count     int64
	to        io.Writer
	held      []byte
	failed    error // of to
}

func newReader(in io.Reader) *reader {
	r := &reader{in: in, sum: xxhash.New(), to: io.Discard}
	r.tar = tar.NewReader(r)
	return r
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p)
	_, _ = r.sum.Write(p[:n]) // it never fails
	r.count, r.held = r.count+int64(n), append(r.held, p[:n]...)
	if due := len(r.held) - blockSize; due > 0 && r.failed == nil {
		_, r.failed = r.to.Write(r.held[:due])
		r.held = append(r.held[:0], r.held[due:]...)
	}
	if r.failed != nil {
		return 0, r.failed
	}
	return n, err
}

// ReadContents reads an archive as far as its Contents, which is too little to tell whether it is whole.
func ReadContents(in io.Reader) (Contents, error) { return newReader(in).contents() }

func (r *reader) contents() (c Contents, err error) {
	for _, name := range []string{firstSection + "/", contentsName} {
		if h, err := r.tar.Next(); err != nil {
			return c, err
		} else if h.Name != name || h.Size > maxContents {
			return c, errors.New("it does not begin as a backup with data does")
		}
	}
	if err := json.NewDecoder(r.tar).Decode(&c); err != nil {
		return c, err
	}
	if c.Version != version {
		return c, fmt.Errorf("it has format %d, which this drover does not know; restore it with the release that made it", c.Version)
	}
	seen := map[string]bool{firstSection: true, checksumsName: true}
	for _, name := range c.sections() {
		if seen[name] || !sectionName.MatchString(name) {
			return c, fmt.Errorf("%.100q cannot be one of its sections", name)
		}
		seen[name] = true
	}
	return c, nil
}

// Read reads all of an archive, and fails unless it is whole. It writes each section's tar entries, without an end, to
// what keep returns for it. Nothing that it has written may be used before it has succeeded.
func Read(in io.Reader, keep func(section string) (io.Writer, error)) (c Contents, err error) {
	r := newReader(in)
	if c, err = r.contents(); err == nil {
		err = r.sections(c, keep)
	}
	switch {
	case err == nil, r.failed != nil:
		return c, r.failed
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return c, fmt.Errorf("the backup is cut short, after %d bytes", r.count)
	}
	return c, fmt.Errorf("the backup is damaged: %w", err)
}

func (r *reader) sections(c Contents, keep func(string) (io.Writer, error)) error {
	section := firstSection
	for _, next := range c.sections() {
		if err := r.readUpTo(section, next+"/"); err != nil {
			return err
		}
		if r.to, r.failed = keep(next); r.failed != nil {
			return r.failed
		}
		section = next
	}
	if err := r.readUpTo(section, checksumsName); err != nil {
		return err
	}
	r.to = io.Discard
	listed, err := io.ReadAll(io.LimitReader(r.tar, int64(len(r.checksums))+1))
	if err != nil {
		return err
	}
	if !bytes.Equal(listed, r.checksums) {
		return errors.New("it does not match its checksums")
	}
	end := make([]byte, 2*blockSize+(-r.count&(blockSize-1)))
	if _, err := io.ReadFull(r.in, end); err != nil {
		return err
	}
	if len(bytes.Trim(end, "\x00")) > 0 {
		return errors.New("something follows its checksums")
	}
	return nil
}

// readUpTo reads a section's entries, and the header that ends it.
func (r *reader) readUpTo(section, next string) error {
	folders := []string{section} // the path of the last folder
	for entries := 0; ; entries++ {
		h, err := r.tar.Next()
		if err != nil {
			return err
		}
		if h.Name == next && (entries > 0 || section == firstSection) {
			r.checksums, r.held = checksumLine(r.checksums, section, r.sum), r.held[:0]
			r.sum.Reset()
			return nil
		}
		names := strings.Split(strings.TrimSuffix(h.Name, "/"), "/")
		parents := names[:len(names)-1]
		if !isInside(section, h.Name) || h.Typeflag == tar.TypeLink && !isInside(section, h.Linkname) {
			return fmt.Errorf("%.300q leads out of the section %s", h.Name, section)
		}
		if strings.HasPrefix(section, "image-") { // the engine checks these
			continue
		}
		// A copy is in the order of a walk. So this refuses what lies behind a link, with no list of the links.
		if len(parents) > len(folders) || !slices.Equal(parents, folders[:len(parents)]) {
			return fmt.Errorf("%.300q is not in a folder of the backup", h.Name)
		}
		if folders = parents; h.Typeflag == tar.TypeDir {
			folders = names
		}
	}
}

func isInside(section, name string) bool {
	names := strings.Split(strings.TrimSuffix(name, "/"), "/")
	return len(names) > 1 && names[0] == section && !slices.Contains(names, "..") && !slices.Contains(names, "")
}
