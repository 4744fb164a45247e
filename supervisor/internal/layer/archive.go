package layer

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
)

const (
	blockSize   = 512
	trailerSize = 2 * blockSize
)

var (
	errDamaged = errors.New("it is damaged")
	errNoRoom  = errors.New("the disk has no room")
)

// writer builds an archive. An entry that fails is taken out again, so whatever came before it stays usable.
type writer struct {
	file *os.File
	size int64
	room int64 // how large it may get before the disk is too full
	Contents
}

func newWriter(folder string) (*writer, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(folder, &disk); err != nil {
		return nil, os.NewSyscallError("statfs", err)
	}
	file, err := os.OpenFile(filepath.Join(folder, archiveName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return &writer{file: file, room: int64(disk.Bavail)*int64(disk.Bsize) - tree.DefaultReserve}, err
}

// add takes an entry whose name is a whole path in the container.
func (w *writer) add(h *tar.Header, content io.Reader) error {
	if h.Size > w.room-w.size-trailerSize {
		return errNoRoom
	}
	at := io.NewOffsetWriter(w.file, w.size)
	entry, sum := tar.NewWriter(at), checksum(h)
	err := entry.WriteHeader(renamed(h, strings.TrimPrefix(h.Name, "/")))
	if err == nil {
		_, err = io.Copy(io.MultiWriter(entry, sum), content)
	}
	if err == nil {
		err = entry.Flush()
	}
	if err != nil {
		return err
	}
	written, err := at.Seek(0, io.SeekCurrent)
	w.size += written
	w.count(h, sum)
	return err
}

func (w *writer) close() error {
	return errors.Join(w.file.Truncate(w.size), w.file.Truncate(w.size+trailerSize), w.file.Close())
}

func checksum(h *tar.Header) *xxhash.Digest {
	sum := xxhash.New()
	_, _ = fmt.Fprintf(sum, "%q %q %c %o %d %d\n", h.Name, h.Linkname, h.Typeflag, h.Mode&0o7777, h.Uid, h.Gid) // it never fails
	return sum
}

func (c *Contents) count(h *tar.Header, sum *xxhash.Digest) {
	if h.Typeflag != tar.TypeDir {
		c.Files++
	}
	c.Bytes, c.Sum = c.Bytes+h.Size, c.Sum+sum.Sum64()
}

// isKeptKind is false for a socket, a device, a FIFO and a hard link. Each name of a linked file is kept as a file.
func isKeptKind(h *tar.Header) bool {
	return h.Typeflag == tar.TypeReg || h.Size == 0 && (h.Typeflag == tar.TypeDir || h.Typeflag == tar.TypeSymlink)
}

// renamed returns a header with only what is kept of an entry. Other extended attributes can steer the engine's file system.
func renamed(h *tar.Header, name string) *tar.Header {
	clean := &tar.Header{
		Format: tar.FormatPAX, Name: name, Typeflag: h.Typeflag, Linkname: h.Linkname, Size: h.Size,
		Mode: h.Mode & 0o7777, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime, PAXRecords: map[string]string{},
	}
	if h.Typeflag == tar.TypeDir {
		clean.Name += "/"
	}
	if value, has := h.PAXRecords[capabilityKey]; has {
		clean.PAXRecords[capabilityKey] = value
	}
	return clean
}

const capabilityKey = "SCHILY.xattr.security.capability"

// readEntries calls each for the entries under prefix, with their whole paths in the container, and fails unless they
// sum up to want. An entry must lie in a folder that has come before it, so none is reached through a link.
func readEntries(archive *tar.Reader, prefix string, want Contents, each func(*tar.Header, io.Reader) error) error {
	var got Contents
	isFolder := map[string]bool{"/": true}
	for {
		h, err := archive.Next()
		switch {
		case err == io.EOF && got == want:
			return nil
		case err == io.EOF:
			return fmt.Errorf("%w: its files do not match their checksum", errDamaged)
		case err != nil:
			return fmt.Errorf("%w: %w", errDamaged, err)
		case h.Name == prefix:
			continue
		}
		name, under := strings.CutPrefix(h.Name, prefix)
		h.Name = "/" + strings.TrimSuffix(name, "/")
		if _, twice := isFolder[h.Name]; !under || twice || path.Clean(h.Name) != h.Name || !isFolder[path.Dir(h.Name)] || !isKeptKind(h) {
			return fmt.Errorf("%w: %.300q is out of place", errDamaged, h.Name)
		}
		isFolder[h.Name] = h.Typeflag == tar.TypeDir
		sum := checksum(h)
		content := io.TeeReader(archive, sum)
		if err = each(h, content); err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = fmt.Errorf("%w: it ends in the middle of %.300q", errDamaged, h.Name)
		}
		if err != nil {
			return err
		}
		got.count(h, sum)
	}
}

// read is readEntries for a set on disk.
func (k *Keeper) read(agent string, s Set, each func(*tar.Header, io.Reader) error) error {
	f, err := os.Open(filepath.Join(k.folder(agent), s.ID, archiveName))
	if err == nil {
		err = errors.Join(readEntries(tar.NewReader(bufio.NewReader(f)), "", s.Contents, each), f.Close())
	}
	if errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) {
		return api.Errorf(api.CheckpointFailed, "the files outside volumes in the checkpoint %s cannot be used: %v", s.ID, err)
	}
	return err
}
