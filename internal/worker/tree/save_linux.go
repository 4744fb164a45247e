package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// draft is a checkpoint that is being built.
type draft struct {
	dir, path string
	req       SaveRequest
	sources   []draftSource
	links     *links
	room      *room
	copies    map[inode]struct{}

	totals     totals    // of the last pass
	finishedAt time.Time // zero unless the last pass was a final one and went through
}

type draftSource struct {
	Mount
	sums        sums
	content     Content
	stampBefore time.Time
	mountPoints []string // found by the last pass
}

// newDraft makes an empty draft, and syncs the sources.
func newDraft(dir string, req SaveRequest, settle time.Duration) (*draft, error) {
	d := &draft{dir: dir, req: req, copies: map[inode]struct{}{}, room: &room{dir: dir, reserve: cmp.Or(req.Reserve, DefaultReserve)}}
	d.links = followPatterns(req.Mounts, req.Exclude)
	for _, mount := range req.Mounts {
		if slices.ContainsFunc(d.sources, func(s draftSource) bool { return s.Name == mount.Name }) {
			return nil, fmt.Errorf("the source %s is named twice", mount.Name)
		}
		s := draftSource{Mount: mount, sums: sums{}}
		s.Folder = d.folderFor(mount.Target)
		_, err := checkMount(mount)
		if errors.Is(err, errHoldsNoData) { // only the worker can tell, since a socket may have any name
			continue
		}
		if err != nil {
			return nil, err
		}
		if _, err = newScope(mount.Source, req.Exclude); err != nil {
			return nil, err
		}
		if s.stampBefore, err = syncForStamps(mount.At, settle); err != nil {
			return nil, err
		}
		d.sources = append(d.sources, s)
	}
	var err error
	if d.path, err = newTree(dir, d.room); err != nil {
		return nil, err
	}
	return d, nil
}

var notInFolderName = regexp.MustCompile(`[^\w.]+`)

// folderFor names a source's copy after its target, such as var-lib-app for /var/lib/app.
func (d *draft) folderFor(target string) string {
	stem := cmp.Or(strings.Trim(notInFolderName.ReplaceAllString(target, "-"), "-."), "root")
	stem = stem[:min(len(stem), 200)]
	name := stem
	for i := 2; slices.ContainsFunc(d.sources, func(s draftSource) bool { return strings.EqualFold(s.Folder, name) }); i++ {
		name = fmt.Sprintf("%s-%d", stem, i)
	}
	return name
}

var errHoldsNoData = errors.New("it is neither a file nor a folder")

// checkMount returns what the worker sees of a source, which must be a file or a folder that the host still has.
func checkMount(mount Mount) (stat, error) {
	top, err := statAt(unix.AT_FDCWD, mount.At)
	switch {
	case err != nil:
	case !filepath.IsAbs(mount.At):
		err = fmt.Errorf("the worker's path for it, %q, is not absolute", mount.At)
	case !top.isFile() && !top.isFolder():
		err = errHoldsNoData
	case top.links == 0:
		err = ErrReplaced
	}
	if err != nil {
		return top, fmt.Errorf("%s, mounted at %s: %w", mount.Name, mount.Target, err)
	}
	return top, nil
}

// pass makes the draft equal the live data. The first one links to the newest checkpoint that has the same source.
func (d *draft) pass(meter *meter, first, final bool) error {
	var older []Manifest
	if first {
		older = d.linkable()
	}
	// A pass that is cut may have changed any copy, so only the stamps that it collected hold afterwards.
	known := d.totals.stamps
	d.totals, d.finishedAt = totals{}, time.Time{}
	defer func() { slices.Sort(d.totals.stamps) }()
	copyAll := func(list func(record)) error {
		for i := range d.sources {
			save := &savePass{final: final, hashes: first && !final, scratch: d.req.Scratch, list: list}
			if err := d.copySource(&d.sources[i], &mirror{meter: meter, known: known, save: save, room: d.room}, older); err != nil {
				return err
			}
		}
		return nil
	}
	if !final {
		return copyAll(func(record) {})
	}
	if err := writeList(d.path, copyAll); err != nil {
		return err
	}
	d.finishedAt = time.Now().UTC()
	return nil
}

