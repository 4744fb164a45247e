package pipe

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, GuardCommand) {
		_ = Guard(os.Stdin) // it has ended this process by then
		return
	}
	m.Run()
}

func TestACommandSeesTheEndOnlyOfAWholeStream(t *testing.T) {
	for _, failure := range []error{nil, errors.New("the worker is gone")} {
		ended := filepath.Join(t.TempDir(), "it's ended")
		command, err := Parse(`sh -c 'cat | { cat >/dev/null; : >"$0"; }' "`+ended+`"`, zerolog.Nop())
		if err != nil {
			t.Fatal(err)
		}
		err = command.Run(t.Context(), func(w io.Writer) error {
			_, err := w.Write(make([]byte, 1<<20)) // more than a pipe holds, so the command is reading
			return cmp.Or(err, failure)
		})
		if _, missing := os.Stat(ended); !errors.Is(err, failure) || (missing == nil) != (failure == nil) {
			t.Errorf("after the failure %v, it returned %v, and the command's mark: %v", failure, err, missing)
		}
	}
}

func TestACommandThatLeavesAnyByteUnreadHasFailed(t *testing.T) {
	command, err := Parse("dd bs=1 count=1", zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	for size, fails := range map[int]bool{1: false, 2: true, 1 << 20: true} {
		err := command.Run(t.Context(), func(w io.Writer) error {
			_, err := w.Write(make([]byte, size))
			return err
		})
		if (err != nil) != fails || fails && !strings.Contains(err.Error(), "before it had read all") {
			t.Errorf("of %d bytes: %v", size, err)
		}
	}
}

func TestALineThatCannotRunIsRefusedAtOnce(t *testing.T) {
	for line, want := range map[string]string{
		"cat | cat": "no shell", "cat >file": "no shell", "cat 'open": "quotes", " ": "empty", "no-such-program": "not found",
	} {
		if _, err := Parse(line, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", line, err)
		}
	}
}
