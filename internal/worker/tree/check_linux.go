package tree

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// inspection goes through a checkpoint, and collects what is wrong with it.
type inspection struct {
	meter    *meter
	dir      string
	manifest Manifest
	VerifyResult
}

func (in *inspection) path() string { return filepath.Join(in.dir, in.manifest.ID) }

func (in *inspection) problem(format string, args ...any) {
	if in.Damaged++; len(in.Problems) < problemsListed {
		in.Problems = append(in.Problems, fmt.Sprintf(format, args...))
	}
}

func (in *inspection) problemAt(source Source, name, what string) {
	in.problem("%.300q %s", path.Join(source.Target, name), what)
}

// verdict is an ErrDamaged that names the first problems, or nil.
func (in *inspection) verdict() error {
	if in.Damaged == 0 {
		return nil
	}
	shown := in.Problems[:min(len(in.Problems), 3)]
	text := strings.Join(shown, "; ")
	if more := in.Damaged - int64(len(shown)); more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return fmt.Errorf("checkpoint %s %w: %s", in.manifest.ID, ErrDamaged, text)
}

// eachListed calls each with every record and its copy. An excluded one has none.
func (in *inspection) eachListed(each func(Source, record, entry) error) error {
	var (
		source Source
		copies cursor
	)
	defer copies.close()
	err := readList(in.path(), func(r record) error {
		if r.folder != source.Folder || copies.top == "" {
			i := slices.IndexFunc(in.manifest.Sources, func(s Source) bool { return s.Folder == r.folder })
			if i < 0 && r.kind == kindExcluded { // a single file, of which nothing was saved
				return nil
			} else if i < 0 {
				return fmt.Errorf("%w: its list names the folder %q, which its manifest lacks", ErrDamaged, r.folder)
			}
			copies.close()
			source = in.manifest.Sources[i]
			copies.top = copyPath(in.dir, in.manifest.ID, source)
		}
		if r.kind == kindExcluded {
			return each(source, r, entry{})
		}
		e, err := copies.lookUp(r.names())
		return cmp.Or(err, in.meter.add(1, 0), each(source, r, e))
	})
	// Whatever counts each source by itself also writes a list.
	if errors.Is(err, errNoList) && slices.ContainsFunc(in.manifest.Sources, func(s Source) bool { return s.Content != nil }) {
		err = fmt.Errorf("%w: its list of files is missing", ErrDamaged)
	}
	if errors.Is(err, ErrDamaged) {
		return fmt.Errorf("checkpoint %s %w", in.manifest.ID, err)
	}
	return err
}

// fault says how a copy differs from its record, or returns "". It reads the content only if asked to.
func (in *inspection) fault(r record, e entry, read bool) string {
	switch {
	case !e.exists():
		return "is missing"
	case e.kind() != r.kind:
		return fmt.Sprintf("is a %s, but was saved as a %s", e.kind(), r.kind)
	case e.fileSize() != r.size:
		return fmt.Sprintf("has %d bytes, but was saved with %d", e.fileSize(), r.size)
	case !read:
		return ""
	}
	switch sum, err := sumOf(in.meter, e); {
	case err != nil:
		return "cannot be read: " + err.Error()
	case sum != r.sum && r.sum != noSum:
		return "does not match its checksum"
	}
	return ""
}

