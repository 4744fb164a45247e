package tree

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// kindExcluded is the kind of a record of something that was there, but was not saved.
const kindExcluded Kind = "excluded"

// maxLine bounds a line of the list. It allows the deepest path, with every byte of it escaped.
const maxLine = 4 << 20

// record is one line of a checkpoint's list. The path is under data/, and is quoted as in Go:
//
//	KIND SIZE CHECKSUM "FOLDER/PATH"
//	excluded UID:GID MODE "FOLDER/PATH"
type record struct {
	kind           Kind
	folder, path   string // the path is empty for the source's top
	size           int64
	sum            checksum
	uid, gid, mode uint32 // only if it is excluded
}

func recordOf(folder string, names []string, s stat, sum checksum) record {
	return record{kind: s.kind(), folder: folder, path: strings.Join(names, "/"), size: s.fileSize(), sum: sum}
}

func excludedRecord(folder string, names []string, s stat) record {
	return record{kind: kindExcluded, folder: folder, path: strings.Join(names, "/"), uid: s.uid, gid: s.gid, mode: s.mode}
}

func (r record) names() []string {
	if r.path == "" {
		return nil
	}
	return strings.Split(r.path, "/")
}

func (r record) hasContent() bool { return r.kind == KindFile || r.kind == KindSymlink }

func (r record) appendTo(line []byte) []byte {
	line = append(append(line, r.kind...), ' ')
	if r.kind == kindExcluded {
		line = fmt.Appendf(line, "%d:%d %o", r.uid, r.gid, r.mode)
	} else {
		line = strconv.AppendUint(append(strconv.AppendInt(line, r.size, 10), ' '), uint64(r.sum), 16)
	}
	return append(strconv.AppendQuote(append(line, ' '), r.folder+"/"+r.path), '\n')
}

func parseRecord(line string) (r record, ok bool) {
	fields := strings.SplitN(line, " ", 4)
	if len(fields) < 4 {
		return r, false
	}
	name, err := strconv.Unquote(fields[3])
	r.kind = Kind(fields[0])
	if r.folder, r.path, ok = strings.Cut(name, "/"); !ok || err != nil {
		return r, false
	}
	for name := range strings.SplitSeq(r.path, "/") {
		if r.path != "" && !isName(name) {
			return r, false
		}
	}
	if r.kind == kindExcluded {
		_, err := fmt.Sscanf(fields[1]+" "+fields[2], "%d:%d %o", &r.uid, &r.gid, &r.mode)
		return r, err == nil
	}
	size, sizeErr := strconv.ParseInt(fields[1], 10, 64)
	sum, sumErr := strconv.ParseUint(fields[2], 16, 64)
	r.size, r.sum = size, checksum(sum)
	return r, sizeErr == nil && sumErr == nil
}

// isName reports whether a name leads to an entry of a folder, and nowhere else.
func isName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// errNoList is for a checkpoint that an earlier release made, or a partial one whose restore was cut.
var errNoList = errors.New("it has no list of its files")

// listPath returns the path of a checkpoint's list, or errNoList.
func listPath(checkpoint string) (string, error) {
	for _, name := range []string{listName, unsummedName} {
		path := filepath.Join(checkpoint, name)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, err
		}
	}
	return "", errNoList
}

// readList calls each for every record, in the order of a walk.
func readList(checkpoint string, each func(record) error) error {
	path, err := listPath(checkpoint)
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer closeFile(f)
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, chunkSize), maxLine)
	for number := 1; lines.Scan(); number++ {
		r, ok := parseRecord(lines.Text())
		if !ok {
			return fmt.Errorf("%w: line %d of its list of files cannot be read", ErrDamaged, number)
		}
		if err := each(r); err != nil {
			return err
		}
	}
	return lines.Err()
}

// writeList gives a checkpoint the list that fill makes, by a rename. If fill fails, the checkpoint keeps the one it had.
func writeList(checkpoint string, fill func(add func(record)) error) error {
	var (
		line []byte
		name = listName
		temp = filepath.Join(checkpoint, tempPrefix+listName)
	)
	err := writeFile(temp, 0o600, func(w io.Writer) error {
		buffered := bufio.NewWriterSize(w, chunkSize)
		err := fill(func(r record) {
			if r.hasContent() && r.sum == noSum {
				name = unsummedName
			}
			line = r.appendTo(line[:0])
			_, _ = buffered.Write(line) // Flush reports the error
		})
		return errors.Join(err, buffered.Flush())
	})
	if err != nil {
		return err
	}
	if err := os.Rename(temp, filepath.Join(checkpoint, name)); err != nil {
		return err
	}
	other := map[string]string{listName: unsummedName, unsummedName: listName}[name]
	return removeIfThere(filepath.Join(checkpoint, other))
}

// writeFile writes a file at the top of a checkpoint, with that mode whatever the umask, and leaves none if it fails. It
// syncs the file unless the tree is unfinished, since all of that is synced at once when it is published.
func writeFile(path string, mode fs.FileMode, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	if err = write(f); err == nil {
		err = f.Chmod(mode)
	}
	if err == nil && !strings.HasPrefix(filepath.Base(filepath.Dir(path)), tempPrefix) {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// sums holds the checksums of one source's copies, by a hash of the path, which takes less memory than the path.
type sums map[uint64]checksum

func keyOf(names []string) uint64 { return xxhash.Sum64String(strings.Join(names, "/")) }

// readSums returns those that can be read. A copy that has none is compared with the live file instead.
func readSums(checkpoint, folder string) sums {
	found := sums{}
	_ = readList(checkpoint, func(r record) error {
		if r.folder == folder && r.sum != noSum {
			found[xxhash.Sum64String(r.path)] = r.sum
		}
		return nil
	})
	return found
}
