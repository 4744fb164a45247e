package tree

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const maxManifest = 1 << 20

// importer unpacks an export, which anyone may have written. It follows no link, makes no device, and replaces nothing.
type importer struct {
	meter *meter
	room  *room
	path  string // of the unfinished tree
	tree  cursor

	manifest Manifest
	folders  []*tar.Header // whose attributes are set last, since a default ACL would pass to the files
}

// importArchive makes a checkpoint of an export, once all of it has been checked.
func importArchive(meter *meter, dir string, req ImportRequest, archive io.Reader) (m Manifest, err error) {
	im := &importer{meter: meter, room: &room{dir: dir, reserve: cmp.Or(req.Reserve, DefaultReserve)}}
	if im.path, err = newTree(dir, im.room); err != nil {
		return m, err
	}
	im.tree.top = im.path
	defer func() {
		im.tree.close()
		err = errors.Join(err, removePath(context.Background(), im.path))
	}()
	if err := im.unpack(tar.NewReader(archive), dir); err != nil {
		return m, err
	}
	m = im.manifest
	in := &inspection{meter: meter, dir: dir, manifest: m}
	in.manifest.ID = filepath.Base(im.path)
	if err := in.verify(); err != nil {
		return m, err
	}
	if in.manifest.ID = m.ID; in.Damaged > 0 {
		return m, fmt.Errorf("%w: %w", ErrBadArchive, in.verdict())
	}
	m.Info = Info{Reason: ReasonManual, Image: m.Image, ImageID: m.ImageID, SpecHash: m.SpecHash, Note: m.Note, Group: m.Group, Parts: m.Parts}
	m.Imported, m.AddedBytes = true, m.Bytes
	rebind(m.Sources, req.Sources)
	return publish(meter.ctx, dir, im.path, m)
}

// rebind gives each of an archive's sources to the agent's mount of the same name, or else at the same place.
func rebind(saved, mounted []Source) {
	named := func(list []Source, name string) bool {
		return slices.ContainsFunc(list, func(s Source) bool { return s.Name == name })
	}
	for i, s := range saved {
		for _, now := range mounted {
			if now.Target == s.Target && !named(mounted, s.Name) && !named(saved, now.Name) {
				saved[i].Name, saved[i].HostFolder = now.Name, now.HostFolder
			}
		}
	}
}

func badArchive(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadArchive, fmt.Sprintf(format, args...))
}

func (im *importer) unpack(archive *tar.Reader, dir string) error {
	for {
		h, err := archive.Next()
		switch {
		case err == io.EOF && im.manifest.ID == "":
			return badArchive("it is empty")
		case err == io.EOF:
			return im.finishFolders()
		case err != nil:
			return badArchive("%v", err)
		case im.manifest.ID == "":
			err = im.readManifest(h, archive, dir)
		default:
			err = im.add(h, archive)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return badArchive("it ends in the middle of %.300q", h.Name)
		}
		if err = cmp.Or(err, im.meter.add(1, 0)); err != nil {
			return err
		}
	}
}

func (im *importer) readManifest(h *tar.Header, content io.Reader, dir string) error {
	id, name := path.Split(h.Name)
	if id = strings.TrimSuffix(id, "/"); name != manifestName || !idPattern.MatchString(id) || h.Size > maxManifest {
		return badArchive("it starts with %.300q, and not with a checkpoint's %s", h.Name, manifestName)
	}
	if checkExists(dir, id) == nil {
		return fmt.Errorf("checkpoint %s: %w; to replace a damaged one, first remove it with `drover checkpoint rm`", id, ErrExists)
	}
	var m Manifest
	if err := json.NewDecoder(content).Decode(&m); err != nil {
		return badArchive("its manifest cannot be read: %v", err)
	}
	for i, s := range m.Sources {
		twice := slices.ContainsFunc(m.Sources[:i], func(o Source) bool { return o.Name == s.Name || o.Folder == s.Folder })
		if _, err := newScope(s, m.Exclude); err != nil || twice || s.Name == "" || !isName(s.Folder) || !path.IsAbs(s.Target) {
			return badArchive("its manifest describes the mount %.300q wrongly", s.Target)
		}
	}
	if len(m.Sources) == 0 {
		return badArchive("its manifest names no mount")
	}
	im.manifest, im.manifest.ID = m, id
	return nil
}

// place looks up where a name in the archive goes. Its folder must have come before it.
func (im *importer) place(in *cursor, name string) (e entry, names []string, err error) {
	names = strings.Split(strings.TrimSuffix(name, "/"), "/")
	if names[0] != im.manifest.ID || len(names) < 2 || len(names) > maxDepth+4 || slices.ContainsFunc(names, func(n string) bool { return !isName(n) }) {
		return e, nil, badArchive("%.300q is outside the checkpoint", name)
	}
	names = names[1:]
	isSource := func(s Source) bool { return len(names) > 1 && s.Folder == names[1] }
	isList := len(names) == 1 && (names[0] == listName || names[0] == unsummedName)
	if !isList && (names[0] != dataName || len(names) > 1 && !slices.ContainsFunc(im.manifest.Sources, isSource)) {
		return e, nil, badArchive("%.300q is no part of a checkpoint", name)
	}
	if e, err = in.lookUp(names); err == nil && e.folder == noFolder {
		err = badArchive("%.300q is not in a folder of the archive", name)
	}
	return e, names, err
}