// linkable lists the checkpoints that a first pass may link to, each with its path from the draft's folder as its ID.
func (d *draft) linkable() (older []Manifest) {
	if !d.req.Scratch {
		older, _ = List(d.dir) // one that cannot be read is just not linked to
	}
	for _, folder := range d.req.LinkTo {
		list, _ := List(filepath.Join(d.dir, "..", folder)) // likewise
		for _, m := range list {
			m.ID = filepath.Join("..", folder, m.ID)
			older = append(older, m)
		}
	}
	return older
}

func (d *draft) copySource(s *draftSource, m *mirror, older []Manifest) (err error) {
	if _, err := checkMount(s.Mount); err != nil {
		return err
	}
	if m.scope, err = newScope(d.links.resolved(s.Source), d.req.Exclude); err != nil {
		return err
	}
	save := m.save
	save.willStop, save.stampBefore, save.maxSize = d.req.WillStop && !save.final, s.stampBefore, d.req.MaxSize
	save.totals, save.copies, save.folder, save.sums = &d.totals, d.copies, s.Folder, s.sums
	m.excluded = func(n node) {
		save.list(excludedRecord(s.Folder, m.names, n.from.stat))
		if n.from.kind() == KindSymlink {
			d.links.follow(m.scope.containerPath(m.names), "", false)
		}
	}
	var base string
	for _, old := range older {
		if source, ok := old.source(s.Name); ok && !old.Partial && checkCopy(d.dir, old.ID, source) == nil {
			path := filepath.Join(d.dir, old.ID)
			base, m.known, save.baseSums = copyPath(d.dir, old.ID, source), readStamps(path), readSums(path, source.Folder)
			if save.hashes {
				save.ahead = startCheckAhead(m.meter.ctx, path, source.Folder, base)
				defer save.ahead.stop()
			}
			break
		}
	}
	before := d.totals
	err = m.run(s.Name, filepath.Clean(s.At), filepath.Join(d.path, dataName, s.Folder), base)
	s.mountPoints, s.content = save.mountPoints, Content{d.totals.files - before.files, d.totals.bytes - before.bytes, identityOf(s.At)}
	return err
}

// identityOf names a folder by its inode and its time of birth, since inodes are used again. It is "" for a file.
func identityOf(path string) string {
	var x unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_BTIME, &x) != nil || x.Mode&unix.S_IFMT != unix.S_IFDIR {
		return ""
	}
	return fmt.Sprintf("%d@%d.%09d", x.Ino, x.Btime.Sec, x.Btime.Nsec)
}

func copyPath(dir, id string, source Source) string {
	return filepath.Join(dir, id, dataName, source.Folder)
}

// checkCopy makes sure that a damaged checkpoint is not taken for an empty one.
func checkCopy(dir, id string, source Source) error {
	if _, err := os.Lstat(copyPath(dir, id, source)); err != nil || !filepath.IsLocal(source.Folder) {
		return fmt.Errorf("checkpoint %s %w: its copy of %s is missing", id, ErrDamaged, source.Target)
	}
	return nil
}

func (d *draft) commit(ctx context.Context, info Info) (Manifest, error) {
	if d.finishedAt.IsZero() {
		return Manifest{}, errors.New("the second pass has not finished")
	}
	m := Manifest{
		CreatedAt: d.finishedAt, Info: info, Exclude: d.req.Exclude,
		Files: d.totals.files, Bytes: d.totals.bytes, AddedBytes: d.totals.addedBytes,
	}
	for _, s := range d.sources {
		source := d.links.resolved(s.Source)
		source.MountPoints, source.Content = slices.Concat(s.MountPoints, s.mountPoints), &s.content
		if _, err := os.Lstat(filepath.Join(d.path, dataName, s.Folder)); os.IsNotExist(err) {
			continue // a single file that is excluded
		}
		m.Sources = append(m.Sources, source)
	}
	if d.req.Scratch {
		m.ID, m.Sequence = freeID(d.dir, m.CreatedAt), 1
		if err := errors.Join(writeManifest(d.path, m), os.Chmod(d.path, 0o755)); err != nil {
			return Manifest{}, err
		}
		return m, os.Rename(d.path, filepath.Join(d.dir, m.ID))
	}
	if err := d.totals.stamps.write(d.path); err != nil {
		return Manifest{}, err
	}
	return publish(ctx, d.dir, d.path, m)
}
