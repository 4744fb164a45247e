package client

import (
	"archive/tar"
	"bytes"
	"io"
	"os/exec"
	"testing"
	"testing/iotest"
)

func TestTarRefusesAnExportThatWasCutAnywhere(t *testing.T) {
	var whole bytes.Buffer
	archive := tar.NewWriter(&whole)
	for _, size := range []int{0, 100, 1024, 1280} {
		if err := archive.WriteHeader(&tar.Header{Name: "file", Size: int64(size), Format: tar.FormatPAX, PAXRecords: map[string]string{"comment": "x"}}); err != nil {
			t.Fatal(err)
		}
		if _, err := archive.Write(bytes.Repeat([]byte("x"), size)); err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	looksWhole := func(copied io.Reader) bool {
		list := exec.Command("tar", "-tf", "-")
		list.Stdin = copied
		return list.Run() == nil
	}
	var copied bytes.Buffer
	if err := copyTar(&copied, bytes.NewReader(whole.Bytes())); err != nil || !bytes.Equal(copied.Bytes(), whole.Bytes()) || !looksWhole(&copied) {
		t.Fatalf("a whole archive did not arrive as it was: %v", err)
	}
	const endMark = 1024
	for cut := 256; cut <= whole.Len()-endMark; cut += 256 {
		copied.Reset()
		err := copyTar(&copied, io.MultiReader(bytes.NewReader(whole.Bytes()[:cut]), iotest.ErrReader(ErrUnreachable)))
		if err == nil || looksWhole(&copied) {
			t.Errorf("a cut after %d bytes passes for whole: %v", cut, err)
		}
	}
}
