package procs

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestEndKillsWhatIgnoresItsSignalLeftTheSessionOrDroppedTheEntry(t *testing.T) {
	entry := "TASK=" + rand.Text()
	start := func(entry string) *os.File {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `(trap "" TERM; exec setsid sleep 60) & env -i sh -c "trap '' TERM; echo ready; sleep 60; true" & wait`)
		cmd.Env = append(cmd.Environ(), entry)
		output, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err == nil {
			_, err = bufio.NewReader(output).ReadString('\n')
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_, _ = end(t.Context(), entry, 0)
			_ = cmd.Wait()
		})
		return output.(*os.File)
	}
	output := start(entry)
	start(entry + "0")

	// On a host, unlike in a container, there may be processes that it cannot read.
	if left, _ := end(t.Context(), entry, 50*time.Millisecond); len(left) > 0 {
		t.Fatalf("%v are left", left)
	}
	if err := output.SetReadDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(output); err != nil { // it ends once none holds it open
		t.Error(err)
	}
	if spared, _ := newFamily(entry + "0").find(); len(spared) == 0 {
		t.Error("processes with a longer value were ended too")
	}
}

func TestABadCommandLineIsRefused(t *testing.T) {
	for _, args := range []string{"", "count", "count TASK", "count TASK=", "end TASK=1", "end TASK=1 soon", "kill TASK=1"} {
		var output bytes.Buffer
		if err := Main(t.Context(), strings.Fields(args), strings.NewReader(""), &output); err == nil || output.Len() > 0 {
			t.Errorf("%q: printed %q, %v", args, &output, err)
		}
	}
}
