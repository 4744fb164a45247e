package tree

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/archive"
)

// exporter writes a checkpoint as a tar stream. Holes become zeros, since archive/tar cannot write them.
type exporter struct {
	meter      *meter
	tar        *tar.Writer
	firstNames map[inode]location
	anchors    bool // it writes for a backup
}

func export(meter *meter, dir, id string, w io.Writer) error {
	if _, err := Read(dir, id); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, chunkSize)
	x := exporter{meter, tar.NewWriter(buffered), map[inode]location{}, false}
	names := []string{manifestName, dataName}
	if list, err := listPath(filepath.Join(dir, id)); err == nil {
		names = slices.Insert(names, 1, filepath.Base(list))
	}
	for _, name := range names {
		if err := x.add(unix.AT_FDCWD, filepath.Join(dir, id, name), location{&location{name: id}, name}); err != nil {
			return err
		}
	}
	if err := x.tar.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

// pack reports progress once at most, to say that it has opened the pipe.
func pack(ctx context.Context, dir string, req PackRequest, send func(reply)) (err error) {
	m, err := Read(dir, req.ID)
	if err != nil {
		return err
	}
	source, has := m.source(req.Source)
	if !has {
		return fmt.Errorf("%s in checkpoint %s: %w", req.Source, req.ID, ErrNotFound)
	}
	var w io.Writer = dataWriter{ctx, send}
	if pipe, noReader := os.OpenFile(filepath.Join(dir, req.Pipe), os.O_WRONLY|unix.O_NONBLOCK, 0); noReader == nil {
		defer func() { err = errors.Join(err, pipe.Close()) }()
		_, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, 1<<20) // it only saves time
		send(reply{Progress: &Progress{}})
		w = pipe
	}
	buffered := bufio.NewWriterSize(w, 4*chunkSize)
	x := exporter{&meter{ctx: ctx, report: func(Progress) {}}, tar.NewWriter(buffered), map[inode]location{}, true}
	if err := x.add(unix.AT_FDCWD, copyPath(dir, req.ID, source), location{&location{name: req.Section}, dataName}); err != nil {
		return err
	}
	return errors.Join(x.tar.Flush(), buffered.Flush())
}

func (l location) String() string {
	var names []string
	for at := &l; at != nil; at = at.parent {
		names = append(names, at.name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

func (x *exporter) add(folder int, name string, at location) error {
	if err := x.meter.add(1, 0); err != nil {
		return err
	}
	e, err := lookUp(folder, name)
	if err != nil {
		return err
	}
	h, err := openCopy(e)
	if err != nil {
		return &pathError{at.String(), err}
	}
	defer h.close()
	header, err := x.header(e, h, at)
	if err == nil {
		if x.anchors {
			archive.Anchor(header)
		}
		err = x.tar.WriteHeader(header)
	}
	if err != nil {
		return &pathError{at.String(), err}
	}
	switch header.Typeflag {
	case tar.TypeReg:
		buf := buffers.Get().(*buffer)
		defer buffers.Put(buf)
		_, err = io.CopyBuffer(x.tar, io.LimitReader(content(h), e.size), buf[:]) // if it is short, the next header fails
		return err
	case tar.TypeDir:
		names, err := h.names()
		parent := at
		for i := 0; err == nil && i < len(names); i++ {
			err = x.add(int(h), names[i], location{&parent, names[i]})
		}
		return err
	}
	return nil
}

// openCopy is pin, but opens a file for its content at once. That takes half the time, and is safe where no agent writes.
func openCopy(e entry) (handle, error) {
	if !e.isFile() {
		return e.pin()
	}
	fd, err := openAt(e.folder, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NOATIME|unix.O_NONBLOCK)
	return handle(fd), err
}

// content reads a file that openCopy has opened.
type content handle

func (c content) Read(p []byte) (int, error) {
	switch n, err := unix.Read(int(c), p); {
	case err == unix.EINTR:
		return 0, nil
	case err != nil:
		return 0, os.NewSyscallError("read", err)
	case n == 0:
		return 0, io.EOF
	default:
		return n, nil
	}
}

func (x *exporter) header(e entry, h handle, at location) (*tar.Header, error) {
	header := &tar.Header{
		Format: tar.FormatPAX, Name: at.String(), PAXRecords: map[string]string{},
		Mode: int64(e.mode &^ unix.S_IFMT), Uid: int(e.uid), Gid: int(e.gid), ModTime: timeOf(e.mtime),
	}
	if first, seen := x.firstNames[e.inode]; seen {
		header.Typeflag, header.Linkname = tar.TypeLink, first.String()
		return header, nil
	}
	if e.links > 1 && !e.isFolder() {
		x.firstNames[e.inode] = at
	}
	attributes, err := h.xattrs()
	if err != nil {
		return nil, err
	}
	for name, value := range attributes {
		header.PAXRecords[xattrKey+escapeXattr.Replace(name)] = value
	}
	switch e.kind() {
	case KindFile:
		header.Typeflag, header.Size = tar.TypeReg, e.size
	case KindFolder:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
	case KindFIFO:
		header.Typeflag = tar.TypeFifo
	case KindSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = h.readLink()
	default:
		err = errors.New("a socket or a device cannot be exported")
	}
	return header, err
}

const xattrKey = "SCHILY.xattr."

// A name is escaped as GNU tar does it, since the key of a PAX record cannot hold "=".
var (
	escapeXattr   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeXattr = strings.NewReplacer("%25", "%", "%3D", "=")
)
