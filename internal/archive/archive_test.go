package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
)

// entries is what a mount's source writes for the headers. A file holds its own name.
func entries(t *testing.T, headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		var content []byte
		if h.Typeflag == tar.TypeReg {
			content, h.Size = []byte(h.Name), int64(len(h.Name))
		}
		err := w.WriteHeader(&h)
		if _, failed := w.Write(content); errors.Join(err, failed, w.Flush()) != nil {
			t.Fatal(err, failed)
		}
	}
	return out.Bytes()
}

func folder(name string) tar.Header { return tar.Header{Typeflag: tar.TypeDir, Name: name + "/"} }
func file(name string) tar.Header   { return tar.Header{Typeflag: tar.TypeReg, Name: name} }

func write(t *testing.T, mount, image []byte) []byte {
	var out bytes.Buffer
	err := Write(&out, Contents{Mounts: []Mount{{Name: "v", Section: "v"}}, Images: []string{"sha256:1"}}, Sources{
		Database: io.NewSectionReader(strings.NewReader("bolt"), 0, 4),
		Image:    func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(image)), nil },
		Mount: func(_ Mount, w io.Writer) error {
			_, err := w.Write(mount)
			return err
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func verify(archive []byte) error {
	_, err := Read(bytes.NewReader(archive), func(string) (io.Writer, error) { return io.Discard, nil })
	return err
}

func TestEachSectionComesBackAsItWasWritten(t *testing.T) {
	mount, image := entries(t, folder("v/data"), file("v/data/"+strings.Repeat("ü", 200))), entries(t, file("manifest.json"))
	kept := map[string]*bytes.Buffer{}
	c, err := Read(iotest.HalfReader(bytes.NewReader(write(t, mount, image))), func(section string) (io.Writer, error) {
		kept[section] = &bytes.Buffer{}
		return kept[section], nil
	})
	if err != nil || len(c.Mounts) != 1 || !bytes.Equal(kept["v"].Bytes(), mount) {
		t.Fatalf("read %+v and %q: %v", c, kept["v"], err)
	}
	var loaded bytes.Buffer
	if err := WriteImage(&loaded, kept["image-1"]); err != nil || !bytes.Equal(loaded.Bytes(), append(image, make([]byte, 2*blockSize)...)) {
		t.Errorf("the image is %q: %v", loaded.Bytes(), err)
	}
}

func TestACutOrAChangedByteIsRefusedAnywhere(t *testing.T) {
	whole := write(t, entries(t, folder("v/data"), file("v/data/a")), entries(t, file("manifest.json")))
	if err := verify(whole); err != nil {
		t.Fatal(err)
	}
	for at := range whole {
		if at%7 != 0 && at%blockSize != 0 {
			continue
		}
		if err := verify(whole[:at]); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("cut after %d of %d bytes: %v", at, len(whole), err)
		}
		changed := bytes.Clone(whole)
		if changed[at] ^= 1; verify(changed) == nil {
			t.Fatalf("byte %d of %d is not checked", at, len(whole))
		}
	}
}

func TestAnEntryThatLeadsOutOfItsMountIsRefused(t *testing.T) {
	link := tar.Header{Typeflag: tar.TypeSymlink, Name: "v/data/link", Linkname: "/outside"}
	for name, hostile := range map[string][]tar.Header{
		"upwards":          {file("v/data/../../x")},
		"an absolute path": {file("/v/data/x")},
		"another section":  {file("database/drover.db")},
		"behind a link":    {link, file("v/data/link/x")},
		"a hard link":      {{Typeflag: tar.TypeLink, Name: "v/data/x", Linkname: "../outside"}},
	} {
		archive := write(t, entries(t, slices.Insert(hostile, 0, folder("v/data"))...), entries(t, file("manifest.json")))
		if err := verify(archive); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAWriterThatFailsIsNotTakenForDamage(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer full.Close() //nolint:errcheck // nothing was written
	archive := write(t, entries(t, folder("v/data")), entries(t, file("manifest.json")))
	if _, err := Read(bytes.NewReader(archive), func(string) (io.Writer, error) { return full, nil }); !errors.Is(err, syscall.ENOSPC) || strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}
