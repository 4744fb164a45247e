package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// stagePrefix begins the name of a folder, in the data directory, that holds an archive's sections.
const stagePrefix = "restoring-"

// Staged is an archive that has been read, and found whole.
type Staged struct {
	archive.Contents
	dir   string
	sums  map[string]uint64
	moves Moves
}

// Stage checks an archive, and keeps its sections in a new folder in parent: with onlyDatabase, just that one. The paths
// in its Mounts are those after the moves. Unless the database that Amend has changed is put in place, call Discard.
func Stage(in io.Reader, parent string, moves Moves, onlyDatabase bool) (_ *Staged, err error) {
	s := &Staged{sums: map[string]uint64{}, moves: moves}
	if s.dir, err = os.MkdirTemp(parent, stagePrefix); err != nil {
		return nil, err
	}
	var last *sectionFile
	s.Contents, err = archive.Read(in, func(section string) (_ io.Writer, err error) {
		if err := last.finish(s.sums); err != nil {
			return nil, err
		}
		if last = nil; onlyDatabase && section != archive.DatabaseSection {
			return io.Discard, nil
		}
		last, err = createSection(s.dir, section)
		return last, err
	})
	if err = cmp.Or(err, last.finish(s.sums)); err == nil {
		err = s.place()
	}
	if err == nil {
		err = s.extractDatabase()
	}
	if err != nil {
		return nil, errors.Join(err, s.Discard())
	}
	return s, nil
}

// Discard removes what Stage has kept.
func (s *Staged) Discard() error { return os.RemoveAll(s.dir) }

// Database is the path of the archive's database.
func (s *Staged) Database() string { return filepath.Join(s.dir, "drover.db") }

