package selfbin

import (
	"archive/tar"
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only a Linux binary can be given to a container")
	}
}

func TestAnInstalledCopyRunsAndIsNotWrittenTwice(t *testing.T) {
	needLinux(t)
	dir := t.TempDir()
	entry := filepath.Join(dir, "drover")
	if err := os.WriteFile(entry, []byte("an older release"), 0o600); err != nil {
		t.Fatal(err)
	}
	var copies [2]os.FileInfo
	for i := range copies {
		err := Install(dir, dir)
		if err == nil {
			copies[i], err = os.Stat(entry)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !os.SameFile(copies[0], copies[1]) {
		t.Error("the same program was written again")
	}
	if out, err := exec.Command(entry, "-test.list", ".").CombinedOutput(); !strings.Contains(string(out), t.Name()) {
		t.Errorf("the copy printed %q: %v", out, err)
	}
}

// The shell stands in for a drover that was built with cgo.
func TestADynamicProgramRunsOnTheLibrariesCopiedWithIt(t *testing.T) {
	needLinux(t)
	shell := exec.Command("sh", "-c", "echo loaded; read line")
	stdin, _ := shell.StdinPipe()
	stdout, _ := shell.StdoutPipe()
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), shell.Wait() }()
	if !bufio.NewScanner(stdout).Scan() {
		t.Fatal("the shell did not start")
	}
	p, err := inspect("/proc/" + strconv.Itoa(shell.Process.Pid))
	if err != nil {
		t.Fatal(err)
	} else if p.libraries["libc.so.6"] == "" {
		t.Skip("this system's shell is not linked against glibc")
	}
	dir := t.TempDir()
	if err := p.install(dir, dir); err != nil {
		t.Fatal(err)
	}
	maps, err := exec.Command(filepath.Join(dir, "drover"), "-c", "cat /proc/$$/maps; true").CombinedOutput()
	if !strings.Contains(string(maps), dir+"/lib/libc.so.6") {
		t.Errorf("the copy did not load its own libc (%v):\n%s", err, maps)
	}
}

func TestALayerHoldsTheWholeProgram(t *testing.T) {
	needLinux(t)
	var layer bytes.Buffer
	self, err := os.Stat("/proc/self/exe")
	if err == nil {
		err = Layer(&layer)
	}
	for files := tar.NewReader(&layer); err == nil; {
		var file *tar.Header
		if file, err = files.Next(); err == nil && file.Name == "drover" && file.Size == self.Size() && file.Mode == 0o755 {
			return
		}
	}
	t.Errorf("the layer has no whole, executable /drover: %v", err)
}
