package tree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// partial is the checkpoint of the entries that a restore replaces and no other checkpoint holds. It is made when the
// first one is met, and is a checkpoint from then on, so that a kill loses nothing. It never overwrites what it holds:
// a second version of a path starts a second checkpoint.
type partial struct {
	dir  string
	info Info
	room *room

	manifest Manifest // its ID is empty until it is needed
	records  []record
	copies   cursor
	unsealed bool     // the restore has not yet touched the entry of the last record, so a newer version may replace it
	finished []string // the IDs of the checkpoints that it has made
}

func (p *partial) path() string { return filepath.Join(p.dir, p.manifest.ID) }

func (p *partial) seal() { p.unsealed = false }

// errTaken means that the checkpoint already holds something else at a path.
var errTaken = errors.New("the path is taken")

// add saves the live entry that a mirror is at, syncs it, and returns the copy.
func (p *partial) add(m *mirror, source Source, live entry) (entry, error) {
	held, err := p.tryAdd(m, source, live)
	if errors.Is(err, errTaken) {
		if err = p.finish(); err == nil {
			held, err = p.tryAdd(m, source, live)
		}
	}
	if err != nil {
		return entry{}, err
	}
	return held, nil
}

func (p *partial) tryAdd(m *mirror, source Source, live entry) (entry, error) {
	if len(m.names) > maxDepth {
		return entry{}, ErrTooDeep
	}
	if err := p.begin(); err != nil {
		return entry{}, err
	}
	to, err := p.makeParents(m, source)
	if err != nil || m.isCopy(to, live) {
		return to, err
	}
	r := recordOf(source.Folder, m.names, live.stat, noSum)
	last := len(p.records) - 1
	replaces := to.exists() && p.unsealed && !to.isFolder() && !live.isFolder() && p.records[last].folder == r.folder && p.records[last].path == r.path
	if to.exists() && !replaces {
		return to, errTaken
	}
	if err := p.copyTo(to, live, m.meter); err != nil {
		return to, err
	}
	if replaces {
		p.records = p.records[:last]
	}
	p.records, p.unsealed = append(p.records, r), true
	if _, named := p.manifest.source(source.Name); !named {
		p.manifest.Sources = append(p.manifest.Sources, source)
		if err := writeManifest(p.path(), p.manifest); err != nil {
			p.manifest.Sources = p.manifest.Sources[:len(p.manifest.Sources)-1]
			return to, err
		}
	}
	if err := syncFileSystem(p.path()); err != nil {
		return to, err
	}
	return lookUp(to.folder, to.name)
}

func (p *partial) begin() error {
	if p.manifest.ID != "" {
		return nil
	}
	temp, err := newTree(p.dir, p.room)
	if err != nil {
		return err
	}
	m, err := publish(context.Background(), p.dir, temp, Manifest{CreatedAt: time.Now().UTC(), Info: p.info.alone(), Partial: true})
	if err != nil {
		return errors.Join(err, removePath(context.Background(), temp))
	}
	p.manifest, p.copies = m, cursor{top: filepath.Join(p.dir, m.ID, dataName)}
	return nil
}

// makeParents copies the folders that lead to the entry, without their content, and looks the entry's place up.
func (p *partial) makeParents(m *mirror, source Source) (entry, error) {
	names := slices.Concat([]string{source.Folder}, m.names)
	if to, err := p.copies.lookUp(names); err != nil || to.folder != noFolder {
		return to, err
	}
	for depth, live := range m.parents {
		to, err := p.copies.lookUp(names[:depth+1])
		switch {
		case err != nil:
			return to, err
		case to.isFolder():
			continue
		case to.exists():
			return to, errTaken
		}
		if err := p.copyFolder(to, live); err != nil {
			return to, err
		}
		p.records, p.unsealed = append(p.records, record{kind: KindFolder, folder: source.Folder, path: strings.Join(m.names[:depth], "/")}), false
	}
	return p.copies.lookUp(names)
}

func (p *partial) copyFolder(to entry, live handle) error {
	want, err := statAt(int(live), "")
	if err = errors.Join(err, p.room.take(blockSize)); err != nil {
		return err
	}
	if err := unix.Mkdirat(to.folder, to.name, 0o700); err != nil {
		return os.NewSyscallError("mkdir", err)
	}
	return copyAttributesTo(live, to, want)
}

// copyTo copies an entry under another name first, so that a cut leaves no half of a file.
func (p *partial) copyTo(to, live entry, meter *meter) error {
	if live.isFolder() {
		h, err := live.pin()
		if err != nil {
			return err
		}
		defer h.close()
		return p.copyFolder(to, h)
	}
	temp := entry{folder: unix.AT_FDCWD, name: filepath.Join(p.path(), tempPrefix+dataName)}
	if err := (&mirror{meter: meter, room: p.room}).replace(node{from: live, to: temp}); err != nil {
		return errors.Join(err, temp.unlink())
	}
	return os.NewSyscallError("rename", unix.Renameat(temp.folder, temp.name, to.folder, to.name))
}

// finish writes the list and the totals of the checkpoint, if there is one.
func (p *partial) finish() error {
	if p.manifest.ID == "" {
		return nil
	}
	p.copies.close()
	m, path, records := p.manifest, p.path(), p.records
	p.manifest, p.records, p.unsealed = Manifest{}, nil, false
	if len(m.Sources) == 0 {
		return removePath(context.Background(), path)
	}
	p.finished = append(p.finished, m.ID)
	records = slices.DeleteFunc(records, func(r record) bool {
		return !slices.ContainsFunc(m.Sources, func(s Source) bool { return s.Folder == r.folder })
	})
	err := writeList(path, func(add func(record)) error {
		for _, r := range records {
			if add(r); r.kind != KindFolder {
				m.Files, m.Bytes = m.Files+1, m.Bytes+r.size
			}
		}
		return nil
	})
	if m.AddedBytes = m.Bytes; err == nil {
		err = writeManifest(path, m)
	}
	if isDiskFull(err) { // the files are safe, and restore without a list
		return nil
	}
	return err
}

func (i Info) alone() Info {
	i.SharedID, i.Group, i.Parts = "", nil, nil
	return i
}