var volumeName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]*$`)

// place moves the mounts, and refuses any that no backup of drover's would name.
func (s *Staged) place() error {
	for _, m := range s.moves {
		used := slices.ContainsFunc(s.Agents, func(a archive.Agent) bool { return m.concerns(a) })
		if !used {
			return api.Invalidf("--map", "no agent in the backup has a path at or under %s", m.From)
		}
	}
	for i := range s.Mounts {
		m := &s.Mounts[i]
		switch m.Name, m.LinkTo = s.moves.apply(m.Name), s.moves.apply(m.LinkTo); {
		case !m.OnHost() && (!volumeName.MatchString(m.Name) || m.IsFile), m.OnHost() && path.Clean(m.Name) != m.Name:
			return fmt.Errorf("the backup is damaged: %.300q is neither a volume nor a plain path", m.Name)
		case len(m.Agents) == 0:
			return fmt.Errorf("the backup is damaged: no agent mounts %s", m)
		case m.OnHost() && spec.IsSystemPath(m.Name):
			return fmt.Errorf("it would fill %s, which is part of the host's system", m.Name)
		case !m.OnHost() && (spec.Mounted{Kind: spec.KindVolume, Source: m.Name}).Place(m.Definition.DriverOpts) != m.Name:
			return fmt.Errorf("the backup is damaged: %s would lead to a path of the host that it does not name", m)
		}
	}
	for i, m := range s.Mounts {
		if m.LinkTo == "" {
			continue
		}
		holdsTarget := func(other archive.Mount) bool { return other.OnHost() && isAtOrBelow(other.Name, m.LinkTo) }
		if !m.OnHost() || path.Clean(m.LinkTo) != m.LinkTo || !slices.ContainsFunc(s.Mounts, holdsTarget) {
			return fmt.Errorf("%s would be a link to %.300q, which is in nothing that the backup fills", m, m.LinkTo)
		}
		if isAtOrBelow(m.Name, m.LinkTo) || holdsAnother(m, s.Mounts) { // as a move can have it
			s.Mounts[i].LinkTo = ""
		}
	}
	slices.SortFunc(s.Mounts, func(a, b archive.Mount) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(s.Mounts); i++ {
		if s.Mounts[i].Name == s.Mounts[i-1].Name {
			return fmt.Errorf("it would fill %s twice, with different data", s.Mounts[i])
		}
	}
	return nil
}

func (s *Staged) extractDatabase() error {
	section, err := os.Open(filepath.Join(s.dir, archive.DatabaseSection))
	if err != nil {
		return err
	}
	defer section.Close() //nolint:errcheck // read-only
	entries := tar.NewReader(section)
	if _, err := entries.Next(); err != nil {
		return err
	}
	file, err := os.OpenFile(s.Database(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, entries)
	return errors.Join(err, file.Close(), os.Remove(section.Name()))
}

// Amend makes the archive's database ready for its data directory: each agent is as it was when its data was copied, on
// the moved paths, and the server knows what it has to fill.
func (s *Staged) Amend(tx *store.Tx) error {
	pending := restore{Folder: filepath.Base(s.dir), Mounts: s.Mounts, Sums: s.sums, Tagged: map[string]bool{}}
	err := roster.Rewrite(tx, func(later roster.Agent) (*roster.Agent, error) {
		name := later.Spec.Name
		i := slices.IndexFunc(s.Agents, func(a archive.Agent) bool { return a.Name == name })
		if i < 0 { // it was first applied during the backup, which has none of its data
			return nil, history.Forget(tx, name)
		}
		var a roster.Agent
		if err := json.Unmarshal(s.Agents[i].Record, &a); err != nil || a.Spec.Name != name {
			return nil, fmt.Errorf("the backup's record of %s cannot be read", name)
		}
		if s.Agents[i].Up { // so that it comes back whatever its restart policy
			swap.Stopping(&a, nil)
		}
		if pending.Tagged[name] = s.Agents[i].Tagged; a.MadeBy != later.MadeBy { // those revisions are ahead of it
			if err := history.Forget(tx, name); err != nil {
				return nil, err
			}
		}
		return &a, history.MovePaths(tx, &a, s.moves.apply)
	})
	return errors.Join(err, restores.Put(tx, restoreKey, pending), facts.Put(tx, factsKey, record{LastWhole: s.TakenAt}))
}

// Settle makes sure that what was staged outlasts a power cut, and that the data directory's owner can use it.
func (s *Staged) Settle() error {
	entries, err := os.ReadDir(s.dir)
	err = errors.Join(err, store.GiveToDirOwner(s.dir))
	for _, entry := range entries {
		err = errors.Join(err, store.GiveToDirOwner(filepath.Join(s.dir, entry.Name())))
	}
	dir, failed := os.Open(s.dir)
	if failed != nil {
		return failed
	}
	return errors.Join(err, dir.Sync(), dir.Close(), checkpoints.ExpectNewFolder(filepath.Dir(s.dir)))
}

// RemoveLeftovers removes what restores that were cut have kept beside a database. It fails if a server holds that.
func RemoveLeftovers(database string) error {
	var r restore
	err := store.Read(database, func(tx *store.Tx) (err error) {
		r, _, err = restores.Get(tx, restoreKey)
		return err
	})
	if errors.Is(err, store.ErrHeld) { // one that is missing or damaged needs none of it
		return err
	}
	return removeStaged(filepath.Dir(database), r.Folder)
}

// removeStaged spares the folder of that name.
func removeStaged(dataDir, spare string) error {
	entries, err := os.ReadDir(dataDir)
	for _, entry := range entries {
		if stageName.MatchString(entry.Name()) && entry.Name() != spare {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dataDir, entry.Name())))
		}
	}
	return err
}

var stageName = regexp.MustCompile(`^` + stagePrefix + `\d+$`)

// sectionFile is a section that is being staged.
type sectionFile struct {
	*bufio.Writer
	file *os.File
	sum  *xxhash.Digest
}

func createSection(dir, section string) (*sectionFile, error) {
	file, err := os.OpenFile(filepath.Join(dir, section), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	sum := xxhash.New()
	return &sectionFile{bufio.NewWriterSize(io.MultiWriter(file, sum), streamBuffer), file, sum}, nil
}

// finish accepts nil.
func (f *sectionFile) finish(sums map[string]uint64) error {
	if f == nil {
		return nil
	}
	err := errors.Join(f.Flush(), f.file.Sync(), f.file.Close())
	sums[filepath.Base(f.file.Name())] = f.sum.Sum64()
	return err
}

// readSection gives use a staged section, which fails in place of its end unless it is as it was staged.
func (b *Backups) readSection(r restore, section string, use func(io.Reader) error) error {
	file, err := os.Open(filepath.Join(b.data.DataDir, r.Folder, section))
	if err != nil {
		return fmt.Errorf("%w; run `drover restore` again", err)
	}
	defer file.Close() //nolint:errcheck // read-only
	return use(&checkedReader{file, xxhash.New(), r.Sums[section]})
}

type checkedReader struct {
	file *os.File
	sum  *xxhash.Digest
	want uint64
}

func (r *checkedReader) Read(p []byte) (int, error) {
	n, err := r.file.Read(p)
	_, _ = r.sum.Write(p[:n]) // it never fails
	if err == io.EOF && r.sum.Sum64() != r.want {
		err = fmt.Errorf("%s has changed since it was restored; run `drover restore` again", r.file.Name())
	}
	return n, err
}