// checkCounts compares the copies with the totals in the manifest. It calls also for each of them.
func (in *inspection) checkCounts(also func(entry)) error {
	var files, bytes int64
	for _, source := range in.manifest.Sources {
		seen := map[inode]bool{}
		err := walkPath(in.meter, copyPath(in.dir, in.manifest.ID, source), func(_ []string, e entry) error {
			if e.isFolder() {
				return nil
			}
			if files++; !seen[e.inode] {
				bytes += e.fileSize()
				also(e)
			}
			if e.links > 1 {
				seen[e.inode] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	m := in.manifest
	cut := m.Partial && m.Files == 0 // its restore was, before the totals were written
	if in.Files, in.Bytes = files, bytes; in.Damaged == 0 && !cut && (files != m.Files || bytes != m.Bytes) {
		in.problem("it holds %d files of %d bytes, but was saved with %d files of %d bytes", files, bytes, m.Files, m.Bytes)
	}
	return nil
}

// checkForRestore makes sure that nothing is missing from what a restore covers, and that what it will write is whole.
// It also tells each pair what was excluded when the checkpoint was taken.
func (in *inspection) checkForRestore(pairs []*pair) error {
	err := in.eachListed(func(source Source, r record, e entry) error {
		i := slices.IndexFunc(pairs, func(p *pair) bool { return p.source.Folder == source.Folder })
		if i < 0 {
			return nil
		}
		p := pairs[i]
		if r.kind == kindExcluded {
			p.excluded = append(p.excluded, r)
			return nil
		}
		written := p.toWrite[r.path]
		delete(p.toWrite, r.path)
		if fault := in.fault(r, e, written && r.sum != noSum); fault != "" && (written || p.scope.covers(r.names(), r.kind == KindFolder)) {
			in.problemAt(source, r.path, fault)
		}
		return nil
	})
	if errors.Is(err, errNoList) {
		return cmp.Or(in.checkCounts(func(entry) {}), in.verdict())
	}
	for _, p := range pairs {
		for _, name := range slices.Sorted(maps.Keys(p.toWrite)) {
			in.problemAt(p.source, name, "is not in its list of files")
		}
	}
	return cmp.Or(err, in.meter.ctx.Err(), in.verdict())
}

// verify reads all of a checkpoint.
func (in *inspection) verify() error {
	for _, source := range in.manifest.Sources {
		if checkCopy(in.dir, in.manifest.ID, source) != nil {
			in.problemAt(source, "", "is missing")
		}
	}
	var listed int64
	err := in.eachListed(func(source Source, r record, e entry) error {
		if r.kind == kindExcluded || r.path == "" && !e.exists() {
			return nil
		}
		if r.kind != KindFolder {
			listed++
		}
		if fault := in.fault(r, e, true); fault != "" {
			in.problemAt(source, r.path, fault)
		} else if r.hasContent() && r.sum == noSum {
			in.Unsummed++
		}
		return nil
	})
	read := func(entry) {}
	switch {
	case errors.Is(err, ErrDamaged):
		in.problem("%v", err)
	case errors.Is(err, errNoList):
		in.Unsummed = in.manifest.Files
		read = func(e entry) {
			if _, err := sumOf(in.meter, e); err != nil {
				in.problem("a file named %q cannot be read: %v", e.name, err)
			}
		}
	case err != nil:
		return err
	case in.Damaged == 0 && listed < in.manifest.Files:
		in.problem("its list names only %d of its %d files", listed, in.manifest.Files)
	}
	return cmp.Or(in.checkCounts(read), in.meter.ctx.Err())
}

func verify(meter *meter, dir, id string) (VerifyResult, error) {
	m, err := Read(dir, id)
	if err != nil {
		return VerifyResult{}, err
	}
	in := &inspection{meter: meter, dir: dir, manifest: m}
	err = in.verify()
	return in.VerifyResult, err
}

func fillSums(meter *meter, dir, id string) error {
	m, err := Read(dir, id)
	if err != nil || !NeedsSums(dir, id) {
		return err
	}
	in := &inspection{meter: meter, dir: dir, manifest: m}
	linked := map[inode]checksum{}
	return writeList(in.path(), func(add func(record)) error {
		err := in.eachListed(func(source Source, r record, e entry) (err error) {
			if r.hasContent() && r.sum == noSum {
				if fault := in.fault(r, e, false); fault != "" {
					in.problemAt(source, r.path, fault)
				} else if r.sum = linked[e.inode]; r.sum == noSum {
					r.sum, err = sumOf(meter, e)
				}
				if e.links > 1 {
					linked[e.inode] = r.sum
				}
			}
			add(r)
			return err
		})
		return cmp.Or(err, in.verdict())
	})
}
