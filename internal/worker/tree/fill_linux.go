package tree

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A fill unpacks into fillingName, which it renames to filledName once all is there and synced. Only then does it move
// the entries to their places. So a fill that was cut can tell its own work from data that was there.
const (
	fillingName = ".drover-filling"
	filledName  = ".drover-filled"
)

// notData are the names that a folder may hold and still count as empty, as a new disk or a fresh clone does.
var notData = []string{fillingName, "lost+found", ".gitkeep", ".keep", ".gitignore", ".DS_Store"}

// emptyDepth bounds the search for data. Folders that go deeper count as data.
const emptyDepth = 32

// unpack returns a manifest only to mark the upload's end.
func (req FillRequest) unpack(meter *meter, entries io.Reader) (Manifest, error) {
	way := req.Below
	if slices.ContainsFunc(way, func(name string) bool { return !isName(name) }) || (req.IsFile || req.LinkTo != "") && len(way) == 0 {
		return Manifest{}, badArchive("%q is no place for a mount", way)
	}
	if req.LinkTo != "" {
		if err := req.link(); !errors.Is(err, ErrExists) {
			_, unread := io.Copy(io.Discard, entries)
			return Manifest{ID: req.Section}, cmp.Or(err, unread)
		}
	}
	if req.IsFile {
		way = way[:len(way)-1]
	}
	folder, err := makeWay(req.At, way, !req.IsFile)
	if err != nil {
		return Manifest{}, err
	}
	defer folder.close()
	if req.IsFile {
		err = req.fillFile(meter, folder, entries)
	} else {
		err = req.fillFolder(meter, folder, entries)
	}
	if err != nil {
		return Manifest{}, err
	}
	return Manifest{ID: req.Section}, syncFileSystem(folder.path() + "/.")
}

// link takes the place only of a folder with nothing in it. A link that is there stays.
func (req FillRequest) link() error {
	last := len(req.Below) - 1
	folder, err := makeWay(req.At, req.Below[:last], false)
	if err != nil {
		return err
	}
	defer folder.close()
	there, err := lookUp(int(folder), req.Below[last])
	switch {
	case err != nil, there.exists() && there.kind() == KindSymlink:
		return err
	case there.exists() && (!there.isFolder() || there.unlink() != nil):
		return ErrExists
	}
	return cmp.Or(os.NewSyscallError("symlink", unix.Symlinkat(req.LinkTo, int(folder), req.Below[last])), syncFileSystem(folder.path()+"/."))
}

// makeWay opens a folder, and makes what is missing of its path. It follows no link, since an earlier fill may have
// made that. With isPlace the folder is the one to fill, so whatever else has its name counts as data.
func makeWay(top string, names []string, isPlace bool) (handle, error) {
	e, err := lookUp(unix.AT_FDCWD, top)
	at := handle(noFolder)
	for i := 0; err == nil; i++ {
		switch {
		case e.isFolder():
			err = at.enter(e)
		case isPlace && i == len(names):
			err = ErrExists
		default:
			err = fmt.Errorf("%.300q, on the way there, is a %s and not a folder", e.name, e.kind())
		}
		if err != nil {
			break
		}
		if i == len(names) {
			return at, nil
		}
		if err = unix.Mkdirat(int(at), names[i], 0o755); err == nil || err == unix.EEXIST {
			e, err = lookUp(int(at), names[i])
		}
	}
	at.close()
	return noFolder, err
}

// stage unpacks the entries into fillingName. It leaves nothing if it fails.
func (req FillRequest) stage(meter *meter, folder handle, entries io.Reader) (err error) {
	im := &importer{meter: meter, room: &room{dir: folder.path(), reserve: LastReserve}, path: filepath.Join(folder.path(), fillingName)}
	im.tree.top, im.manifest = im.path, Manifest{ID: req.Section, Sources: []Source{{Folder: dataName}}}
	defer func() {
		if im.tree.close(); err != nil {
			err = errors.Join(err, removePath(context.Background(), im.path))
		}
	}()
	if err := errors.Join(removePath(meter.ctx, im.path), os.Mkdir(im.path, 0o700), os.Mkdir(filepath.Join(im.path, dataName), 0o700)); err != nil {
		return err
	}
	// The importer takes them for the entries of a checkpoint with one source.
	asExported := func(name string) string { return strings.Replace(name, "/", "/"+dataName+"/", 1) }
	for archive := tar.NewReader(entries); ; {
		h, err := archive.Next()
		if err == io.EOF {
			break
		}
		if err != nil {
			return badArchive("%v", err)
		}
		if h.Name = asExported(h.Name); h.Typeflag == tar.TypeLink {
			h.Linkname = asExported(h.Linkname)
		}
		if err := cmp.Or(im.add(h, archive), meter.add(1, 0)); err != nil {
			return err
		}
	}
	top, err := im.tree.lookUp(stagedTop)
	if err == nil && (!top.exists() || top.isFile() != req.IsFile) {
		err = badArchive("it lacks the mount's data")
	}
	// An upload that was abandoned ends as a whole one does, but is cancelled first.
	if err = cmp.Or(err, meter.ctx.Err()); err != nil {
		return err
	}
	return cmp.Or(im.finishFolders(), syncFileSystem(im.path))
}

