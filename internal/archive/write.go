package archive

import (
	"archive/tar"
	"encoding/json"
	"io"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Sources supply what an archive holds.
type Sources struct {
	Database *io.SectionReader
	// Mount writes tar entries, without an end, for the copy that it names SECTION/data.
	Mount func(m Mount, entries io.Writer) error
	// Image opens what `docker save` writes.
	Image func(id string) (io.ReadCloser, error)
}

// writer hashes what passes through it.
type writer struct {
	out       io.Writer
	sum       *xxhash.Digest
	section   string
	checksums []byte
}

// Write writes an archive. The checksums come only after everything else has been written.
func Write(out io.Writer, c Contents, from Sources) error {
	c.Version = version
	text, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	w := &writer{out: out, sum: xxhash.New()}
	if err := w.begin(firstSection); err != nil {
		return err
	}
	if err := addFile(w, contentsName, int64(len(text)), strings.NewReader(string(text))); err != nil {
		return err
	}
	if err := w.begin(DatabaseSection); err != nil {
		return err
	}
	if err := addFile(w, DatabaseSection+"/drover.db", from.Database.Size(), from.Database); err != nil {
		return err
	}
	for _, m := range c.Mounts {
		if err := w.begin(m.Section); err != nil {
			return err
		}
		if err := from.Mount(m, w); err != nil {
			return err
		}
	}
	for _, id := range c.Images {
		if err := w.addImage(id, from.Image); err != nil {
			return err
		}
	}
	return w.end()
}

func (w *writer) Write(p []byte) (int, error) {
	_, _ = w.sum.Write(p) // it never fails
	return w.out.Write(p)
}

func (w *writer) begin(section string) error {
	err := tar.NewWriter(w).WriteHeader(&tar.Header{Format: tar.FormatUSTAR, Typeflag: tar.TypeDir, Name: section + "/", Mode: 0o700})
	if w.section != "" {
		w.checksums = checksumLine(w.checksums, w.section, w.sum)
		w.sum.Reset()
	}
	w.section = section
	return err
}

func (w *writer) end() error {
	t, size := tar.NewWriter(w), len(checksumLine(w.checksums, w.section, w.sum)) // a sum is always as long
	if err := t.WriteHeader(&tar.Header{Format: tar.FormatUSTAR, Name: checksumsName, Mode: 0o600, Size: int64(size)}); err != nil {
		return err
	}
	if _, err := t.Write(checksumLine(w.checksums, w.section, w.sum)); err != nil {
		return err
	}
	return t.Close()
}

func addFile(w io.Writer, name string, size int64, content io.Reader) error {
	t := tar.NewWriter(w)
	if err := t.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size}); err != nil {
		return err
	}
	if _, err := io.Copy(t, content); err != nil {
		return err
	}
	return t.Flush()
}

func (w *writer) addImage(id string, open func(string) (io.ReadCloser, error)) error {
	saved, err := open(id)
	if err != nil {
		return err
	}
	defer saved.Close() //nolint:errcheck // read-only
	if err := w.begin(ImageSection(id)); err != nil {
		return err
	}
	return renameEntries(w, saved, func(name string) string { return w.section + "/" + name }, Anchor)
}

// WriteImage turns the entries of an image's section back into what `docker load` reads.
func WriteImage(w io.Writer, entries io.Reader) error {
	err := renameEntries(w, entries, func(name string) string {
		_, name, _ = strings.Cut(name, "/")
		return name
	}, func(h *tar.Header) { delete(h.PAXRecords, anchorKey) })
	if err != nil {
		return err
	}
	return tar.NewWriter(w).Close()
}

func renameEntries(w io.Writer, r io.Reader, rename func(string) string, edit func(*tar.Header)) error {
	from, to := tar.NewReader(r), tar.NewWriter(w)
	for {
		h, err := from.Next()
		if err == io.EOF {
			return to.Flush()
		}
		if err != nil {
			return err
		}
		if h.Name, h.Format = rename(h.Name), tar.FormatUnknown; h.Typeflag == tar.TypeLink {
			h.Linkname = rename(h.Linkname)
		}
		edit(h)
		if err := to.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.Copy(to, from); err != nil {
			return err
		}
	}
}
