package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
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
	room      *room
	copies    map[inode]struct{}

	totals     totals    // of the last pass
	finishedAt time.Time // zero unless the last pass was a final one and went through
}

type draftSource struct {
	Mount
	scope       *scope
	stampBefore time.Time
	mountPoints []string // found by the last pass
}

// newDraft makes an empty draft, and syncs the sources.
func newDraft(dir string, req SaveRequest, settle time.Duration) (*draft, error) {
	d := &draft{dir: dir, req: req, copies: map[inode]struct{}{}, room: &room{dir: dir, reserve: cmp.Or(req.Reserve, DefaultReserve)}}
	for _, mount := range req.Mounts {
		if slices.ContainsFunc(d.sources, func(s draftSource) bool { return s.Name == mount.Name }) {
			return nil, fmt.Errorf("the source %s is named twice", mount.Name)
		}
		s := draftSource{Mount: mount}
		s.Folder = d.folderFor(mount.Target)
		_, err := checkMount(mount)
		if errors.Is(err, errHoldsNoData) { // only the worker can tell, since a socket may have any name
			continue
		}
		if err != nil {
			return nil, err
		}
		if s.scope, err = newScope(mount.Source, req.Exclude); err != nil {
			return nil, err
		}
		if s.stampBefore, err = syncForStamps(mount.At, settle); err != nil {
			return nil, err
		}
		d.sources = append(d.sources, s)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if err := d.room.take(4 * blockSize); err != nil {
		return nil, err
	}
	var err error
	if d.path, err = os.MkdirTemp(dir, tempPrefix); err != nil {
		return nil, err
	}
	// The copies keep their owners and modes, so this folder is all that keeps the host's users from running a setuid
	// file, or from reading the secrets of whichever user has their ID in the container.
	return d, os.Mkdir(filepath.Join(d.path, dataName), 0o700)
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
		older, _ = List(d.dir) // one that cannot be read is just not linked to
	}
	// A pass that is cut may have changed any copy, so only the stamps that it collected hold afterwards.
	known := d.totals.stamps
	d.totals, d.finishedAt = totals{}, time.Time{}
	defer func() { slices.Sort(d.totals.stamps) }()
	for i := range d.sources {
		s := &d.sources[i]
		if _, err := checkMount(s.Mount); err != nil {
			return err
		}
		save := &savePass{
			final: final, willStop: d.req.WillStop && !final, stampBefore: s.stampBefore, maxSize: d.req.MaxSize,
			totals: &d.totals, copies: d.copies,
		}
		m := &mirror{scope: s.scope, meter: meter, known: known, save: save, room: d.room}
		var base string
		for _, old := range older {
			if source, ok := old.source(s.Name); ok && checkCopy(d.dir, old.ID, source) == nil {
				base, m.known = copyPath(d.dir, old.ID, source), readStamps(filepath.Join(d.dir, old.ID))
				break
			}
		}
		if err := m.run(s.Name, filepath.Clean(s.At), filepath.Join(d.path, dataName, s.Folder), base); err != nil {
			return err
		}
		s.mountPoints = save.mountPoints
	}
	if final {
		d.finishedAt = time.Now().UTC()
	}
	return nil
}

func copyPath(dir, id string, source Source) string {
	return filepath.Join(dir, id, dataName, source.Folder)
}

// checkCopy makes sure that a damaged checkpoint is not taken for an empty one.
func checkCopy(dir, id string, source Source) error {
	if _, err := os.Lstat(copyPath(dir, id, source)); err != nil || !filepath.IsLocal(source.Folder) {
		return fmt.Errorf("checkpoint %s is damaged: its copy of %s is missing", id, source.Target)
	}
	return nil
}

func (d *draft) commit(ctx context.Context, info Info) (Manifest, error) {
	if d.finishedAt.IsZero() {
		return Manifest{}, errors.New("the second pass has not finished")
	}
	var suffix [2]byte
	_, _ = rand.Read(suffix[:]) // it never fails
	m := Manifest{
		ID:       fmt.Sprintf("%s-%x", d.finishedAt.Format("20060102-150405"), suffix),
		Sequence: 1, CreatedAt: d.finishedAt, Info: info, Exclude: d.req.Exclude,
		Files: d.totals.files, Bytes: d.totals.bytes, AddedBytes: d.totals.addedBytes,
	}
	if checkExists(d.dir, m.ID) == nil {
		return d.commit(ctx, info)
	}
	if older, _ := List(d.dir); len(older) > 0 { // one that cannot be read has no place in the order
		m.Sequence = older[0].Sequence + 1
	}
	for _, s := range d.sources {
		source := s.Source
		source.MountPoints = slices.Concat(s.MountPoints, s.mountPoints)
		if _, err := os.Lstat(filepath.Join(d.path, dataName, s.Folder)); os.IsNotExist(err) {
			continue // a single file that is excluded
		}
		m.Sources = append(m.Sources, source)
	}
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return Manifest{}, err
	}
	manifest := filepath.Join(d.path, manifestName)
	for _, step := range []func() error{
		func() error { return d.totals.stamps.write(d.path) },
		func() error { return os.WriteFile(manifest, append(text, '\n'), 0o644) },
		func() error { return os.Chmod(manifest, 0o644) }, // whatever the umask
		func() error { return os.Chmod(d.path, 0o755) },
		func() error { return syncFileSystem(d.path) },
		ctx.Err,
		func() error { return os.Rename(d.path, filepath.Join(d.dir, m.ID)) },
		func() error { return syncFolder(d.dir) },
	} {
		if err := step(); err != nil {
			return Manifest{}, err
		}
	}
	return m, nil
}