// stagedTop is the path of the data in fillingName and filledName.
var stagedTop = []string{dataName, dataName}

func (req FillRequest) fillFile(meter *meter, folder handle, entries io.Reader) error {
	name, staging := req.Below[len(req.Below)-1], filepath.Join(folder.path(), fillingName)
	there, err := lookUp(int(folder), name)
	if err != nil {
		return err
	}
	// The engine makes an empty folder for a bind that is missing.
	if there.exists() && (!there.isFolder() && !there.isFile() || there.fileSize() > 0 || there.unlink() != nil) {
		return errors.Join(ErrExists, removePath(meter.ctx, staging))
	}
	if err := req.stage(meter, folder, entries); err != nil {
		return err
	}
	err = unix.Linkat(unix.AT_FDCWD, filepath.Join(staging, filepath.Join(stagedTop...)), int(folder), name, 0)
	return errors.Join(os.NewSyscallError("link", err), removePath(context.Background(), staging))
}

func (req FillRequest) fillFolder(meter *meter, folder handle, entries io.Reader) error {
	resumed, err := lookUp(int(folder), filledName)
	if err != nil {
		return err
	}
	staging, staged := filepath.Join(folder.path(), fillingName), filepath.Join(folder.path(), filledName)
	if !resumed.exists() {
		if err := expectEmpty(folder, emptyDepth); err != nil {
			return errors.Join(err, removePath(meter.ctx, staging))
		}
		if err := req.stage(meter, folder, entries); err != nil {
			return err
		}
		if err := os.Rename(staging, staged); err != nil {
			return err
		}
	}
	c := cursor{top: staged}
	defer c.close()
	top, err := c.lookUp(stagedTop)
	if err != nil || !top.isFolder() { // a fill was cut as it cleaned up
		if err == nil {
			err = removePath(meter.ctx, staged)
		}
		return err
	}
	from, err := top.pin()
	if err != nil {
		return err
	}
	defer from.close()
	if err := moveEntries(from, folder); err != nil {
		return err
	}
	if err := cmp.Or(copyAttributes(from, folder, top.stat), syncFileSystem(staged)); err != nil {
		return err
	}
	if err := removePath(meter.ctx, staged); err != nil {
		return err
	}
	attributes, err := folder.xattrs()
	if err != nil {
		return err
	}
	return setAttributes(folder, top.stat, attributes) // that removal has changed its time
}

// HoldsData reports whether a fill would leave a path as it is, as far as this process can see.
func HoldsData(path string) bool {
	e, err := lookUp(unix.AT_FDCWD, path)
	if err == nil && e.kind() == KindSymlink {
		e, err = lookUp(unix.AT_FDCWD, path+"/.")
	}
	if err != nil || !e.isFolder() {
		return e.fileSize() > 0
	}
	folder, err := e.pin()
	defer folder.close()
	return err == nil && errors.Is(expectEmpty(folder, emptyDepth), ErrExists)
}

// expectEmpty fails with ErrExists unless a folder holds only notData, and folders that do likewise. A person, git and
// the engine all make such folders ahead of the data.
func expectEmpty(folder handle, depth int) error {
	names, err := folder.names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if slices.Contains(notData, name) {
			continue
		}
		e, err := lookUp(int(folder), name)
		if err != nil {
			return err
		}
		if !e.isFolder() || e.mountPoint || depth == 0 {
			return ErrExists
		}
		inner, err := e.pin()
		if err != nil {
			return err
		}
		err = expectEmpty(inner, depth-1)
		if inner.close(); err != nil {
			return err
		}
	}
	return nil
}

// moveEntries overwrites nothing. It looks first, since some file systems have no rename that refuses.
func moveEntries(from, to handle) error {
	names, err := from.names()
	for i := 0; err == nil && i < len(names); i++ {
		err = moveEntry(from, to, names[i])
	}
	return err
}

// moveEntry merges two folders. Anything else takes the place only of a folder with nothing in it.
func moveEntry(from, to handle, name string) error {
	saved, err := lookUp(int(from), name)
	if err != nil {
		return err
	}
	there, err := lookUp(int(to), name)
	switch {
	case err != nil:
		return err
	case there.exists() && !there.isFolder(), name == filledName && there.exists():
		return nil
	case there.isFolder() && saved.isFolder():
		return mergeFolders(saved, there)
	case there.isFolder():
		if err := there.unlink(); err != nil {
			return fmt.Errorf("the folder %.300q is in the way of a %s: %w", name, saved.kind(), err)
		}
	}
	return os.NewSyscallError("rename", unix.Renameat(int(from), name, int(to), name))
}

func mergeFolders(saved, there entry) error {
	from, err := saved.pin()
	if err != nil {
		return err
	}
	defer from.close()
	to, err := there.pin()
	if err != nil {
		return err
	}
	defer to.close()
	if err := moveEntries(from, to); err != nil {
		return err
	}
	return copyAttributes(from, to, saved.stat)
}