func (im *importer) add(h *tar.Header, content io.Reader) error {
	to, names, err := im.place(&im.tree, h.Name)
	isFile, isFolder := h.Typeflag == tar.TypeReg, h.Typeflag == tar.TypeDir
	switch {
	case err != nil:
		return err
	case len(names) == 1 && names[0] == dataName: // it stays closed, whatever the archive says
		return nil
	case to.exists():
		return badArchive("it holds %.300q twice", h.Name)
	case len(names) == 1 && !isFile, len(names) == 2 && !isFile && !isFolder:
		return badArchive("%.300q is of the wrong kind", h.Name)
	case h.Uid < 0 || h.Gid < 0 || int64(max(h.Uid, h.Gid)) >= math.MaxUint32:
		return badArchive("%.300q has no valid owner", h.Name)
	}
	if err := im.room.take(blockSize); err != nil {
		return err
	}
	switch h.Typeflag {
	case tar.TypeDir:
		im.folders = append(im.folders, h)
		return os.NewSyscallError("mkdir", unix.Mkdirat(to.folder, to.name, 0o700))
	case tar.TypeLink:
		return im.link(h, to, names)
	case tar.TypeReg:
		err = im.writeFile(to, h.Size, content)
	case tar.TypeSymlink:
		err = os.NewSyscallError("symlink", unix.Symlinkat(h.Linkname, to.folder, to.name))
	case tar.TypeFifo:
		err = os.NewSyscallError("mkfifo", unix.Mkfifoat(to.folder, to.name, 0o600))
	default:
		return badArchive("%.300q is a device, or of another kind that no checkpoint holds", h.Name)
	}
	if err != nil || len(names) == 1 { // the list is outside data/, so it stays the worker's own
		return err
	}
	return im.setAttributes(h)
}

func (im *importer) link(h *tar.Header, to entry, names []string) error {
	in := cursor{top: im.path}
	defer in.close()
	first, firstNames, err := im.place(&in, h.Linkname)
	if err != nil {
		return err
	}
	if !first.exists() || first.isFolder() || len(firstNames) < 3 || firstNames[1] != names[1] {
		return badArchive("%.300q is a hard link to no file of its mount", h.Name)
	}
	return os.NewSyscallError("link", unix.Linkat(first.folder, first.name, to.folder, to.name, 0))
}

// writeFile leaves a hole for each chunk of zeros, since an export fills holes with them.
func (im *importer) writeFile(to entry, size int64, content io.Reader) (err error) {
	fd, err := openAt(to.folder, to.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	f, buf := os.NewFile(uintptr(fd), "the copy"), buffers.Get().(*buffer)
	defer buffers.Put(buf)
	defer func() { err = errors.Join(err, f.Close()) }()
	for off := int64(0); off < size && err == nil; off += chunkSize {
		chunk := buf[:min(chunkSize, size-off)]
		if _, err := io.ReadFull(content, chunk); err != nil {
			return errors.Join(io.ErrUnexpectedEOF, err)
		}
		if err = im.meter.add(0, int64(len(chunk))); err != nil || bytes.Equal(chunk, zeros[:len(chunk)]) {
			continue
		}
		if err = im.room.take(int64(len(chunk))); err == nil {
			_, err = f.WriteAt(chunk, off)
		}
	}
	if err != nil {
		return err
	}
	return f.Truncate(size)
}

func (im *importer) setAttributes(h *tar.Header) error {
	e, _, err := im.place(&im.tree, h.Name)
	if err != nil {
		return err
	}
	to, err := e.pin()
	if err != nil {
		return err
	}
	defer to.close()
	changed := unix.StatxTimestamp{Sec: h.ModTime.Unix(), Nsec: uint32(h.ModTime.Nanosecond())}
	want := stat{mode: e.mode&unix.S_IFMT | uint32(h.Mode&0o7777), uid: uint32(h.Uid), gid: uint32(h.Gid), atime: changed, mtime: changed}
	attributes := xattrs{}
	for key, value := range h.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattrKey); ok && savedXattr(name) {
			attributes[unescapeXattr.Replace(name)] = value
		}
	}
	if err := setAttributes(to, want, attributes); err != nil {
		return &pathError{h.Name, err}
	}
	return nil
}

func (im *importer) finishFolders() error {
	for _, h := range slices.Backward(im.folders) {
		if err := im.setAttributes(h); err != nil {
			return err
		}
	}
	return nil
}
